package strategies

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func isProbed(v *graph.Value) bool { return v.DType.IsFloat() && v.Shape.Size() > 0 }

// probe returns a graph whose one output has a flag for each probed value of g: 1 if not all of it is finite.
// They are in the order of the nodes, and those of a body come before its node's.
func probe(g *graph.Graph) (*graph.Graph, error) {
	p := newProber()
	p.copies.Rewrite(g.Nodes...)
	return p.finish([]*graph.Value{p.allFlags()})
}

type prober struct {
	graph.Builder
	copies graph.Rewriter
	flags  []*graph.Value
	err    error
}

func newProber() *prober {
	p := &prober{}
	p.copies.Rule = p.copy
	p.flags = []*graph.Value{p.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{0}}, 0)}
	return p
}

func (p *prober) allFlags() *graph.Value { return p.Concat(0, p.flags...) }

func (p *prober) finish(outputs []*graph.Value) (*graph.Graph, error) {
	if p.err != nil {
		return nil, p.err
	}
	return p.Finish(outputs, nil)
}

func (p *prober) copy(n *graph.Node, inputs []*graph.Value) []*graph.Value {
	var copies []*graph.Value
	switch {
	case n.Body() != nil:
		copies = p.copyWithBody(n, inputs)
	case len(n.Outputs) > 0: // any other has printed already
		copies = p.Clone(n, inputs)
	}
	p.flags = append(p.flags, p.flagsOf(copies)...)
	return copies
}

func (p *prober) flagsOf(values []*graph.Value) (flags []*graph.Value) {
	for _, v := range values {
		if isProbed(v) {
			bad := p.Op("max", p.Cast(p.Op("not", p.Op("is_finite", v)), tensor.Float32))
			flags = append(flags, p.Reshape(bad, tensor.Shape{1}))
		}
	}
	return flags
}

// copyWithBody gives a node one more result with its body's flags. In a loop that is a last carry, whose
// first entry says that an earlier turn's result was not finite, and so that the others are to stay.
func (p *prober) copyWithBody(n *graph.Node, inputs []*graph.Value) []*graph.Value {
	body, at := n.Body(), n.Attrs.Int("carries")
	isLoop := n.Op.Name != "if"
	inner := newProber()
	inner.copies.Rule = func(node *graph.Node, operands []*graph.Value) []*graph.Value {
		index := node.Attrs.Int("index")
		if isLoop && node.Op.Name == "parameter" && index >= at {
			moved := *node
			moved.Attrs = maps.Clone(node.Attrs)
			moved.Attrs["index"] = index + 1
			node = &moved
		}
		return inner.copy(node, operands)
	}
	inner.copies.Rewrite(body.Nodes...)
	outputs := inner.copies.Values(body.Outputs)
	zero := inner.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{1}}, 0)
	failed := inner.Op("max", inner.Concat(0, append(inner.flagsOf(outputs), zero)...))
	flags := inner.Concat(0, inner.Reshape(failed, zero.Shape), inner.allFlags())
	if isLoop {
		earlier := inner.Parameter(at, flags.Type, true)
		settled := inner.Cast(inner.Call("slice", graph.Attrs{"axis": 0, "end": 1}, earlier), tensor.Bool)
		flags = inner.Select(settled, earlier, flags)
		inputs = slices.Insert(inputs, at, p.Fill(flags.Type, 0))
	}
	probed, err := inner.finish(slices.Insert(outputs, at, flags))
	if err != nil {
		p.err = err
		return nil
	}
	wider := n.WithBody(probed)
	wider.Outputs = slices.Insert(slices.Clone(n.Outputs), at, flags)
	if isLoop {
		wider.Attrs["carries"] = at + 1
	}
	results := slices.Clone(p.Copy(wider, inputs))
	p.flags = append(p.flags, p.Call("slice", graph.Attrs{"axis": 0, "begin": 1}, results[at]))
	return slices.Delete(results, at, at+1)
}
