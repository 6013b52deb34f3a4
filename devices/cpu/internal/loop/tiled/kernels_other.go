//go:build !amd64 && !arm64

package tiled

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func kernelsFor(isa.Level) *kernels { return &plainKernels }
