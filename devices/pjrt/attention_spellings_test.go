package pjrt

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

type value = *graph.Value

// attender spells attention in primitives.
type attender struct {
	*graphtest.Case
	dtype                              tensor.DType
	batch, heads, queries, keys, width int
	// sources are the values whose gradients are compared.
	sources []value
}

func newAttender() *attender {
	return &attender{Case: graphtest.NewCase(1), dtype: tensor.BFloat16, batch: 2, heads: 2, queries: 16, keys: 16, width: 8}
}

func (a *attender) source(shape ...int) value {
	a.sources = append(a.sources, a.Uniform(a.dtype, shape, -1.5, 1.5))
	return a.sources[len(a.sources)-1]
}

func (a *attender) shaped(x value, shape ...int) value { return a.Reshape(x, shape) }
func (a *attender) wide(x value) value                 { return a.Cast(x, tensor.Float32) }
func (a *attender) iota(length int) value              { return a.Call("iota", graph.Attrs{"length": length}) }

func (a *attender) permuted(x value, order ...int) value {
	return a.Call("transpose", graph.Attrs{"permutation": order}, x)
}

// operand returns [batch, heads, length, width], as a transpose of what a projection gives.
func (a *attender) operand(heads, length int) value {
	return a.permuted(a.source(a.batch, length, heads, a.width), 0, 2, 1, 3)
}

func (a *attender) q() value  { return a.operand(a.heads, a.queries) }
func (a *attender) kv() value { return a.operand(a.heads, a.keys) }

func (a *attender) product(q, k value) value {
	return a.Call("matmul", graph.Attrs{"transpose_b": true}, a.wide(q), a.wide(k))
}

func (a *attender) scores() value             { return a.Scale(a.product(a.q(), a.kv()), 0.7) }
func (a *attender) mix(weights value) value   { return a.Op("matmul", a.Cast(weights, a.dtype), a.kv()) }
func (a *attender) attend(scores value) value { return a.mix(a.Op("softmax", scores)) }

func (a *attender) hide(visible, x value, fill float64) value {
	return a.Select(visible, x, a.Like(x, fill))
}

// distance is how far back each key lies from each query.
func (a *attender) distance() value {
	return a.Sub(a.shaped(a.iota(a.queries), a.queries, 1), a.iota(a.keys))
}

func (a *attender) atLeast(x value, bound float64) value {
	return a.Op("greater_equal", x, a.Like(x, bound))
}
func (a *attender) causal() value { return a.atLeast(a.distance(), 0) }

// padding is [batch, 1, 1, keys], and hides that many keys at the start of each row of the batch.
func (a *attender) padding(hidden ...float64) value {
	return a.Op("greater_equal", a.iota(a.keys), a.Values(tensor.Int32, tensor.Shape{a.batch, 1, 1, 1}, hidden...))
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

// stacked puts the queries of the heads that share keys into one product, as the architectures do.
func (a *attender) stacked(visible value) value {
	const heads, keyHeads = 6, 2
	q := a.shaped(a.wide(a.operand(heads, a.queries)), a.batch, keyHeads, -1, a.width)
	scores := a.shaped(a.product(q, a.operand(keyHeads, a.keys)), a.batch, heads, a.queries, a.keys)
	weights := a.Cast(a.Op("softmax", a.hide(visible, a.Scale(scores, 0.5), -math.MaxFloat32)), a.dtype)
	return a.Op("matmul", a.shaped(weights, a.batch, keyHeads, -1, a.keys), a.operand(keyHeads, a.keys))
}

func (a *attender) finish(t *testing.T, outputs ...value) *graph.Graph {
	t.Helper()
	gradients, err := a.Backward(outputs, a.sources)
	must(t, err)
	g, err := a.Finish(slices.Concat(outputs, gradients), nil)
	must(t, err)
	return g
}

// A spelling's kernel starts with batch x heads / heads of keys. It is empty where the ops must stay as they are.
type spelling struct {
	name, kernel string
	spell        func(a *attender) value
}

func (s spelling) trace(t *testing.T) (*attender, *graph.Graph) {
	t.Helper()
	a := newAttender()
	return a, a.finish(t, s.spell(a))
}

var minusInfinity = math.Inf(-1)

var spellings = []spelling{
	{"no mask", "2x2/2", func(a *attender) value { return a.attend(a.scores()) }},
	{"causal", "2x2/2 causal", func(a *attender) value { return a.attend(a.hide(a.causal(), a.scores(), minusInfinity)) }},
	{"float16", "2x2/2 causal", func(a *attender) value {
		a.dtype = tensor.Float16
		return a.attend(a.hide(a.causal(), a.scores(), -1e9))
	}},
	{"no gradient", "2x2/2", func(a *attender) value {
		defer func() { a.sources = nil }()
		return a.attend(a.scores())
	}},
	{"only the values' gradient", "2x2/2", func(a *attender) value {
		scores := a.scores()
		a.sources = nil
		return a.attend(scores)
	}},
	{"only the queries' gradient", "2x2/2", func(a *attender) value {
		defer func() { a.sources = a.sources[:1] }()
		return a.attend(a.scores())
	}},
	{"one tensor for all three", "2x2/2", func(a *attender) value {
		x := a.kv()
		scores := a.Scale(a.Call("matmul", graph.Attrs{"transpose_b": true}, x, x), 0.25)
		return a.Op("matmul", a.Op("softmax", scores), x)
	}},
	{"scaled operands, and transposed keys", "2x2/2", func(a *attender) value {
		q, k := a.Scale(a.wide(a.q()), 0.3), a.wide(a.kv())
		return a.attend(a.Op("matmul", q, a.permuted(a.Div(k, a.Like(k, 0.7)), 0, 1, 3, 2)))
	}},
	{"operands with the width first", "2x2/2", func(a *attender) value {
		first := func() value { return a.source(a.batch, a.heads, a.width, a.keys) }
		scores := a.Call("matmul", graph.Attrs{"transpose_a": true}, a.wide(first()), a.wide(first()))
		return a.Call("matmul", graph.Attrs{"transpose_b": true}, a.Cast(a.Op("softmax", scores), a.dtype), first())
	}},
	{"einsum, across lengths", "2x2/2", func(a *attender) value {
		einsum := func(equation string, x, y value) value {
			return a.Call("einsum", graph.Attrs{"equation": equation}, x, y)
		}
		scores := a.wide(einsum("bqhd,bkhd->bhqk", a.source(2, 5, 2, 8), a.source(2, 19, 2, 8)))
		return einsum("bhqk,bkhd->bqhd", a.Cast(a.Op("softmax", a.Scale(scores, 0.3)), a.dtype), a.source(2, 19, 2, 8))
	}},
	{"no axis of heads", "3x1/1 causal", func(a *attender) value {
		scores := a.hide(a.causal(), a.product(a.source(3, 16, 8), a.source(3, 16, 8)), minusInfinity)
		return a.Op("matmul", a.Cast(a.Op("softmax", scores), a.dtype), a.source(3, 16, 8))
	}},
	{"stacked groups", "2x6/2 causal", func(a *attender) value { return a.stacked(a.causal()) }},
	{"broadcast keys", "2x2/2", func(a *attender) value {
		weights := a.Op("softmax", a.product(a.q(), a.operand(1, a.keys)))
		return a.Op("matmul", a.Cast(weights, a.dtype), a.operand(1, a.keys))
	}},
	{"filled where the key is later", "2x2/2 causal", func(a *attender) value {
		scores := a.scores()
		return a.attend(a.Select(a.Op("less", a.distance(), a.Scalar(tensor.Int32, 0)), a.Like(scores, -1e9), scores))
	}},
	{"constant triangle", "2x2/2 causal", func(a *attender) value {
		return a.attend(a.hide(a.triangle(tensor.Bool, 1, 0), a.scores(), -1e9))
	}},
	{"added triangle", "2x2/2 causal", func(a *attender) value { return a.attend(a.Add(a.scores(), a.triangle(tensor.Float32, 0, -1e9))) }},
	{"added -inf", "2x2/2 causal", func(a *attender) value {
		return a.attend(a.Add(a.hide(a.causal(), a.Scalar(tensor.Float32, 0), minusInfinity), a.scores()))
	}},
	{"one key more than causal", "2x2/2 bias 1x1", func(a *attender) value {
		return a.attend(a.hide(a.atLeast(a.distance(), -1), a.scores(), -1e9))
	}},
	{"the other triangle", "2x2/2 bias 1x1", func(a *attender) value {
		return a.attend(a.hide(a.permuted(a.causal(), 1, 0), a.scores(), -1e9))
	}},
	{"causal with more keys", "2x2/2 bias 1x1", func(a *attender) value {
		a.queries = 6
		return a.attend(a.hide(a.causal(), a.scores(), -1e9))
	}},
	{"sliding window", "2x2/2 causal bias 1x1", func(a *attender) value {
		return a.attend(a.hide(a.Op("and", a.causal(), a.Op("not", a.atLeast(a.distance(), 5))), a.scores(), minusInfinity))
	}},
	{"padding", "2x2/2 bias 2x1", func(a *attender) value { return a.attend(a.hide(a.padding(3, 9), a.scores(), minusInfinity)) }},
	{"a mask for each head", "2x2/2 bias 1x2", func(a *attender) value {
		return a.attend(a.hide(a.Random(tensor.Bool, a.heads, a.queries, a.keys), a.scores(), -1e30))
	}},
	{"empty rows that become even", "2x6/2 causal bias 2x1", func(a *attender) value {
		return a.stacked(a.Op("and", a.padding(5, 16), a.causal()))
	}},
	{"empty rows that become NaN", "2x2/2 bias 2x1", func(a *attender) value {
		return a.attend(a.hide(a.padding(3, 16), a.scores(), minusInfinity))
	}},
	{"a fill that overflows in a cast", "2x2/2 bias 2x1", func(a *attender) value {
		return a.attend(a.Cast(a.hide(a.padding(3, 16), a.scores(), -math.MaxFloat32), a.dtype))
	}},
	{"empty rows that are zeroed", "2x2/2 causal bias 2x1", func(a *attender) value {
		visible := a.Op("and", a.causal(), a.padding(5, 0))
		return a.mix(a.Mask(visible, a.Op("softmax", a.hide(visible, a.scores(), -1e9))))
	}},
	{"added padding", "2x2/2 bias 2x1", func(a *attender) value {
		return a.attend(a.Add(a.scores(), a.hide(a.padding(3, 9), a.Scalar(tensor.Float32, 0), -1e9)))
	}},
	{"a fixed bias far from 0", "2x2/2 causal bias 1x2", func(a *attender) value {
		bias := a.Uniform(a.dtype, tensor.Shape{a.heads, a.queries, a.keys}, -520, -505)
		return a.attend(a.hide(a.causal(), a.Add(a.scores(), a.wide(bias)), minusInfinity))
	}},
	{"a learned bias, and empty rows", "2x2/2 bias 2x2 learned", func(a *attender) value {
		return a.attend(a.hide(a.padding(4, 16), a.Add(a.scores(), a.wide(a.source(a.heads, a.queries, a.keys))), -1e9))
	}},
	{"a learned bias after a causal mask", "2x2/2 causal bias 2x2 learned", func(a *attender) value {
		return a.attend(a.Add(a.hide(a.causal(), a.scores(), minusInfinity), a.wide(a.source(a.keys))))
	}},

	{"float32", "", func(a *attender) value {
		a.dtype = tensor.Float32
		return a.attend(a.scores())
	}},
	{"queries that 16 bits cannot hold", "", func(a *attender) value { return a.attend(a.product(a.Op("tanh", a.wide(a.q())), a.kv())) }},
	{"a bias that 16 bits cannot hold", "", func(a *attender) value {
		return a.attend(a.Sub(a.scores(), a.Scale(a.wide(a.distance()), 0.1)))
	}},
	{"a float32 bias", "", func(a *attender) value { return a.attend(a.Add(a.scores(), a.Random(tensor.Float32, a.keys))) }},
	{"a scale after the bias", "", func(a *attender) value { return a.attend(a.Scale(a.Add(a.scores(), a.wide(a.source(a.keys))), 2)) }},
	{"a negative scale", "", func(a *attender) value { return a.attend(a.Scale(a.scores(), -1)) }},
	{"a fill that scores can outweigh", "", func(a *attender) value { return a.attend(a.hide(a.causal(), a.scores(), -1e4)) }},
	{"two fills", "", func(a *attender) value {
		return a.attend(a.hide(a.padding(4, 16), a.hide(a.causal(), a.scores(), -1e9), -1e30))
	}},
	{"another mask on the weights", "", func(a *attender) value {
		return a.mix(a.Mask(a.padding(3, 9), a.Op("softmax", a.hide(a.causal(), a.scores(), -1e9))))
	}},
	{"padding in float16", "", func(a *attender) value {
		a.dtype = tensor.Float16
		return a.attend(a.hide(a.padding(3, 9), a.scores(), -1e9))
	}},
	{"padding of an odd length", "", func(a *attender) value {
		a.keys = 17
		return a.attend(a.hide(a.padding(3, 9), a.scores(), -1e9))
	}},
	{"a width of 12", "", func(a *attender) value {
		a.width = 12
		return a.attend(a.scores())
	}},
	{"a softmax over the queries", "", func(a *attender) value { return a.mix(a.Call("softmax", graph.Attrs{"axis": 2}, a.scores())) }},
	{"a cap", "", func(a *attender) value { return a.attend(a.Op("tanh", a.scores())) }},
	{"dropout", "", func(a *attender) value {
		weights := a.Op("softmax", a.scores())
		return a.mix(a.Mask(a.atLeast(a.Draw("random_uniform", weights.Shape), 0.25), a.Scale(weights, 1/0.75)))
	}},
	{"weights that are read elsewhere", "", func(a *attender) value {
		weights := a.Op("softmax", a.scores())
		return a.Add(a.Sum(a.wide(a.mix(weights))), a.Sum(a.Mul(weights, weights)))
	}},
	{"a learned scale", "", func(a *attender) value { return a.attend(a.Mul(a.scores(), a.wide(a.source()))) }},
	{"a second gradient", "", func(a *attender) value {
		output := a.attend(a.scores())
		first, _ := a.Backward([]value{output}, a.sources[:1]) // Finish reports an error
		return a.Add(a.Sum(a.wide(output)), a.Sum(a.wide(first[0])))
	}},
}
