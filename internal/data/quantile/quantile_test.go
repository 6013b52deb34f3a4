package quantile

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQuantilesInterpolate(t *testing.T) {
	got := Quantiles([]float64{10, 1, 4, 2}, 0, 0.25, 0.5, 1)
	if want := []float64{1, 1.75, 3, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestManyValuesGiveWhatSortingGives(t *testing.T) {
	const size = 40*sampleSize + 1 // so that the quartiles are values
	random := rand.New(rand.NewPCG(1, 2))
	for name, draw := range map[string]func(i int) float64{
		"normal":                func(int) float64 { return random.NormFloat64() },
		"ties":                  func(int) float64 { return float64(random.IntN(3)) },
		"in order":              func(i int) float64 { return float64(i) },
		"in step with a sample": func(i int) float64 { return float64(i%4) + random.Float64() },
	} {
		values := make([]float64, size)
		for i := range values {
			values[i] = draw(i)
		}
		sorted := slices.Sorted(slices.Values(values))
		want := []float64{sorted[0], sorted[size/4], sorted[size/2], sorted[size/4*3], sorted[size-1]}
		if got := Quantiles(values, 0, 0.25, 0.5, 0.75, 1); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestEveryRankIsFoundAmongTies(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	values := make([]float64, 3*sampleSize)
	for i := range values {
		values[i] = min(max(random.Float64(), 0.495), 0.505) // so that both ends of a bracket are ties
	}
	sorted, sample := slices.Sorted(slices.Values(values)), sortedSample(values)
	for rank := len(values) * 48 / 100; rank < len(values)*52/100; rank++ {
		if low, high := neighbours(values, sample, rank); low != sorted[rank] || high != sorted[rank+1] {
			t.Fatalf("rank %d: got %v and %v, want %v", rank, low, high, sorted[rank:rank+2])
		}
	}
}
