package onnx

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
)

// lower returns the trace's graph in the ops that have a translation.
func lower(t Trace) (*graph.Graph, error) {
	g, err := graph.Extract(t.Graph.Outputs...) // leaves out what exists only for its effect, such as printing
	for changed := true; changed && err == nil; {
		g, changed, err = lowerOnce(g, t)
	}
	return g, err
}

// lowerOnce reports whether it lowered an op, whose parts may need lowering too.
func lowerOnce(g *graph.Graph, t Trace) (_ *graph.Graph, changed bool, err error) {
	g, err = graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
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
		case translations[n.Op.Name] == nil && n.Op.Lower != nil:
			changed = true
			return n.Op.Lower(b, inputs, n.Attrs), nil
		}
		return b.Copy(n, inputs), nil
	})
	return g, changed, err
}
