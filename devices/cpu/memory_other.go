//go:build !unix

package cpu

import "github.com/trainhost/trainhost/internal/tensor"

func allocateLarge(size int) (memoryBlock, error) {
	return memoryBlock{bytes: tensor.AlignedBytes(size)}, nil
}

func unmap([]byte) error { return nil }
