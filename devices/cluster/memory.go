package cluster

// An MPI library registers the pages of a message with the network card, and remembers that by address for later messages.
// It learns that pages are gone from hooks in the C library's munmap and madvise, which Go does not call. Once Go had
// released some, the card would go on using the old pages, and sums would be wrong without any error.
//
// So a transport takes only stable memory, which is never given back. Buckets lie in it, and kernels work on them in
// place. The engine copies any other data through two staging buffers.

import (
	"errors"
	"slices"
	"sync"
	"unsafe"
)

var errUnstable = errors.New("a message lies outside the transport's memory")

const (
	hugePage     = 2 << 20
	minHugeBytes = hugePage / 2
)

// residentBytes returns what a block of that size takes.
func residentBytes(size int) int {
	if size < minHugeBytes {
		return size
	}
	return (size + hugePage - 1) / hugePage * hugePage
}

// stableMemory is the memory that a transport's messages may lie in. It is safe for concurrent use.
type stableMemory struct {
	source func(size int) ([]byte, error)

	mu     sync.Mutex
	blocks [][]byte
}

// allocate returns zeroed memory that starts on a cache line. It cannot be freed, so callers must reuse it.
func (m *stableMemory) allocate(size int) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	block, err := m.source(size)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks = append(m.blocks, block)
	return block, nil
}

func (m *stableMemory) holds(data []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.blocks, func(block []byte) bool {
		return addressOf(block) <= addressOf(data) && addressOf(data)+uintptr(len(data)) <= addressOf(block)+uintptr(len(block))
	})
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
