package graph_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// underived are the ops that pass gradients on, but have no derivative of their own to confirm.
var underived = []string{"host_call", "while"}

// TestHigherGradientsMatchFiniteDifferences goes to the third order, which differentiates whatever ops the second brought in.
func TestHigherGradientsMatchFiniteDifferences(t *testing.T) {
	confirmed := map[string]bool{}
	for _, sample := range graphtest.Samples() {
		c, inputs, outputs := sample.Trace(sample.DTypes[0])
		if sample.Steered || sample.DTypes[0] != f32 || outputs[0].DType.IsHalf() {
			continue
		}
		confirmed[sample.Op] = true
		t.Run(sample.Name(f32), func(t *testing.T) { checkOrders(t, 3, c, inputs, c.Curved(outputs), confirmed) })
	}
	for _, op := range graph.Ops() {
		differentiable := len(op.Inputs) > 0 && !op.NoGradient && !slices.Contains(underived, op.Name)
		if differentiable && !confirmed[op.Name] {
			t.Errorf("no sample confirms the gradients of %s", op.Name)
		}
	}
}

// checkOrders confirms the first few gradients of outputs, and notes the ops that it differentiated at least twice.
func checkOrders(t *testing.T, orders int, c *graphtest.Case, sources, outputs []*graph.Value, confirmed map[string]bool) {
	t.Helper()
	for order := 1; order <= orders; order++ {
		loss := c.Loss(outputs...)
		gradients, err := c.Gradients(loss, c.Like(loss, 1), sources)
		must(t, err)
		forward, err := graph.Extract(loss)
		must(t, err)
		outputs = nil
		for i, source := range sources {
			if source.DType.IsFloat() {
				checkSlope(t, fmt.Sprintf("gradient %d of input %d", order, i), c, forward, source, gradients[i])
			}
			if gradients[i] != nil {
				outputs = append(outputs, gradients[i])
			}
		}
		if order == 2 {
			for _, n := range forward.Nodes {
				confirmed[n.Op.Name] = true
			}
		}
	}
}

// checkSlope compares a gradient, which may be nil, with a central difference of the graph's output in a random direction.
func checkSlope(t *testing.T, what string, c *graphtest.Case, forward *graph.Graph, source, gradient *graph.Value) {
	t.Helper()
	direction := make([]float64, source.Shape.Size())
	for at := range direction {
		direction[at] = 2*c.Rand.Float64() - 1
	}
	var got, size float64
	if gradient != nil {
		for at, slope := range evaluate(t, c, gradient)[0] {
			got += slope * direction[at]
			size += math.Abs(slope)
		}
	}
	moved := func(distance float64) float64 {
		it := c.Interpreter()
		read := it.Source
		it.Source = func(n *graph.Node) ([]float64, error) {
			values, err := read(n)
			if n.Attrs.Key() == source.Node.Attrs.Key() {
				for at := range values {
					values[at] += distance * direction[at]
				}
			}
			return values, err
		}
		return interpret(t, it, forward)[0][0]
	}
	const h = 1e-6
	want := (moved(h) - moved(-h)) / (2 * h)
	tolerance := 2e-6 * max(size, 1) // constants such as 1/n are float32
	if agree := math.Abs(got-want) <= tolerance; !agree {
		t.Fatalf("%s has the slope %v, want %v", what, got, want)
	}
}

func TestHigherGradientsOfOneResultAlone(t *testing.T) {
	for result := range 3 {
		for source := range 3 {
			c := graphtest.NewCase(1)
			inputs := list(c.Random(f32, 5, 3), c.Random(f32, 3), c.Random(f32, 3))
			y := c.Curved(c.Calls("batch_norm", nil, inputs...))[result]
			first, err := c.Backward(list(y), inputs[source:source+1])
			must(t, err)
			checkOrders(t, 3, c, inputs, first, map[string]bool{})
		}
	}
}

func TestHigherGradientsAtSpecialValues(t *testing.T) {
	for name, build := range map[string]func(c *graphtest.Case) (sources, outputs []*graph.Value){
		"whole powers of zero and below": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			x := c.Values(f32, shape{3, 1}, 0, -1.5, 2)
			return list(x), list(c.Op("pow", x, vector(c, 0, 1, 2, 3)), c.Op("pow", x, c.Like(x, 1)), c.Op("pow", x, c.Like(x, 2)))
		},
		"an exponent of zero": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			x, y := vector(c, 0.5, 2), vector(c, 0, 0)
			return list(x, y), list(c.Op("pow", x, y))
		},
		"a learned power of zero": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			y := vector(c, 1.5, 2)
			return list(y), list(c.Op("pow", vector(c, 0, 3), y))
		},
		"masked logits": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			x := c.Random(f32, 2, 3)
			logits := c.Add(x, vector(c, 0, math.Inf(-1), 0))
			labels := c.Values(tensor.Int32, shape{2}, 2, graph.Padding)
			logs := c.Call("slice", attrs{"axis": 1, "end": 1}, c.Op("log_softmax", logits))
			return list(x), list(c.Op("softmax", logits), c.Op("softmax_cross_entropy", logits, labels), logs)
		},
		"saturation": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			x := vector(c, -200, 200)
			return list(x), list(c.Op("tanh", x), c.Op("sigmoid", x), c.Op("erf", x), c.Scale(c.Op("softplus", x), 0.01))
		},
		"NaN in a branch that is not taken": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			x, closed := vector(c, -1, -2), c.Scalar(tensor.Bool, 0)
			return list(x), list(c.Select(closed, c.Op("sqrt", c.Op("gate", x, closed)), x))
		},
		"a zero divisor that is padding": func(c *graphtest.Case) (sources, outputs []*graph.Value) {
			x, divisors := c.Random(f32, 2), vector(c, 2, 0)
			return list(x, divisors), list(c.Scatter("div", x, c.Values(tensor.Int32, shape{2}, 1, graph.Padding), divisors))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := graphtest.NewCase(1)
			sources, outputs := build(c)
			checkOrders(t, 3, c, sources, c.Curved(outputs), map[string]bool{})
		})
	}
}

func TestSecondGradientsOfAScatteredProductWithZeros(t *testing.T) {
	c := graphtest.NewCase(1)
	x, factors := c.Random(f32, 1, 3), c.Values(f32, shape{3, 3}, 0, 0, 0, 3, 0, 0, 2, 2, 0)
	y := c.Scatter("mul", x, c.Values(tensor.Int32, shape{3}, 0), factors)
	checkOrders(t, 2, c, list(x, factors), c.Curved(list(y)), map[string]bool{})
}

func TestASecondGradientOfAMaxPoolFollowsTheFirstOfEqualPixels(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Values(f32, shape{1, 2, 2, 1}, 1, 5, 5, 5)
	y := c.Call("max_pool2d", attrs{"size": 3, "strides": 2, "padding": "same"}, x)
	first := gradientOfSum(t, c, c.Mul(y, y), x)
	second := gradientOfSum(t, c, c.Mul(first, c.Values(f32, x.Shape, 1, 2, 3, 4)), x)
	equalValues(t, evaluate(t, c, second), [][]float64{{0, 4, 0, 0}})
}
