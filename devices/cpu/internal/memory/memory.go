// Package memory allocates the device's long-lived blocks. Large ones come straight from the
// operating system where possible, so they do not raise the garbage collector's target, and a
// request that is too large is an error.
package memory

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

const hugePage = 2 << 20

// LeastMapped is the size of the smallest block that does not come from the heap.
const LeastMapped = hugePage / 2

// Block is zeroed memory that starts on a cache line. The zero value is empty.
type Block struct {
	Bytes   []byte
	mapping []byte
}

// Allocate returns a block of that size.
func Allocate(size int) (Block, error) {
	if size < LeastMapped {
		return Block{Bytes: tensor.AlignedBytes(size)}, nil
	}
	block, err := allocateLarge(size)
	if err != nil {
		return Block{}, fmt.Errorf("cannot allocate %d MiB: %w; use a smaller batch or model", size>>20, err)
	}
	heap.AddMapped(len(block.mapping))
	return block, nil
}

// Free empties the block. Nothing may touch its bytes afterwards.
func (b *Block) Free() error {
	mapping := b.mapping
	if *b = (Block{}); mapping == nil {
		return nil
	}
	defer heap.AddMapped(-len(mapping))
	return unmap(mapping)
}
