package cluster

import (
	"sync"

	"github.com/trainhost/trainhost/internal/tensor"
)

// buffer is a block of stable memory that is allocated on first use, since compiling must allocate none.
type buffer struct {
	size int
	data []byte
}

// buffers holds the memory of a group's buckets. Only one program runs at a time, so the buckets with one number
// share a buffer, whatever their program or job. It is safe for concurrent use.
type buffers struct {
	mu       sync.Mutex
	byKey    map[bucketKey]*buffer
	byNumber map[int]*buffer // the largest
	total    int
}

// reserve gives a bucket a buffer of at least that size.
func (b *buffers) reserve(key bucketKey, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byKey == nil {
		b.byKey, b.byNumber = map[bucketKey]*buffer{}, map[int]*buffer{}
	}
	if b.byKey[key] != nil {
		return
	}
	largest := b.byNumber[key.number]
	if largest == nil {
		largest = &buffer{}
	}
	switch {
	case size <= largest.size:
	case largest.data == nil:
		b.total += residentBytes(size) - residentBytes(largest.size)
		largest.size = size
	default: // Earlier programs keep theirs. Doubling keeps all of those together smaller than the new one.
		largest = &buffer{size: max(size, 2*largest.size)}
		b.total += residentBytes(largest.size)
	}
	b.byKey[key], b.byNumber[key.number] = largest, largest
}

// reserved returns the bytes of all buffers.
func (b *buffers) reserved() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// bufferOf returns the start of the buffer that was reserved for a bucket. Other programs overwrite it.
func (g *Group) bufferOf(key bucketKey, size int) []byte {
	g.buffers.mu.Lock()
	defer g.buffers.mu.Unlock()
	b := g.buffers.byKey[key]
	if b.data == nil {
		var err error
		if b.data, err = g.memory.allocate(b.size); err != nil {
			g.Fail(err)
			return tensor.AlignedBytes(size) // for the kernels that run before the bucket's start reports the failure
		}
	}
	return b.data[:size:size]
}
