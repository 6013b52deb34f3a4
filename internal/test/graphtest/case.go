// Package graphtest holds samples of every op, and builds graphs with their data for tests.
package graphtest

import (
	"fmt"
	"math/rand/v2"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Case is a graph under construction, with a value for each of its inputs and variables.
type Case struct {
	graph.Builder
	Rand      *rand.Rand
	Feed      map[string]*tensor.Tensor
	Variables map[*graph.Variable]*tensor.Tensor
}

// NewCase returns an empty case whose data follow from seed.
func NewCase(seed uint64) *Case {
	return &Case{
		Rand: rand.New(rand.NewPCG(seed, 0)),
		Feed: map[string]*tensor.Tensor{}, Variables: map[*graph.Variable]*tensor.Tensor{},
	}
}

// RandomSource is the case's graph.RandomSource.
func (c *Case) RandomSource() (key *graph.Value, stream int) {
	return c.Values(tensor.Int64, nil, 1<<40+7), c.Len()
}

// Draw adds the named random op. It panics on a shape that the op refuses, which is a mistake of the test.
func (c *Case) Draw(op string, shape tensor.Shape) *graph.Value {
	outputs, err := c.ApplyRandom(graph.Lookup(op), nil, graph.Attrs{"shape": shape}, c.RandomSource)
	if err != nil {
		panic(err)
	}
	return outputs[0]
}

// Fed adds a per-replica input whose value is t.
func (c *Case) Fed(t *tensor.Tensor) *graph.Value {
	name := fmt.Sprint("x", len(c.Feed))
	c.Feed[name] = t
	return c.Input(name, t.Type(), true)
}

// Values adds an input that holds values, repeated to fill shape.
func (c *Case) Values(dtype tensor.DType, shape tensor.Shape, values ...float64) *graph.Value {
	t := tensor.New(dtype, shape)
	for i := range shape.Size() {
		t.Set(i, values[i%len(values)])
	}
	return c.Fed(t)
}

// Uniform adds an input drawn evenly from [low, high) and converted to dtype.
func (c *Case) Uniform(dtype tensor.DType, shape tensor.Shape, low, high float64) *graph.Value {
	t := tensor.New(dtype, shape)
	for i := range shape.Size() {
		t.Set(i, low+(high-low)*c.Rand.Float64())
	}
	return c.Fed(t)
}

// Random adds an input of small values of both signs.
func (c *Case) Random(dtype tensor.DType, shape ...int) *graph.Value {
	switch {
	case dtype == tensor.Bool:
		t := tensor.New(dtype, shape)
		for i := range t.Data {
			t.Data[i] = byte(c.Rand.IntN(2))
		}
		return c.Fed(t)
	case dtype.IsInt():
		return c.Uniform(dtype, shape, -10, 10)
	}
	return c.Uniform(dtype, shape, -2, 2)
}

// Loss is a float32 scalar in which each floating-point element of outputs has a weight of its own.
func (c *Case) Loss(outputs ...*graph.Value) *graph.Value {
	loss := c.Scalar(tensor.Float32, 0)
	for _, output := range outputs {
		if output.DType.IsFloat() {
			weights := c.Uniform(tensor.Float32, output.Shape, -1, 1)
			loss = c.Add(loss, c.Sum(c.Mul(c.Cast(output, tensor.Float32), weights)))
		}
	}
	return loss
}

// Backward returns those gradients of a Loss of outputs that reach one of sources.
func (c *Case) Backward(outputs, sources []*graph.Value) ([]*graph.Value, error) {
	gradients, err := c.Gradients(c.Loss(outputs...), c.Scalar(tensor.Float32, 1), sources)
	var present []*graph.Value
	for _, gradient := range gradients {
		if gradient != nil {
			present = append(present, gradient)
		}
	}
	return present, err
}

// Interpreter returns an interpreter for a lone replica that reads the case's data.
func (c *Case) Interpreter() *graph.Interpreter {
	return &graph.Interpreter{
		Source: func(n *graph.Node) ([]float64, error) {
			if v := n.Attrs.Variable(); v != nil {
				return c.Variables[v].Float64s(), nil
			}
			return c.Feed[n.Attrs.Text("name")].Float64s(), nil
		},
		Collective: func(_ *graph.Node, in [][]float64) ([][]float64, error) {
			out := make([][]float64, len(in))
			for i := range in {
				out[i] = append(out[i], in[i]...)
			}
			return out, nil
		},
	}
}
