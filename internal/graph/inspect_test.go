package graph_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestUnderlyingLooksThroughShapeAndDTypeOnly(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Op("neg", vector(c, 1, 2))
	if got := graph.Underlying(c.Cast(c.Reshape(c.Cast(x, tensor.Float16), shape{2, 1}), f32)); got != x {
		t.Errorf("got the result of %s", got.Node.Op.Name)
	}
}

func TestConstant(t *testing.T) {
	c := graphtest.NewCase(1)
	half := c.Scalar(f32, 0.5)
	for want, v := range map[float64]*graph.Value{
		0.5:  c.Reshape(c.BroadcastTo(c.Op("stop_gradient", half), shape{4}), shape{2, 2}),
		0.75: c.Cast(c.Sub(c.Like(half, 1), c.Mul(half, half)), tensor.Float16),
		0:    c.Cast(half, tensor.Int32),
	} {
		if got, known := graph.Constant(v); !known || got != want {
			t.Errorf("got %v, %v, want %v", got, known, want)
		}
	}
	shared := half
	for range 60 {
		shared = c.Add(shared, shared)
	}
	for name, v := range map[string]*graph.Value{
		"a sum with an input": c.Add(half, vector(c, 1)),
		"two numbers":         c.Literal(tensor.FromFloat64s(f32, shape{2}, []float64{1, 2})),
		"2^60 terms":          shared,
	} {
		if got, known := graph.Constant(v); known {
			t.Errorf("%s counts as the constant %v", name, got)
		}
	}
}
