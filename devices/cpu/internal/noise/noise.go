// Package noise computes many elements of graph.Noise at once.
package noise

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

// Fill sets out[i] to graph.Noise(base, first+i).
func Fill(level isa.Level, out []float32, base uint64, first int) {
	for i := vectors(level, out, base+uint64(first)*graph.NoiseStep); i < len(out); i++ {
		out[i] = graph.Noise(base, first+i)
	}
}
