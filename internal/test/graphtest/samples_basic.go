package graphtest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func unarySamples() (samples []Sample) {
	add := func(ops string, dtypes []tensor.DType, inputs ...input) {
		for _, op := range strings.Fields(ops) {
			for _, x := range inputs {
				samples = append(samples, sample(op, dtypes, nil, x))
			}
		}
	}
	add("neg abs sign square", numbers, random(3, 7), random(0))
	add("floor ceil round exp sin cos tanh sigmoid erf relu softplus is_finite", floats, random(3, 7), random(0), between(-9, 9, 17))
	add("sqrt rsqrt log", floats, between(0.2, 4, 3, 7), between(0.2, 4), random(0))
	add("log1p", floats, between(-0.7, 4, 3, 7), random(0))
	add("not", bools, random(3, 7), random(0))
	for _, dtype := range anything {
		samples = append(samples, sample("cast", anything, attrs{"dtype": dtype}, random(3, 7)))
	}
	return samples
}

func binarySamples() (samples []Sample) {
	for _, pair := range [][2]shape{{{3, 7}, {3, 7}}, {{2, 1, 9}, {3, 1}}, {{}, {17}}, {{2, 0}, {1, 1}}} {
		x, y := random(pair[0]...), random(pair[1]...)
		add := func(ops string, dtypes []tensor.DType, inputs ...input) {
			for _, op := range strings.Fields(ops) {
				samples = append(samples, sample(op, dtypes, nil, inputs...))
			}
		}
		add("add sub mul maximum minimum less less_equal greater greater_equal", numbers, x, y)
		add("equal not_equal", anything, x, y)
		add("and or", bools, x, y)
		add("div", numbers, x, values(pair[1], 2, -3, 1, -1.5, 5))
		add("mod", numbers, values(pair[0], 7.25, -7.25, 1.5, -0.5), values(pair[1], 2, -3, 5))
		add("pow", floats, between(0.3, 2, pair[0]...), y)
		add("select", anything, x.as(tensor.Bool), y, x)
		add("select", anything, y.as(tensor.Bool), x, random())
		add("clip", numbers, x, between(-1.5, -1, pair[1]...), values(nil, 1))
	}
	return samples
}

func shapeSamples() []Sample {
	return []Sample{
		sample("reshape", anything, attrs{"shape": shape{7, -1}}, random(2, 7, 3)),
		sample("reshape", anything, attrs{"shape": shape{}}, random(1, 1)),
		sample("reshape", single, attrs{"shape": shape{-1, 6}}, random(0, 2, 3)),
		sample("broadcast_to", anything, attrs{"shape": shape{2, 3, 9}}, random(3, 1)),
		sample("broadcast_to", anything, attrs{"shape": shape{1, 5}}, random()),
		sample("broadcast_to", single, attrs{"shape": shape{0, 3}}, random(1, 3)),
		sample("transpose", anything, attrs{"permutation": []int{1, 0}}, random(9, 17)),
		sample("transpose", anything, attrs{"permutation": []int{2, 0, 3, 1}}, random(2, 3, 1, 5)),
		sample("transpose", single, attrs{"permutation": []int{1, 0, 2}}, random(2, 3, 9)),
		sample("transpose", single, attrs{"permutation": []int{1, 0}}, random(0, 3)),
		sample("transpose", single, attrs{"permutation": []int{}}, random()),
		sample("slice", anything, attrs{"axis": 1, "begin": 1, "end": -2}, random(2, 7, 3)),
		sample("slice", anything, attrs{"axis": 0, "begin": -2}, random(5, 3)),
		sample("slice", single, attrs{"axis": -1, "begin": 2, "end": 2}, random(2, 3)),
		sample("slice", single, attrs{"axis": 1, "end": 2}, random(0, 3)),
		sample("concat", anything, attrs{"axis": 1}, random(2, 1, 3), random(2, 0, 3), random(2, 5, 3)),
		sample("concat", anything, attrs{"axis": 0}, random(9), random(8)),
		sample("concat", single, attrs{"axis": -1}, random(0, 2), random(0, 3)),
		sample("concat", single, attrs{"axis": 0}, random(3)),
		sample("pad", anything, attrs{"pads": []int{1, 0, 2, 3}, "value": 1}, random(2, 3)),
		sample("pad", single, attrs{"pads": []int{1, 1, 0, 0}}, random(0, 3)),
	}
}

func reductionSamples() (samples []Sample) {
	for _, use := range []struct {
		attrs attrs
		x     input
	}{
		{nil, random(5, 13)},
		{attrs{"axes": []int{-1}, "keep_dims": true}, random(3, 17)},
		{attrs{"axes": []int{0}}, random(5, 9)},
		{attrs{"axes": []int{2, 0}}, random(2, 3, 4, 2)},
		{attrs{"axes": []int{}}, random(3)},
		{nil, random()},
		{attrs{"axes": []int{1}}, random(0, 3)},
	} {
		samples = append(samples, sample("sum", numbers, use.attrs, use.x), sample("max", numbers, use.attrs, use.x),
			sample("min", numbers, use.attrs, use.x), sample("mean", floats, use.attrs, use.x), sample("moments", floats, use.attrs, use.x))
	}
	rows := attrs{"axes": []int{0}}
	return append(samples,
		sample("sum", numbers, rows, random(0, 3)), sample("mean", floats, rows, random(0, 3)), sample("moments", floats, rows, random(0, 3)),
		sample("argmax", numbers, nil, random(3, 17)), sample("argmax", numbers, attrs{"axis": 1}, random(2, 5, 3)),
		sample("rank_data", single, nil, random(3, 17)), sample("rank_data", single, attrs{"axis": 1}, random(2, 5, 3)),
		sample("rank_data", single, attrs{"axis": 0}, random(0, 3)),
		sample("argmax", single, nil, random(0, 3)), sample("argmax", single, nil, random(1)))
}

func indexSamples() (samples []Sample) {
	for _, dtype := range integers {
		repeats := values(shape{2, 3}, 4, 0, graph.Padding, 4, 2, 4).as(dtype)
		vector := values(shape{6}, 3, 1, 3, graph.Padding, 0, 1).as(dtype)
		none := random(0).as(dtype)
		samples = append(samples,
			sample("gather", anything, nil, random(5, 9), repeats),
			sample("gather", anything, attrs{"axis": 1}, random(2, 5, 3), repeats),
			sample("gather", single, attrs{"axis": -1}, random(2, 5), values(nil, 3).as(dtype)),
			sample("gather", single, nil, random(5, 2), none),
			sample("gather", single, attrs{"axis": 1}, random(0, 5), vector),
			sample("index_add", numbers, nil, random(5, 3), repeats, random(2, 3, 3)),
			sample("index_add", single, nil, random(5), values(nil, 2).as(dtype), random()),
			sample("index_add", single, nil, random(5, 3), none, random(0, 3)),
			sample("one_hot", single, attrs{"depth": 3}, none),
			sample("softmax_cross_entropy", floats, nil, between(-5, 5, 2, 3, 9), repeats),
			sample("softmax_cross_entropy", single, nil, random(1), values(nil, 0).as(dtype)),
			sample("softmax_cross_entropy", single, nil, random(0, 4), none),
			sample("merge_rows", floats, attrs{"rows": 4}, vector, random(6, 9)),
			sample("merge_rows", single, attrs{"rows": 4}, vector, random(6)),
			sample("merge_rows", single, attrs{"rows": 4}, none, random(0, 2)))
		for _, result := range anything {
			samples = append(samples, sample("one_hot", single, attrs{"depth": 5, "dtype": result}, repeats))
		}
		for _, mode := range slices.Sorted(maps.Keys(graph.ScatterModes)) {
			updates := values(shape{6, 9}, 2, -1, 3, 1.5, -2)
			samples = append(samples, sample("scatter", numbers, attrs{"mode": mode}, random(4, 9), vector, updates))
		}
	}
	return samples
}

func sourceSamples() (samples []Sample) {
	for _, dtype := range anything {
		samples = append(samples,
			sample("constant", single, attrs{"values": []float64{1, -2.5, 0, 4, 5, 6}, "shape": shape{2, 3}, "dtype": dtype}),
			sample("constant", single, attrs{"values": 3, "shape": shape{9}, "dtype": dtype}),
			sample("iota", single, attrs{"length": 19, "dtype": dtype}))
	}
	return append(samples,
		sample("constant", single, attrs{"values": []float64{}, "shape": shape{0}}), sample("iota", single, attrs{"length": 0}),
		sample("random_uniform", single, attrs{"shape": shape{3, 91}}), sample("random_uniform", single, attrs{"shape": shape{0}}),
		sample("random_normal", single, attrs{"shape": shape{3, 7}}), sample("random_normal", single, attrs{"shape": shape{}}))
}

// hostSamples covers the ops that only the host records.
func hostSamples() []Sample {
	built := func(s Sample, build func(c *Case, in []*graph.Value) []*graph.Value) Sample {
		s.build = build
		return s
	}
	return []Sample{
		steered(sample("stop_gradient", anything, nil, random(5))),
		sample("per_replica", anything, nil, random(5)),
		sample("gate", floats, nil, random(5), values(nil, 1).as(tensor.Bool)),
		steered(sample("gate", floats, nil, random(5), values(nil, 0).as(tensor.Bool))),
		sample("all_reduce", numbers, nil, random(3, 7), random(), random(0), random(2).as(tensor.Int32)),
		sample("all_gather", anything, attrs{"replicas": 1}, random(3, 7), random(0)),
		built(sample("custom_gradient", floats, nil, random(3, 7), random(3, 7)), customProduct),
		built(sample("total", floats, nil, random(3, 7)), totalOfOneRun),
		built(sample("placeholder", single, nil, random(), random()), customProduct),
		built(sample("variable", anything, nil, variable), func(_ *Case, in []*graph.Value) []*graph.Value { return in }),
		steered(built(sample("host_call", anything, nil, random(3, 7), random(), random(0)), func(c *Case, in []*graph.Value) []*graph.Value {
			results := c.CallHost(reverse, in...)
			return []*graph.Value{c.Op("stop_gradient", results[0]), c.Op("stop_gradient", results[1]), c.Op("stop_gradient", results[2])}
		})),
	}
}

func steered(s Sample) Sample {
	s.Steered = true
	return s
}

// customProduct is x y and x + y, with their true gradients as a custom rule.
func customProduct(c *Case, in []*graph.Value) []*graph.Value {
	x, y := in[0], in[1]
	outputs := []*graph.Value{c.Mul(x, y), c.Add(x, y)}
	g := []*graph.Value{c.Placeholder(x.Type), c.Placeholder(x.Type)}
	results, _ := c.CustomGradient(in, outputs, g, []*graph.Value{c.Add(c.Mul(g[0], y), g[1]), c.Add(c.Mul(g[0], x), g[1])})
	return results
}

// totalOfOneRun is x as its own total, whose gradient reaches it by the rule.
func totalOfOneRun(c *Case, in []*graph.Value) []*graph.Value {
	return c.Totals(in, in, func(upstream []*graph.Value) ([]*graph.Value, error) { return upstream, nil })
}

func variable(c *Case, dtype tensor.DType) *graph.Value {
	v := &graph.Variable{Name: "v", Type: tensor.Type{DType: dtype, Shape: shape{3}}}
	c.Variables[v] = tensor.FromFloat64s(dtype, v.Shape, []float64{1.5, 0, -3})
	return c.Variable(v)
}

func reverse(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
	for i, input := range inputs {
		for at, x := range input.Float64s() {
			outputs[i].Set(input.Shape.Size()-1-at, x)
		}
	}
	return nil
}
