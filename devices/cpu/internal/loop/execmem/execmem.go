// Package execmem holds generated machine code in memory that is never writable and executable at
// once.
//
// A page cannot be reopened for writing while another thread runs its code. So code is packed into
// writable pages, and those are sealed when any of it is first needed: a model that compiles all
// its loops before running them wastes no memory, and makes few system calls.
package execmem

import (
	"fmt"
	"os"
	"sync"
	"unsafe"
)

const (
	chunkBytes = 64 << 10 // the least that Windows maps
	alignment  = 64
)

// chunk is one mapping. Its bytes up to sealed are executable, and those up to used are taken.
type chunk struct {
	memory       []byte
	sealed, used int
	holders      int
}

var (
	mutex   sync.Mutex
	current *chunk // where new code goes
)

// permitted reports whether the system lets this process make memory executable.
var permitted = sync.OnceValue(func() error {
	memory, err := mapWritable(os.Getpagesize())
	if err != nil {
		return err
	}
	defer unmap(memory)
	return makeExecutable(memory)
})

// Code is a placed function. Its methods are safe to call concurrently.
type Code struct {
	chunk      *chunk
	begin, end int
}

// Place copies code into memory that Seal can make executable. It fails where that is refused.
func Place(code []byte) (Code, error) {
	if err := permitted(); err != nil {
		return Code{}, fmt.Errorf("executable memory is refused: %w", err)
	}
	mutex.Lock()
	defer mutex.Unlock()
	if current == nil || current.used+len(code) > len(current.memory) {
		memory, err := mapWritable(roundUp(len(code), chunkBytes))
		if err != nil {
			return Code{}, fmt.Errorf("mapping memory for code: %w", err)
		}
		current = &chunk{memory: memory}
	}
	c := Code{current, current.used, current.used + len(code)}
	copy(current.memory[c.begin:], code)
	current.used = roundUp(c.end, alignment)
	current.holders++
	return c, nil
}

// Address returns where the code starts. It may be called there after Seal and until Release.
func (c Code) Address() uintptr { return uintptr(unsafe.Pointer(&c.chunk.memory[c.begin])) }

// Seal makes the code executable, if it is not yet.
func (c Code) Seal() error {
	mutex.Lock()
	defer mutex.Unlock()
	if c.end <= c.chunk.sealed {
		return nil
	}
	end := roundUp(c.chunk.used, os.Getpagesize())
	if err := makeExecutable(c.chunk.memory[c.chunk.sealed:end]); err != nil {
		return fmt.Errorf("making generated code executable: %w", err)
	}
	c.chunk.sealed, c.chunk.used = end, end
	return nil
}

// Release gives the code up, once. A mapping returns to the system with the last code in it.
func (c Code) Release() {
	mutex.Lock()
	defer mutex.Unlock()
	if c.chunk.holders--; c.chunk.holders > 0 {
		return
	}
	unmap(c.chunk.memory)
	c.chunk.memory = nil
	if current == c.chunk {
		current = nil
	}
}

func roundUp(a, multiple int) int { return (a + multiple - 1) / multiple * multiple }
