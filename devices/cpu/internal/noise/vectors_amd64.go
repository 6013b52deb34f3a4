package noise

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

//go:generate go run ./generate -out vectors_amd64.s

// group is how many elements the assembly computes at a time.
const group = 8

// vectors fills whole groups, starting from a counter, and returns how many elements that is.
func vectors(level isa.Level, out []float32, counter uint64) int {
	groups := len(out) / group
	if level == isa.Go || groups == 0 {
		return 0
	}
	var counters [group]uint64
	for i := range counters {
		counters[i] = counter + uint64(i)*graph.NoiseStep
	}
	if level == isa.AVX512 {
		fillAVX512(&out[0], groups, &counters)
	} else {
		fillAVX2(&out[0], groups, &counters)
	}
	return groups * group
}

//go:noescape
func fillAVX2(out *float32, groups int, counters *[group]uint64)

//go:noescape
func fillAVX512(out *float32, groups int, counters *[group]uint64)
