//go:build unix

package jit

import "golang.org/x/sys/unix"

func mapWritable(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func makeExecutable(pages []byte) error { return unix.Mprotect(pages, unix.PROT_READ|unix.PROT_EXEC) }

// unmap cannot fail for a whole mapping, and nothing could be done if it did.
func unmap(memory []byte) { _ = unix.Munmap(memory) }
