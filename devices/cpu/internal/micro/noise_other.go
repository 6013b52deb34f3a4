//go:build !amd64

package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func noiseVectors(isa.Level, []float32, uint64) int { return 0 }
