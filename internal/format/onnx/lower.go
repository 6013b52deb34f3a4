package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// lower returns the trace's graph in the ops that have a translation.
func lower(ctx context.Context, t Trace, weights map[string]*tensor.Tensor) (*graph.Graph, error) {
	g, err := graph.Extract(t.Graph.Outputs...) // leaves out what exists only for its effect, such as printing
	for changed := true; changed && err == nil; {
		g, changed, err = lowerOnce(ctx, g, t, weights)
	}
	return g, err
}

// lowerOnce reports whether it lowered an op, whose parts may need lowering too.
func lowerOnce(
	ctx context.Context, g *graph.Graph, t Trace, weights map[string]*tensor.Tensor,
) (_ *graph.Graph, changed bool, err error) {
	unknown := map[*graph.Value]bool{} // until the model runs
	g, err = graph.RewriteDeep(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		isUnknown := isUnknownSource(n, weights) || slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return unknown[v] })
		for _, output := range n.Outputs {
			unknown[output] = isUnknown
		}
		switch {
		case n.Op.Collective:
			return inputs, nil
		case n.Op.Name == "input" && t.Scalars[n.Attrs.Text("name")] != nil:
			return []*graph.Value{b.Literal(t.Scalars[n.Attrs.Text("name")])}, nil
		case n.Op.Random:
			return nil, n.Failed(errors.New("it draws random numbers at inference, which an ONNX model could not repeat; " +
				"draw them only in training"))
		case n.Op.Name == "host_call":
			return nil, n.Failed(fmt.Errorf("%v cannot be exported, as ONNX cannot run WebAssembly; use ops in its place at inference",
				n.Attrs.HostFunc()))
		case n.Op.OnHost && isUnknown:
			return lowerLinalg(b, n, inputs)
		case n.Op.OnHost: // ONNX has no linear algebra
			return precompute(ctx, b, b.Copy(n, inputs), weights)
		case translations[n.Op.Name] == nil && n.Op.Lower != nil:
			changed = true
			return n.Op.Lower(b, inputs, n.Attrs), nil
		}
		return b.Copy(n, inputs), nil
	})
	return g, changed, err
}

// isUnknownSource holds for the sources other than literals and saved weights.
func isUnknownSource(n *graph.Node, weights map[string]*tensor.Tensor) bool {
	variable := n.Attrs.Variable()
	saved := variable != nil && weights[variable.Name] != nil
	return n.Op.Source && n.Op.Name != "literal" && !saved
}

// lowerLinalg replaces linear algebra by a loop.
func lowerLinalg(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
	if columnLoops[n.Op.Name] != nil {
		return byColumns(b, n, inputs)
	}
	return nil, n.Failed(fmt.Errorf("ONNX has no operator for %s; at inference, use qr, cholesky or solve in its place, or apply it "+
		"only to weights, outside any conditional or loop, and export will store its results", n.Op.Name))
}

// precompute returns values that follow from the weights alone as literals, from which a later call then starts.
func precompute(ctx context.Context, b *graph.Builder, values []*graph.Value, weights map[string]*tensor.Tensor) ([]*graph.Value, error) {
	g, err := graph.Extract(values...)
	if err != nil {
		return nil, err
	}
	it := graph.Interpreter{Source: func(n *graph.Node) ([]float64, error) { return weights[n.Attrs.Variable().Name].Float64s(), nil }}
	it.Start(g)
	if err := it.Run(ctx, g.Nodes); err != nil {
		return nil, err
	}
	var results []*graph.Value
	for _, v := range g.Outputs {
		results = append(results, b.Literal(tensor.FromFloat64s(v.DType, v.Shape, it.Value(v))))
	}
	return results, nil
}
