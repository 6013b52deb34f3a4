package graphtest

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tracer records a sample on its inputs, and returns its outputs.
type tracer func(c *Case, in []*graph.Value) []*graph.Value

// bodySamples covers loops and conditionals. Each takes a state of [rows, 3] and weights of [3, 3].
func bodySamples() []Sample {
	withBody := func(op string, dtypes []tensor.DType, a attrs, rows int, last input, build tracer) Sample {
		s := sample(op, dtypes, a, between(-1, 1, rows, 3), between(-0.5, 0.5, 3, 3), last)
		s.build = build
		return s
	}
	scan := func(dtypes []tensor.DType, length, rows int, reverse bool) Sample {
		return withBody("scan", dtypes, attrs{"reverse": reverse}, rows, between(-1, 1, length, rows, 3), recurrence(reverse))
	}
	while := func(turns float64) Sample {
		return steered(withBody("while", floats, attrs{"turns": turns}, 2, values(nil, turns).as(tensor.Int32), iteration))
	}
	branch := func(taken float64) Sample {
		return withBody("if", floats, attrs{"taken": taken}, 2, values(nil, taken).as(tensor.Bool), guardedProduct)
	}
	return []Sample{
		scan(floats, 3, 2, false), scan(floats, 4, 1, true), scan(single, 0, 2, false), scan(single, 2, 0, true),
		while(0), while(2), while(9), branch(0), branch(1),
	}
}

// recurrence is h = tanh(h w + x) for each x of a sequence. It gives the last h, and each h times its x.
func recurrence(reverse bool) tracer {
	return func(c *Case, in []*graph.Value) []*graph.Value {
		loop, err := c.BeginScan(graph.Scan{Length: in[2].Shape[0], Reverse: reverse, Carries: in[:1], Sequences: in[2:]})
		mustTrace(err)
		x := loop.Slices[0]
		h := c.Op("tanh", c.Add(c.Op("matmul", loop.Carries[0], in[1]), x))
		last, stacked, err := loop.EndScan([]*graph.Value{h}, []*graph.Value{c.Mul(h, x)})
		mustTrace(err)
		return slices.Concat(last, stacked)
	}
}

// iteration repeats h = cos(h w) as often as its last input says, but at most 3 times.
func iteration(c *Case, in []*graph.Value) []*graph.Value {
	turns := in[2]
	loop, err := c.BeginWhile(c.Op("less", c.Like(turns, 0), turns), in[:1], 3)
	mustTrace(err)
	h := c.Op("cos", c.Op("matmul", loop.Carries[0], in[1]))
	last, err := loop.EndWhile(c.Op("less", c.Add(loop.Turn, c.Like(turns, 1)), turns), []*graph.Value{h})
	mustTrace(err)
	return []*graph.Value{c.Op("stop_gradient", last[0])}
}

// guardedProduct is tanh(h w) if its last input is true, and else h.
func guardedProduct(c *Case, in []*graph.Value) []*graph.Value {
	taken := in[2]
	restore := c.Guarded(taken)
	y := c.Op("tanh", c.Op("matmul", c.Op("gate", in[0], taken), c.Op("gate", in[1], taken)))
	restore()
	return []*graph.Value{c.Select(taken, y, in[0])}
}

// mustTrace panics, since a loop that the builder refuses is a mistake of the sample.
func mustTrace(err error) {
	if err != nil {
		panic(err)
	}
}
