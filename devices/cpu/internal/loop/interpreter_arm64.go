package loop

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

var neonKernels = withNEON(plainKernels)

func kernelsFor(level isa.Level) *tileKernels {
	if level == isa.Go {
		return &plainKernels
	}
	return &neonKernels
}
