package micro

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

// noiseGroup is how many elements the assembly computes at a time.
const noiseGroup = 8

// noiseVectors fills whole groups, starting from a counter, and returns how many elements that is.
func noiseVectors(level isa.Level, out []float32, counter uint64) int {
	groups := len(out) / noiseGroup
	if level == isa.Go || groups == 0 {
		return 0
	}
	var counters [noiseGroup]uint64
	for i := range counters {
		counters[i] = counter + uint64(i)*graph.NoiseStep
	}
	if level == isa.AVX512 {
		noiseAVX512(&out[0], groups, &counters)
	} else {
		noiseAVX2(&out[0], groups, &counters)
	}
	return groups * noiseGroup
}

//go:noescape
func noiseAVX2(out *float32, groups int, counters *[noiseGroup]uint64)

//go:noescape
func noiseAVX512(out *float32, groups int, counters *[noiseGroup]uint64)
