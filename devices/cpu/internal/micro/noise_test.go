package micro

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

func TestNoiseMatchesTheDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, level := range isa.Available() {
		for length := range 200 {
			base, first, guard := r.Uint64(), r.IntN(1<<30), 1+length%16
			got := slices.Repeat([]float32{-1}, length+2*guard)
			want := slices.Clone(got)
			for i := range length {
				want[guard+i] = graph.Noise(base, first+i)
			}
			if FillNoise(level, got[guard:guard+length], base, first); !slices.Equal(got, want) {
				t.Fatalf("%v: got %v, want %v", level, got, want)
			}
		}
	}
}

func BenchmarkNoise(b *testing.B) {
	out := make([]float32, 1<<12)
	for _, level := range isa.Available() {
		b.Run(level.String(), func(b *testing.B) {
			b.SetBytes(int64(4 * len(out)))
			for b.Loop() {
				FillNoise(level, out, 1, 0)
			}
		})
	}
}
