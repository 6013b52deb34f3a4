package graphtest

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// distinct is an input whose elements lie so far apart that neither rounding nor a finite difference reorders them.
func distinct(dims ...int) input {
	return func(c *Case, dtype tensor.DType) *graph.Value {
		t := tensor.New(dtype, dims)
		size := t.Shape.Size()
		for i, rank := range c.Rand.Perm(size) {
			t.Set(i, float64(rank-size/2))
		}
		return c.Fed(t)
	}
}

func sortSamples() []Sample {
	ties := values(shape{2, 19}, 1, -2, 1, 0, 3, -2, 1)
	return []Sample{
		sample("sort", numbers, nil, distinct(3, 17)),
		sample("sort", numbers, attrs{"axis": 1, "descending": true}, distinct(2, 5, 3)),
		sample("sort", single, nil, distinct(0, 3)),
		sample("sort", single, nil, distinct(3, 0)),
		sample("argsort", numbers, nil, ties),
		sample("argsort", numbers, attrs{"descending": true}, ties),
		sample("argsort", single, attrs{"axis": 0}, random(9, 2)),
		sample("top_k", numbers, attrs{"k": 3}, distinct(2, 70)),
		sample("top_k", single, attrs{"k": 2, "axis": 1}, distinct(2, 5, 3)),
		sample("top_k", single, attrs{"k": 1}, distinct(1)),
		sample("top_k", single, attrs{"k": 0}, distinct(2, 3)),
		sample("top_k", single, attrs{"k": 2}, distinct(0, 3)),
	}
}

func alongSamples() []Sample {
	samples := []Sample{
		sample("reverse", anything, attrs{"axis": 1}, random(2, 5, 3)),
		sample("reverse", single, attrs{"axis": -1}, random(3, 4)),
		sample("reverse", single, attrs{"axis": 0}, random(0, 3)),
		sample("cumsum", numbers, nil, random(3, 17)),
		sample("cumsum", numbers, attrs{"axis": 1, "exclusive": true, "reverse": true}, random(2, 5, 3)),
		sample("cumsum", single, attrs{"axis": 0, "reverse": true}, random(2, 65)),
		sample("cumsum", single, attrs{"exclusive": true}, random(3, 1)),
		sample("cumsum", single, nil, random(3, 0)),
		sample("logsumexp", floats, nil, random(3, 7)),
		sample("logsumexp", floats, attrs{"axes": -1, "keep_dims": true}, between(-9, 9, 3, 17)),
		sample("logsumexp", single, attrs{"axes": []int{2, 0}}, random(2, 3, 4)),
		sample("logsumexp", single, attrs{"axes": 1}, random(0, 3)),
	}
	for _, dtype := range integers {
		indices := func(dims ...int) input { return values(dims, 4, 0, 4, graph.Padding, 2, 4, 1).as(dtype) }
		offset := func(at float64) input { return values(nil, at).as(dtype) }
		samples = append(samples,
			sample("take_along_axis", anything, nil, random(3, 5), indices(3, 4)),
			sample("take_along_axis", single, attrs{"axis": 1}, random(2, 5, 1), indices(1, 7, 3)),
			sample("take_along_axis", single, nil, random(2, 5), indices(2, 0)),
			sample("take_along_axis", single, nil, random(0, 5), indices(0, 2)),
			sample("dynamic_slice", anything, attrs{"axis": 1, "length": 2}, random(2, 5, 3), offset(3)),
			sample("dynamic_slice", single, attrs{"axis": 0, "length": 3}, random(5), offset(graph.Padding)),
			sample("dynamic_slice", single, attrs{"axis": -1, "length": 0}, random(2, 3), offset(3)),
			sample("dynamic_slice", single, attrs{"axis": 1, "length": 2}, random(0, 3), offset(1)),
			sample("dynamic_update_slice", anything, attrs{"axis": 1}, random(2, 5, 3), random(2, 2, 3), offset(1)),
			sample("dynamic_update_slice", single, attrs{"axis": 0}, random(5), random(3), offset(graph.Padding)),
			sample("dynamic_update_slice", single, attrs{"axis": -1}, random(2, 3), random(2, 0), offset(2)),
			sample("dynamic_update_slice", single, attrs{"axis": 1}, random(0, 3), random(0, 3), offset(0)))
	}
	return samples
}
