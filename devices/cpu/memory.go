package cpu

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

const hugePage = 2 << 20

// minMappedBytes is the size of the smallest block that does not come from the heap.
const minMappedBytes = hugePage / 2

// memoryBlock is long-lived, zeroed memory that starts on a cache line. The zero value is empty.
//
// Large blocks come straight from the operating system where possible, so they do not raise the
// garbage collector's target, and a request that is too large is an error.
type memoryBlock struct {
	bytes   []byte
	mapping []byte
}

// allocateBlock returns a block of that size.
func allocateBlock(size int) (memoryBlock, error) {
	if size < minMappedBytes {
		return memoryBlock{bytes: tensor.AlignedBytes(size)}, nil
	}
	block, err := allocateLarge(size)
	if err != nil {
		return memoryBlock{}, fmt.Errorf("cannot allocate %d MiB: %w; use a smaller batch or model", size>>20, err)
	}
	heap.AddMapped(len(block.mapping))
	return block, nil
}

// free empties the block. Nothing may touch its bytes afterwards.
func (b *memoryBlock) free() error {
	mapping := b.mapping
	*b = memoryBlock{}
	if mapping == nil {
		return nil
	}
	defer heap.AddMapped(-len(mapping))
	return unmap(mapping)
}
