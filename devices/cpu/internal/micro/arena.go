package micro

import (
	"unsafe"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Arena lays out a plan's scratch memory: the shared regions, and then each worker's own.
type Arena struct {
	Workers         int
	shared, private int       // floats
	memory          []float32 // between Bind and Release
}

// Region is a part of an Arena. It starts on a cache line.
type Region struct {
	arena       *Arena
	start, size int
	private     bool
}

// Shared adds a region that all workers see.
func (a *Arena) Shared(floats int) Region {
	r := Region{arena: a, start: a.shared, size: RoundUp(floats, Line)}
	a.shared += r.size
	return r
}

// Private adds a region of which every worker has its own.
func (a *Arena) Private(floats int) Region {
	r := Region{arena: a, start: a.private, size: RoundUp(floats, Line), private: true}
	a.private += r.size
	return r
}

// Gap returns the room to leave after so much memory that one core writes. Hardware prefetchers
// follow a stride past the end of a buffer, and would take lines from the next core.
func Gap(floats int) int { return min(floats, 64<<10) }

func (a *Arena) privateStart(worker int) int {
	return a.shared + Gap(a.shared) + worker*(a.private+Gap(a.private))
}

// Bytes returns the size of the scratch memory, which may have any alignment.
func (a *Arena) Bytes() int { return 4 * (a.privateStart(a.Workers-1) + a.private + Line) }

// Bind puts the regions in scratch.
func (a *Arena) Bind(scratch []byte) {
	skip := -address(scratch) % lineBytes
	a.memory = tensor.View[float32](scratch[skip:])
}

// Release forgets the scratch memory.
func (a *Arena) Release() { a.memory = nil }

// For returns the region as a worker sees it.
func (r Region) For(worker int) []float32 {
	start := r.start
	if r.private {
		start += r.arena.privateStart(worker)
	}
	return r.arena.memory[start:][:r.size:r.size]
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
