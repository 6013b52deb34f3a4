//go:build unix

package cluster

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// mapForGood returns pages outside Go's heap, which stay until the process ends.
// A large block lies on huge pages, which are faster for kernels to write and for the system to pin.
func mapForGood(size int) ([]byte, error) {
	slack := 0
	if size >= minHugeBytes {
		slack = 2 * hugePage // to start on one and to end on one; the rest is never touched
	}
	block, err := unix.Mmap(-1, 0, size+slack, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d MiB for the messages between ranks: %w; use a smaller batch or model", size>>20, err)
	}
	if slack > 0 {
		block = block[-addressOf(block)%hugePage:]
		adviseHugePages(block[:residentBytes(size)])
	}
	heap.AddMapped(residentBytes(size))
	return block[:size:size], nil
}
