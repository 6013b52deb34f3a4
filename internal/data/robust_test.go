package data

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestRobustStandardization(t *testing.T) {
	const rows = 4 * mostSampledRows
	random := rand.New(rand.NewPCG(1, 1))
	rarely := func(value, otherwise float64) float64 {
		if random.IntN(50) == 0 {
			return value
		}
		return otherwise
	}
	cases := []struct {
		name           string
		value          func(row int) float64
		median, spread float64
	}{
		{"normal with outliers", func(int) float64 { return rarely(1e30, 100+10*random.NormFloat64()) }, 100, 10},
		{"mostly zeros", func(int) float64 { return rarely(500, 0) }, 0, 500},
		{"constant", func(int) float64 { return 7 }, 7, 1},
		{"constant but for rounding", func(int) float64 { return rarely(math.Nextafter(7, 8), 7) }, 7, 1},
		{"in step with the sample", func(row int) float64 { return []float64{-3, 1, 1, 5}[row%4] }, 1, 4},
	}
	stored := tensor.New(tensor.Float64, tensor.Shape{rows, len(cases)})
	for i := range stored.Shape.Size() {
		stored.Set(i, cases[i%len(cases)].value(i/len(cases)))
	}
	column := newSplitColumn(&Column{Row: Row{DType: "float32"}, Input: true}, source.Array{Values: stored}, 1)
	train := &Split{columns: []*splitColumn{column}}
	got, err := newStandardization(t.Context(), job.Standardize{Axis: -1, Robust: true}, column, train)
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range cases {
		if math.Abs(got.Mean[i]-c.median) > 0.06*c.spread || math.Abs(got.Std[i]-c.spread) > 0.06*c.spread {
			t.Errorf("%s: the median is %v, and the spread %v", c.name, got.Mean[i], got.Std[i])
		}
	}
	train.index = []int{3, 8, 9}
	if sampled := slices.Collect(train.sampledRows(5)); !slices.Equal(sampled, train.index) {
		t.Errorf("a small split's sample is %v", sampled)
	}
}
