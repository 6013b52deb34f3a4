package jit

import (
	"fmt"
	"os"
	"sync"
	"unsafe"
)

// Generated machine code lies in memory that is never writable and executable at once.
//
// A page cannot be reopened for writing while another thread runs its code. So code is packed into
// writable pages, and those are sealed when any of it is first needed: a model that compiles all
// its loops before running them wastes no memory, and makes few system calls.

const (
	chunkBytes    = 64 << 10 // the least that Windows maps
	codeAlignment = 64
)

// chunk is one mapping. Its bytes up to sealed are executable, and those up to used are taken.
type chunk struct {
	memory       []byte
	sealed, used int
	holders      int
}

var (
	chunksMutex  sync.Mutex
	currentChunk *chunk // where new code goes
)

// executablePermitted reports whether the system lets this process make memory executable.
var executablePermitted = sync.OnceValue(func() error {
	memory, err := mapWritable(os.Getpagesize())
	if err != nil {
		return err
	}
	defer unmap(memory)
	return makeExecutable(memory)
})

// placedCode is a placed function. Its methods are safe to call concurrently.
type placedCode struct {
	chunk      *chunk
	begin, end int
}

// placeCode copies code into memory that Seal can make executable. It fails where that is refused.
func placeCode(code []byte) (placedCode, error) {
	if err := executablePermitted(); err != nil {
		return placedCode{}, fmt.Errorf("executable memory is refused: %w", err)
	}
	chunksMutex.Lock()
	defer chunksMutex.Unlock()
	if currentChunk == nil || currentChunk.used+len(code) > len(currentChunk.memory) {
		memory, err := mapWritable(roundUp(len(code), chunkBytes))
		if err != nil {
			return placedCode{}, fmt.Errorf("mapping memory for code: %w", err)
		}
		currentChunk = &chunk{memory: memory}
	}
	c := placedCode{currentChunk, currentChunk.used, currentChunk.used + len(code)}
	copy(currentChunk.memory[c.begin:], code)
	currentChunk.used = roundUp(c.end, codeAlignment)
	currentChunk.holders++
	return c, nil
}

// Address returns where the code starts. It may be called there after Seal and until Release.
func (c placedCode) Address() uintptr { return uintptr(unsafe.Pointer(&c.chunk.memory[c.begin])) }

// Seal makes the code executable, if it is not yet.
func (c placedCode) Seal() error {
	chunksMutex.Lock()
	defer chunksMutex.Unlock()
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
func (c placedCode) Release() {
	chunksMutex.Lock()
	defer chunksMutex.Unlock()
	if c.chunk.holders--; c.chunk.holders > 0 {
		return
	}
	unmap(c.chunk.memory)
	c.chunk.memory = nil
	if currentChunk == c.chunk {
		currentChunk = nil
	}
}

func roundUp(a, multiple int) int { return (a + multiple - 1) / multiple * multiple }
