package onnx

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestAChainOfFactorizationsTakesLinearWork(t *testing.T) {
	for name, start := range map[string]func(*graphtest.Case) *graph.Value{
		"stored": square,
		"looped": func(c *graphtest.Case) *graph.Value { return c.Random(tensor.Float32, 4, 4) },
	} {
		allocations := func(length int) float64 {
			c := graphtest.NewCase(1)
			x := start(c)
			for range length {
				x = c.Op("qr", x)
				for range 20 {
					x = c.Op("sin", x)
				}
			}
			g, err := c.Finish(values{x}, nil)
			tooltest.Check(t, err)
			return testing.AllocsPerRun(1, func() {
				_, err := lower(t.Context(), Trace{Graph: g}, nil)
				tooltest.Check(t, err)
			})
		}
		if short, long := allocations(8), allocations(32); long > 4.5*short {
			t.Errorf("%s: 8 factorizations take %v allocations, but 32 take %v", name, short, long)
		}
	}
}

func TestColumnLoopsMatchLAPACK(t *testing.T) {
	c := graphtest.NewCase(1)
	random := func(dims ...int) *graph.Value { return c.Random(tensor.Float32, dims...) }
	matrix := func(elements ...float64) *graph.Value { return c.Values(tensor.Float32, shape{3, 3}, elements...) }
	long := random(2, 5, 9)
	for name, y := range map[string]*graph.Value{
		"solve":           c.Op("solve", random(2, 1, 6, 6), random(3, 6, 2)),
		"solve, pivoting": c.Op("solve", matrix(0, 0, 2, 3, 0, 0, 1e-20, -1, 0), random(3)),
		"cholesky":        c.Op("cholesky", c.Call("matmul", graph.Attrs{"transpose_b": true}, long, long)),
		"tall qr":         c.Op("qr", random(2, 7, 4)),
		"wide qr":         c.Op("qr", long),
		"qr, zero column": c.Op("qr", matrix(-1, 2, 0, 0, -3, 0, 0, 0, 0)),
	} {
		results, err := byColumns(&c.Builder, y.Node, y.Node.Inputs)
		tooltest.Check(t, err)
		g, err := graph.Extract(slices.Concat(results, y.Node.Outputs)...)
		tooltest.Check(t, err)
		it := c.Interpreter()
		it.Start(g)
		tooltest.Check(t, it.Run(t.Context(), g.Nodes))
		for i := range results {
			got, want := it.Value(g.Outputs[i]), it.Value(g.Outputs[len(results)+i])
			if !slices.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) < 1e-9 }) {
				t.Errorf("%s: result %d is %v, want %v", name, i, got, want)
			}
		}
	}
}
