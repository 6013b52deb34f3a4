package initializer

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

var kernel = tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{3, 3, 50, 150}} // fans 450 and 1350

func TestDistributions(t *testing.T) {
	glorot, he := math.Sqrt(2.0/1800), math.Sqrt(2.0/450)
	for _, c := range []struct {
		spec                Spec
		mean, stddev, bound float64
	}{
		{Spec{Type: "zeros"}, 0, 0, 0},
		{Spec{Type: "ones"}, 1, 0, 0},
		{Spec{"constant", map[string]float64{"value": -2.5}}, -2.5, 0, 0},
		{Spec{Type: "uniform"}, 0, 0.05 / math.Sqrt(3), 0.05},
		{Spec{"random_uniform", map[string]float64{"minval": 1, "maxval": 3}}, 2, 1 / math.Sqrt(3), 1},
		{Spec{"normal", map[string]float64{"mean": 1}}, 1, 0.05, 0.3},
		{Spec{Type: "truncated_normal"}, 0, 0.05 * 0.8796, 0.1},
		{Spec{Type: "glorot_uniform"}, 0, glorot, glorot * math.Sqrt(3)},
		{Spec{Type: "glorot_normal"}, 0, glorot, 2 * glorot / 0.8796},
		{Spec{Type: "he_uniform"}, 0, he, he * math.Sqrt(3)},
		{Spec{Type: "he_normal"}, 0, he, 2 * he / 0.8796},
	} {
		got, err := Generate(c.spec, kernel, 1, "conv/kernel")
		if err != nil {
			t.Fatal(err)
		}
		var sum, squares, farthest float64
		for _, value := range got.Float64s() {
			value -= c.mean
			sum, squares, farthest = sum+value, squares+value*value, max(farthest, math.Abs(value))
		}
		n := float64(kernel.Shape.Size())
		if math.Abs(sum/n) > 0.02*c.stddev || math.Abs(math.Sqrt(squares/n)-c.stddev) > 0.01*c.stddev || farthest > c.bound*1.000001 {
			t.Errorf("%v: mean off by %g, deviation %g, farthest %g", c, sum/n, math.Sqrt(squares/n), farthest)
		}
	}
}

func TestValuesFollowSeedAndName(t *testing.T) {
	draw := func(seed int64, name string) []byte {
		got, _ := Generate(Spec{Type: "he_normal"}, kernel, seed, name)
		return got.Data
	}
	if first := draw(1, "a"); !bytes.Equal(first, draw(1, "a")) || bytes.Equal(first, draw(2, "a")) || bytes.Equal(first, draw(1, "b")) {
		t.Error("the values must change with the seed and the name, and with nothing else")
	}
}

func TestIntegersAndRefusals(t *testing.T) {
	counts := tensor.Type{DType: tensor.Int64, Shape: tensor.Shape{3}}
	got, err := Generate(Spec{"constant", map[string]float64{"value": 7}}, counts, 0, "n")
	if err != nil || !slices.Equal(got.Float64s(), []float64{7, 7, 7}) {
		t.Errorf("got %v, %v", got, err)
	}
	for want, spec := range map[string]Spec{
		`did you mean "he_normal"?`: {Type: "he_norml"},
		`did you mean "stddev"?`:    {"normal", map[string]float64{"stdev": 1}},
		"is above maxval":           {"uniform", map[string]float64{"minval": 1}},
		"needs a float variable":    {Type: "normal"},
		"cannot hold 0.5":           {"constant", map[string]float64{"value": 0.5}},
	} {
		if _, err := Generate(spec, counts, 0, "n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", spec, err, want)
		}
	}
}

func BenchmarkTenMillion(b *testing.B) {
	for _, name := range []string{"glorot_uniform", "he_normal"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Generate(Spec{Type: name}, tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{10000, 1000}}, 0, "w"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
