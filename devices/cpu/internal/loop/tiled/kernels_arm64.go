package tiled

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

var neonKernels = withNEON(plainKernels)

func kernelsFor(level isa.Level) *kernels {
	if level == isa.Go {
		return &plainKernels
	}
	return &neonKernels
}
