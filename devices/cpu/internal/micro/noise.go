package micro

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

// FillNoise sets out[i] to graph.Noise(base, first+i).
func FillNoise(level isa.Level, out []float32, base uint64, first int) {
	for i := noiseVectors(level, out, base+uint64(first)*graph.NoiseStep); i < len(out); i++ {
		out[i] = graph.Noise(base, first+i)
	}
}
