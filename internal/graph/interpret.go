package graph

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Interpreter runs one replica's graph op by op with the reference kernels.
// float32 values keep float64 precision between ops; every other dtype is rounded.
type Interpreter struct {
	// Replica is passed to host calls.
	Replica int
	// Source gives the elements of an input, a variable or a parameter.
	Source func(*Node) ([]float64, error)
	// Collective gives a collective node's results from this replica's inputs.
	Collective func(n *Node, in [][]float64) ([][]float64, error)
	// Observe, when set, gets the results of each node, in bodies too, and may replace them in out.
	Observe func(n *Node, out [][]float64)

	values  map[*Value][]float64
	readers map[*Value]int
}

// Start prepares for a run of g, whose nodes go to Run in order.
func (it *Interpreter) Start(g *Graph) {
	it.values, it.readers = map[*Value][]float64{}, map[*Value]int{}
	for _, node := range g.Nodes {
		for _, input := range node.Inputs {
			it.readers[input]++
		}
	}
	for _, output := range g.Outputs {
		it.readers[output]++
	}
	for _, update := range g.Updates {
		it.readers[update.Value]++
	}
}

// Value returns the elements of a value that a later node, an output or an update needs.
func (it *Interpreter) Value(v *Value) []float64 { return it.values[v] }

// Run evaluates nodes.
func (it *Interpreter) Run(ctx context.Context, nodes []*Node) error {
	for _, node := range nodes {
		if err := ctx.Err(); err != nil {
			return err
		}
		in := make([][]float64, len(node.Inputs))
		for i, input := range node.Inputs {
			in[i] = it.values[input]
		}
		out, err := it.evaluate(ctx, node, in)
		if err != nil {
			return err
		}
		if it.Observe != nil {
			it.Observe(node, out)
		}
		for i, output := range node.Outputs {
			if it.readers[output] > 0 {
				it.values[output] = out[i]
			}
		}
		for _, input := range node.Inputs {
			if it.readers[input]--; it.readers[input] == 0 {
				delete(it.values, input)
			}
		}
	}
	return nil
}

func (it *Interpreter) evaluate(ctx context.Context, n *Node, in [][]float64) (out [][]float64, err error) {
	switch {
	case n.Op.Name == "input" || n.Op.Name == "variable" || n.Op.Name == "parameter":
		values, err := it.Source(n)
		return [][]float64{values}, err
	case n.Op.Name == "host_call":
		return it.callHost(ctx, n, in)
	case n.Body() != nil:
		return it.runBody(ctx, n, in)
	case n.Op.Collective:
		out, err = it.Collective(n, in)
	case n.Op.OnHost:
		out = zerosLike(n.Outputs)
		err = interpretLinalg(ctx, n, in, out)
	case n.Op.reference == nil:
		return nil, fmt.Errorf("op %s cannot run", n.Op.Name)
	case isIdle(n):
		return make([][]float64, len(n.Outputs)), nil
	default:
		out = zerosLike(n.Outputs)
		err = n.Op.reference(n, in, out)
	}
	for i, values := range out {
		for at, x := range values {
			values[at] = settle(n.Outputs[i].DType, x)
		}
	}
	return out, err
}

// Evaluate runs one node that is no source and no collective, such as an OnHost op, with the reference kernels.
func Evaluate(ctx context.Context, n *Node, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	in := make([][]float64, len(inputs))
	for i, input := range inputs {
		in[i] = input.Float64s()
	}
	out, err := new(Interpreter).evaluate(ctx, n, in)
	if err != nil {
		return nil, err
	}
	outputs := make([]*tensor.Tensor, len(out))
	for i, output := range n.Outputs {
		outputs[i] = tensor.FromFloat64s(output.DType, output.Shape, out[i])
	}
	return outputs, nil
}

// isIdle reports whether n has no element to compute and no index to check. Its
// kernel must not run: the other axes of an empty tensor can be huge.
func isIdle(n *Node) bool {
	return n.Op.Indices == nil && !slices.ContainsFunc(n.Outputs, func(v *Value) bool { return v.Shape.Size() > 0 })
}

// settle rounds x to dtype. A float32 keeps its precision but overflows where float32 does.
func settle(dtype tensor.DType, x float64) float64 {
	if dtype == tensor.Float32 && math.Abs(x) <= math.MaxFloat32 {
		return x
	}
	return dtype.Convert(x)
}

func (it *Interpreter) callHost(ctx context.Context, n *Node, in [][]float64) ([][]float64, error) {
	var inputs, outputs []*tensor.Tensor
	for i, input := range n.Inputs {
		inputs = append(inputs, tensor.FromFloat64s(input.DType, input.Shape, in[i]))
	}
	for _, output := range n.Outputs {
		outputs = append(outputs, tensor.New(output.DType, output.Shape))
	}
	if err := n.Attrs.HostFunc().Call(ctx, it.Replica, inputs, outputs); err != nil {
		return nil, n.Failed(err)
	}
	out := make([][]float64, len(outputs))
	for i, output := range outputs {
		out[i] = output.Float64s()
	}
	return out, nil
}
