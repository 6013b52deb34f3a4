//go:build !amd64 && !arm64

package pooling

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func vectors(isa.Level, Pass, *strip) {}
