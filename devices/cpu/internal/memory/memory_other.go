//go:build !unix

package memory

import "github.com/trainhost/trainhost/internal/tensor"

func allocateLarge(size int) (Block, error) { return Block{Bytes: tensor.AlignedBytes(size)}, nil }

func unmap([]byte) error { return nil }
