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
	var b graph.Builder
	copies := map[*graph.Node][]*graph.Value{}
	copyOf := func(values []*graph.Value) (copied []*graph.Value) {
		for _, v := range values {
			copied = append(copied, copies[v.Node][v.Index])
		}
		return copied
	}
	for _, n := range g.Nodes {
		b.Origin = n.Origin
		switch inputs := copyOf(n.Inputs); {
		case n.Op.Collective:
			copies[n] = inputs
		case n.Op.Name == "input" && t.Scalars[n.Attrs.Text("name")] != nil:
			copies[n] = []*graph.Value{b.Literal(t.Scalars[n.Attrs.Text("name")])}
		case n.Op.Name == "noise":
			return nil, false, n.Failed(errors.New("it draws random numbers at inference, which an ONNX model could not repeat; draw them only in training"))
		case n.Op.Name == "host_call":
			return nil, false, n.Failed(fmt.Errorf("%v cannot be exported, as ONNX cannot run WebAssembly; use ops in its place at inference", n.Attrs.HostFunc()))
		case translations[n.Op.Name] == nil && n.Op.Lower != nil:
			copies[n], changed = n.Op.Lower(&b, inputs, n.Attrs), true
		default:
			copies[n] = b.Copy(n, inputs)
		}
	}
	g, err = b.Finish(copyOf(g.Outputs), nil)
	return g, changed, err
}
