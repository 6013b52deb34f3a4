//go:build unix

package cpu

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// allocateLarge maps more than it needs, so that the block can lie on whole huge pages.
func allocateLarge(size int) (memoryBlock, error) {
	pages := (size + hugePage - 1) / hugePage
	mapping, err := unix.Mmap(-1, 0, (pages+1)*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return memoryBlock{}, err
	}
	aligned := mapping[-uintptr(unsafe.Pointer(&mapping[0]))%hugePage:]
	adviseHugePages(aligned[:pages*hugePage])
	return memoryBlock{bytes: aligned[:size:size], mapping: mapping}, nil
}

func unmap(mapping []byte) error { return unix.Munmap(mapping) }
