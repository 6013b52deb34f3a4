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
	g, err = graph.RewriteDeep(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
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
		case n.Op.OnHost:
			return lowerLinalg(ctx, b, n, inputs, weights)
		case translations[n.Op.Name] == nil && n.Op.Lower != nil:
			changed = true
			return n.Op.Lower(b, inputs, n.Attrs), nil
		}
		return b.Copy(n, inputs), nil
	})
	return g, changed, err
}

// lowerLinalg replaces linear algebra, for which ONNX has no operators: by its results if they follow from the weights alone,
// and else by a loop.
func lowerLinalg(
	ctx context.Context, b *graph.Builder, n *graph.Node, inputs []*graph.Value, weights map[string]*tensor.Tensor,
) ([]*graph.Value, error) {
	g, err := graph.Extract(n.Outputs...)
	if err != nil {
		return nil, err
	}
	isUnknown := func(source *graph.Node) bool {
		variable := source.Attrs.Variable()
		saved := variable != nil && weights[variable.Name] != nil
		return source.Op.Source && source.Op.Name != "literal" && !saved
	}
	switch {
	case !slices.ContainsFunc(g.Nodes, isUnknown):
		return precompute(ctx, b, g, weights)
	case columnLoops[n.Op.Name] != nil:
		return byColumns(b, n, inputs)
	}
	return nil, n.Failed(fmt.Errorf("ONNX has no operator for %s; at inference, use qr, cholesky or solve in its place, or apply it "+
		"only to weights, outside any conditional or loop, and export will store its results", n.Op.Name))
}

// precompute returns the outputs of a graph that reads only weights, as literals.
func precompute(ctx context.Context, b *graph.Builder, g *graph.Graph, weights map[string]*tensor.Tensor) ([]*graph.Value, error) {
	it := graph.Interpreter{
		Source:     func(n *graph.Node) ([]float64, error) { return weights[n.Attrs.Variable().Name].Float64s(), nil },
		Collective: func(_ *graph.Node, in [][]float64) ([][]float64, error) { return in, nil },
	}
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
