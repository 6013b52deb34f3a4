//go:build !amd64

package noise

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func vectors(isa.Level, []float32, uint64) int { return 0 }
