package jit

import (
	"bytes"
	"os"
	"testing"
)

func mustPlace(t *testing.T, code []byte) placedCode {
	t.Helper()
	c, err := placeCode(code)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCodeSharesPagesUntilSealed(t *testing.T) {
	first, second := mustPlace(t, []byte{1, 2, 3}), mustPlace(t, []byte{4})
	if got := second.Address() - first.Address(); got != codeAlignment {
		t.Errorf("the second function is %d bytes after the first, want %d", got, codeAlignment)
	}
	if err := first.Seal(); err != nil {
		t.Fatal(err)
	}
	third := mustPlace(t, []byte{5}) // a write to a sealed page would fault
	if got := third.Address() - first.Address(); got != uintptr(os.Getpagesize()) {
		t.Errorf("code placed after sealing is %d bytes on, want a page", got)
	}
	first.Release()
	third.Release()
	if got := second.chunk.memory[second.begin]; got != 4 {
		t.Errorf("the remaining code reads %d", got)
	}
	second.Release()
}

func TestReleaseReturnsEveryMapping(t *testing.T) {
	for cycle := range 200 {
		var placed []placedCode
		for _, size := range []int{100, chunkBytes - 64, 3*chunkBytes + 1, 1} {
			code := bytes.Repeat([]byte{byte(cycle)}, size)
			c := mustPlace(t, code)
			if err := c.Seal(); err != nil || !bytes.Equal(c.chunk.memory[c.begin:c.end], code) {
				t.Fatalf("%d bytes were not kept: %v", size, err)
			}
			placed = append(placed, c)
		}
		for _, c := range placed {
			c.Release()
		}
		for _, c := range placed {
			if c.chunk.memory != nil || currentChunk != nil {
				t.Fatalf("cycle %d left a mapping", cycle)
			}
		}
	}
}
