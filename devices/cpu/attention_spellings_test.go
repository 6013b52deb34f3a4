package cpu_test

import (
	"math"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

type value = *graph.Value

// attender spells attention in primitives. Its sizes are odd, and give three blocks of queries.
type attender struct {
	*network
	dtype                              tensor.DType
	batch, heads, queries, keys, width int
	// sources are the values whose gradients are compared.
	sources []value
	// linear makes the loss linear. The gradients then do not wait for the output, and one kernel computes all.
	linear bool
}

func newAttender() *attender {
	return &attender{network: newNetwork(), dtype: tensor.Float32, batch: 1, heads: 2, queries: 101, keys: 101, width: 9}
}

func (a *attender) source(shape ...int) value {
	a.sources = append(a.sources, a.Uniform(a.dtype, shape, -1, 1))
	return a.sources[len(a.sources)-1]
}

func (a *attender) shaped(x value, shape ...int) value { return a.Reshape(x, shape) }

func (a *attender) permuted(x value, order ...int) value {
	return a.Call("transpose", graph.Attrs{"permutation": order}, x)
}

// byHead returns [batch, heads, length, width], as a transpose of what a projection gives.
func (a *attender) byHead(heads, length, width int) value {
	return a.permuted(a.shaped(a.source(a.batch, length, heads*width), a.batch, length, heads, width), 0, 2, 1, 3)
}

func (a *attender) q() value  { return a.byHead(a.heads, a.queries, a.width) }
func (a *attender) kv() value { return a.byHead(a.heads, a.keys, a.width) }

func (a *attender) matmulT(x, y value) value {
	return a.Call("matmul", graph.Attrs{"transpose_b": true}, x, y)
}

func (a *attender) einsum(equation string, x ...value) value {
	return a.Call("einsum", graph.Attrs{"equation": equation}, x...)
}

func (a *attender) scores() value { return a.Scale(a.matmulT(a.q(), a.kv()), 0.7) }

func (a *attender) softmax(x value) value { return a.Op("softmax", x) }

func (a *attender) mix(weights value) value {
	return a.permuted(a.Op("matmul", a.Cast(weights, a.dtype), a.kv()), 0, 2, 1, 3)
}

func (a *attender) attend(scores value) value { return a.mix(a.softmax(scores)) }

func (a *attender) overKeys(reduction string, x value) value {
	return a.Call(reduction, graph.Attrs{"axes": -1, "keep_dims": true}, x)
}

func (a *attender) iota(length int) value { return a.Call("iota", graph.Attrs{"length": length}) }

// distance is how far back each key lies from each query.
func (a *attender) distance() value { return a.distanceFrom(a.iota(a.queries)) }

func (a *attender) distanceFrom(positions value) value {
	return a.Sub(a.shaped(positions, a.queries, 1), a.Cast(a.iota(a.keys), positions.DType))
}

func (a *attender) atLeast(x value, bound float64) value {
	return a.Op("greater_equal", x, a.Like(x, bound))
}
func (a *attender) below(x value, bound float64) value { return a.Op("less", x, a.Like(x, bound)) }
func (a *attender) causal() value                      { return a.atLeast(a.distance(), 0) }
func (a *attender) floats(x value) value               { return a.Cast(x, tensor.Float32) }

func (a *attender) fill(visible, x value, number float64) value {
	return a.Select(visible, x, a.Like(x, number))
}

func (a *attender) hide(visible, scores value) value { return a.fill(visible, scores, math.Inf(-1)) }

// counting returns an input of the numbers from first on.
func (a *attender) counting(dtype tensor.DType, length int, first float64) value {
	numbers := make([]float64, length)
	for i := range numbers {
		numbers[i] = first + float64(i)
	}
	return a.Values(dtype, tensor.Shape{length}, numbers...)
}

// real returns [batch, length], which is false after the first 40 positions of the first row.
func (a *attender) real(length int) value {
	return a.Op("less", a.iota(length), a.Values(tensor.Int32, tensor.Shape{a.batch, 1}, 40, float64(length)))
}

func (a *attender) triangle(dtype tensor.DType, visible, hidden float64) value {
	t := tensor.New(dtype, tensor.Shape{a.queries, a.keys})
	for i := range a.queries * a.keys {
		t.Set(i, visible)
		if i%a.keys > i/a.keys {
			t.Set(i, hidden)
		}
	}
	return a.Literal(t)
}

func (a *attender) dropout(weights value) value {
	return a.Mask(a.atLeast(a.Draw("random_uniform", weights.Shape), 0.25), a.Scale(weights, 1/0.75))
}

// spoil puts a number into the last position of keys or values, which a causal mask hides from all queries but one.
func (a *attender) spoil(x value, number float64) value {
	return a.fill(a.shaped(a.below(a.iota(a.keys), float64(a.keys-1)), a.keys, 1), x, number)
}

// A spelling returns the output. Unless it stores something by nature, no value of its step may have all pairs.
type spelling struct {
	name   string
	spell  func(a *attender) value
	stores bool
}

var maskSpellings = []spelling{
	{name: "no mask", spell: func(a *attender) value { return a.attend(a.scores()) }},
	{name: "select", spell: func(a *attender) value { return a.attend(a.hide(a.causal(), a.scores())) }},
	{name: "select before the scale", spell: func(a *attender) value {
		scores := a.fill(a.causal(), a.matmulT(a.q(), a.kv()), -1e30)
		return a.attend(a.Div(scores, a.Like(scores, 3)))
	}},
	{name: "added -inf", spell: func(a *attender) value {
		return a.attend(a.Add(a.scores(), a.hide(a.causal(), a.Scalar(tensor.Float32, 0))))
	}},
	{name: "multiplied and shifted", spell: func(a *attender) value {
		mask := a.floats(a.causal())
		return a.attend(a.Sub(a.Mul(a.scores(), mask), a.Scale(a.Sub(a.Like(mask, 1), mask), 1e4)))
	}},
	{name: "added too little to hide anything", spell: func(a *attender) value {
		return a.attend(a.Add(a.scores(), a.fill(a.causal(), a.Scalar(tensor.Float32, 0), -3)))
	}},
	{name: "visible scores far below the usual", spell: func(a *attender) value {
		return a.attend(a.Add(a.Mask(a.causal(), a.Scale(a.scores(), 0)), a.fill(a.causal(), a.Scalar(tensor.Float32, -4096), -4095)))
	}},
	{name: "scores that outweigh the mask", spell: func(a *attender) value {
		scores := a.matmulT(a.Values(tensor.Float32, tensor.Shape{a.heads, a.queries, a.width}, 1), a.spoil(a.Scale(a.kv(), 0), 1200))
		return a.attend(a.Add(scores, a.fill(a.causal(), a.Scalar(tensor.Float32, 0), -1e4)))
	}},
	{name: "multiplied exponentials", spell: func(a *attender) value {
		exps := a.Mul(a.Op("exp", a.scores()), a.floats(a.causal()))
		return a.mix(a.Div(exps, a.overKeys("sum", exps)))
	}},
	{name: "constant triangle", spell: func(a *attender) value { return a.attend(a.hide(a.triangle(tensor.Bool, 1, 0), a.scores())) }},
	{name: "added constant triangle", spell: func(a *attender) value {
		return a.attend(a.Add(a.scores(), a.triangle(tensor.Float32, 0, -1e9)))
	}},
	{name: "integer triangle", spell: func(a *attender) value {
		return a.attend(a.hide(a.atLeast(a.triangle(tensor.Int32, 1, 0), 1), a.scores()))
	}},
	{name: "transposed comparison", spell: func(a *attender) value {
		return a.attend(a.hide(a.permuted(a.below(a.distance(), 1), 1, 0), a.scores()))
	}},
	{name: "sliding window", spell: func(a *attender) value {
		return a.attend(a.hide(a.below(a.Op("abs", a.distance()), 9), a.scores()))
	}},
	{name: "dilated", spell: func(a *attender) value {
		return a.attend(a.hide(a.below(a.Op("mod", a.distance(), a.Scalar(tensor.Int32, 3)), 1), a.scores()))
	}},
	{name: "fed positions", spell: func(a *attender) value {
		a.queries = 50
		return a.attend(a.hide(a.atLeast(a.distanceFrom(a.counting(tensor.Int32, a.queries, 20)), 0), a.scores()))
	}},
	{name: "timestamps beyond float32", spell: func(a *attender) value {
		times := a.counting(tensor.Int64, a.keys, 1.7e12)
		return a.attend(a.hide(a.atLeast(a.Sub(a.shaped(times, a.keys, 1), times), 0), a.scores()))
	}},
	{name: "padded keys", spell: func(a *attender) value {
		a.batch = 2
		return a.attend(a.fill(a.shaped(a.real(a.keys), 2, 1, 1, a.keys), a.scores(), -math.MaxFloat32))
	}},
	{name: "whole rows set to zero", spell: func(a *attender) value {
		a.batch, a.heads = 2, 1
		visible := a.Op("and", a.shaped(a.real(a.queries), 2, 1, a.queries, 1), a.causal())
		return a.mix(a.Mask(visible, a.softmax(a.fill(visible, a.scores(), -1e30))))
	}},
	{name: "a whole row that becomes uniform", spell: func(a *attender) value {
		return a.attend(a.fill(a.atLeast(a.distance(), 1), a.scores(), -1e30))
	}},
	{name: "a whole row that becomes NaN", spell: func(a *attender) value {
		return a.attend(a.hide(a.atLeast(a.distance(), 1), a.scores()))
	}},
	{name: "a hidden infinite value", spell: func(a *attender) value {
		return a.Op("matmul", a.softmax(a.hide(a.causal(), a.scores())), a.spoil(a.kv(), math.Inf(1)))
	}},
	{name: "a NaN key under an added mask", spell: func(a *attender) value {
		scores := a.matmulT(a.q(), a.spoil(a.kv(), math.NaN()))
		return a.attend(a.Add(scores, a.hide(a.causal(), a.Scalar(tensor.Float32, 0))))
	}},
}

var formulaSpellings = []spelling{
	{name: "scaled queries and keys", spell: func(a *attender) value {
		return a.attend(a.matmulT(a.Scale(a.q(), 0.5), a.Div(a.kv(), a.Scalar(tensor.Float32, 1.5))))
	}},
	{name: "softmax by hand", spell: func(a *attender) value {
		scores := a.hide(a.causal(), a.scores())
		exps := a.Op("exp", a.Sub(scores, a.overKeys("max", scores)))
		return a.mix(a.Div(exps, a.overKeys("sum", exps)))
	}},
	{name: "divided after the values", spell: func(a *attender) value {
		scores := a.hide(a.causal(), a.scores())
		exps := a.Op("exp", a.Sub(scores, a.Op("stop_gradient", a.overKeys("max", scores))))
		return a.Div(a.Op("matmul", exps, a.kv()), a.overKeys("sum", exps))
	}},
	{name: "logsumexp", spell: func(a *attender) value {
		scores := a.hide(a.causal(), a.scores())
		return a.mix(a.Op("exp", a.Sub(scores, a.overKeys("logsumexp", scores))))
	}},
	{name: "a learned sink", spell: func(a *attender) value {
		exps := a.Op("exp", a.hide(a.causal(), a.scores()))
		return a.mix(a.Div(exps, a.Add(a.overKeys("sum", exps), a.Op("exp", a.source(a.heads, 1, 1)))))
	}},
	{name: "soft cap", spell: func(a *attender) value {
		return a.attend(a.hide(a.causal(), a.Scale(a.Op("tanh", a.Scale(a.scores(), 0.5)), 2)))
	}},
	{name: "dropout", spell: func(a *attender) value { return a.mix(a.dropout(a.softmax(a.hide(a.causal(), a.scores())))) }},
	{name: "learned slopes", spell: func(a *attender) value {
		slopes := a.Scale(a.Op("exp", a.source(a.heads, 1, 1)), 0.125)
		return a.attend(a.hide(a.causal(), a.Sub(a.scores(), a.Mul(slopes, a.floats(a.distance())))))
	}},
	{name: "learned temperature", spell: func(a *attender) value { return a.attend(a.Mul(a.scores(), a.source())) }},
	{name: "learned bias of the keys", spell: func(a *attender) value {
		return a.attend(a.hide(a.causal(), a.Add(a.scores(), a.source(a.heads, 1, a.keys))))
	}},
	{name: "learned relative bias", stores: true, spell: func(a *attender) value {
		a.batch = 2
		buckets := a.Op("minimum", a.Op("abs", a.distance()), a.Scalar(tensor.Int32, 7))
		bias := a.permuted(a.Op("gather", a.source(8, a.heads), buckets), 2, 0, 1)
		return a.attend(a.hide(a.causal(), a.Add(a.scores(), bias)))
	}},
	{name: "a bias that two layers share", stores: true, spell: func(a *attender) value {
		bias := a.source(a.heads, a.queries, a.keys)
		first := a.permuted(a.attend(a.Add(a.scores(), bias)), 0, 2, 1, 3)
		return a.attend(a.Add(a.matmulT(first, a.kv()), bias))
	}},
	{name: "two layers with nothing between", spell: func(a *attender) value {
		first := a.permuted(a.attend(a.scores()), 0, 2, 1, 3)
		return a.attend(a.matmulT(first, a.kv()))
	}},
	{name: "two products in the scores", spell: func(a *attender) value {
		return a.attend(a.Add(a.scores(), a.matmulT(a.byHead(a.heads, a.queries, 4), a.byHead(1, a.keys, 4))))
	}},
	{name: "a difference of two softmaxes", spell: func(a *attender) value {
		return a.mix(a.Sub(a.softmax(a.scores()), a.Scale(a.softmax(a.scores()), 0.25)))
	}},
	{name: "a gradient's gradient", spell: func(a *attender) value {
		a.queries, a.keys = 50, 50
		output := a.attend(a.hide(a.causal(), a.scores()))
		gradients, _ := a.Backward([]value{output}, a.sources[:1]) // Finish reports the error
		return a.Add(output, a.Reshape(gradients[0], output.Shape))
	}},
}

var layoutSpellings = []spelling{
	{name: "cross attention with wider values", spell: func(a *attender) value {
		a.queries, a.keys = 53, 300
		return a.Op("matmul", a.softmax(a.scores()), a.byHead(a.heads, a.keys, 70))
	}},
	{name: "one head without a batch", spell: func(a *attender) value {
		scores := a.Op("matmul", a.source(a.queries, 16), a.permuted(a.source(a.keys, 16), 1, 0))
		return a.Op("matmul", a.softmax(a.hide(a.causal(), scores)), a.source(a.keys, 16))
	}},
	{name: "as many keys as channels", spell: func(a *attender) value {
		a.queries, a.keys, a.width = 32, 32, 32
		return a.Op("tanh", a.attend(a.scores()))
	}, stores: true},
	{name: "a joined projection", spell: func(a *attender) value {
		joined := a.permuted(a.source(a.batch, a.keys, 3, a.heads, a.width), 2, 0, 3, 1, 4)
		part := func(i int) value {
			return a.shaped(a.Call("slice", graph.Attrs{"axis": 0, "begin": i, "end": i + 1}, joined), a.batch, a.heads, a.keys, a.width)
		}
		return a.Op("matmul", a.softmax(a.hide(a.causal(), a.matmulT(part(0), part(1)))), part(2))
	}},
	{name: "keys stored transposed", spell: func(a *attender) value {
		return a.attend(a.hide(a.causal(), a.Op("matmul", a.q(), a.source(a.batch, a.heads, a.width, a.keys))))
	}},
	{name: "einsum", spell: func(a *attender) value {
		x := func() value { return a.source(a.batch, a.keys, a.heads, a.width) }
		return a.einsum("bhqk,bkhd->bqhd", a.softmax(a.hide(a.causal(), a.einsum("bqhd,bkhd->bhqk", x(), x()))), x())
	}},
	{name: "einsum with the keys first and the heads last", spell: func(a *attender) value {
		x := func() value { return a.source(a.batch, a.keys, a.heads, a.width) }
		visible := a.shaped(a.permuted(a.causal(), 1, 0), a.keys, a.queries, 1)
		weights := a.Call("softmax", graph.Attrs{"axis": 1}, a.hide(visible, a.einsum("bkhd,bqhd->bkqh", x(), x())))
		return a.einsum("bkhd,bkqh->bqhd", x(), weights)
	}},
	{name: "einsum with grouped heads", spell: func(a *attender) value {
		kv := func() value { return a.source(a.batch, a.keys, 2, a.width) }
		scores := a.einsum("bqgrd,bkgd->bgrqk", a.source(a.batch, a.queries, 2, 2, a.width), kv())
		return a.einsum("bgrqk,bkgd->bqgrd", a.softmax(a.hide(a.causal(), scores)), kv())
	}},
	{name: "one head of keys by broadcast", spell: func(a *attender) value {
		scores := a.matmulT(a.q(), a.byHead(1, a.keys, a.width))
		return a.Op("matmul", a.softmax(a.hide(a.causal(), scores)), a.byHead(1, a.keys, a.width))
	}},
	{name: "grouped heads by repeating", spell: func(a *attender) value {
		a.heads = 4
		repeated := func() value {
			x := a.shaped(a.byHead(2, a.keys, a.width), a.batch, 2, 1, a.keys, a.width)
			return a.shaped(a.BroadcastTo(x, x.Shape.With(2, 2)), a.batch, 4, a.keys, a.width)
		}
		return a.Op("matmul", a.softmax(a.hide(a.causal(), a.matmulT(a.q(), repeated()))), repeated())
	}},
	{name: "grouped heads by stacking, with dropout", spell: func(a *attender) value { return a.stacked(a.causal(), a.dropout) }},
	{name: "one query and a cache", stores: true, spell: func(a *attender) value {
		a.queries, a.width = 1, 20
		visible := a.atLeast(a.distanceFrom(a.counting(tensor.Int32, 1, 37)), 0)
		return a.stacked(visible, func(weights value) value { return weights })
	}},
}

// stacked has four heads of queries, which share two of keys.
func (a *attender) stacked(visible value, change func(weights value) value) value {
	q := a.shaped(a.byHead(4, a.queries, a.width), a.batch, 2, 2*a.queries, a.width)
	scores := a.shaped(a.matmulT(a.floats(q), a.floats(a.byHead(2, a.keys, a.width))), a.batch, 4, a.queries, a.keys)
	weights := a.Cast(change(a.softmax(a.fill(visible, scores, -math.MaxFloat32))), a.dtype)
	mixed := a.Op("matmul", a.shaped(weights, a.batch, 2, 2*a.queries, a.keys), a.byHead(2, a.keys, a.width))
	return a.permuted(a.shaped(mixed, a.batch, 4, a.queries, a.width), 0, 2, 1, 3)
}
