//go:build !amd64 && !arm64

package loop

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func kernelsFor(isa.Level) *tileKernels { return &plainKernels }
