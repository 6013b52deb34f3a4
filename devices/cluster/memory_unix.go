//go:build unix

package cluster

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// mapForGood returns pages outside Go's heap, which stay until the process ends.
func mapForGood(size int) ([]byte, error) {
	block, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d MiB for the messages between ranks: %w; use a smaller batch or model", size>>20, err)
	}
	heap.AddMapped(size)
	return block, nil
}
