//go:build !amd64 && !arm64

package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func poolVectors(isa.Level, PoolPass, *strip) {}
