// Package simplify rewrites a graph with fewer and simpler ops. It lowers the ops that have no
// kernel, and removes work whose result is known. NaNs and the rounding of casts are kept.
package simplify

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/devices/internal/cse"
	"github.com/trainhost/trainhost/internal/graph"
)

// A rule returns what can stand for the results of n on the inputs in, or nil if it knows nothing
// better. What it builds on b is simplified in turn.
type rule func(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value

var rules = []rule{single(withoutElements), lower, single(elementwise), single(layout)}

func single(rewrite func(*graph.Builder, *graph.Node, []*graph.Value) *graph.Value) rule {
	return func(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value {
		if len(n.Outputs) == 1 && len(in) > 0 {
			if result := rewrite(b, n, in); result != nil {
				return []*graph.Value{result}
			}
		}
		return nil
	}
}

type simplifier struct {
	cse.Builder
	err error
}

// Graph returns a graph with the outputs, updates and effects of g, in the same order.
func Graph(g *graph.Graph) (*graph.Graph, error) {
	var s simplifier
	renaming := make(cse.Renaming, len(g.Nodes))
	for _, n := range g.Nodes {
		renaming[n.ID] = s.add(n, renaming.OfAll(n.Inputs))
	}
	if s.err != nil {
		return nil, s.err
	}
	updates := slices.Clone(g.Updates)
	for i, update := range updates {
		updates[i].Value = renaming.Of(update.Value)
	}
	return s.Finish(renaming.OfAll(g.Outputs), updates), nil
}

func (s *simplifier) add(n *graph.Node, in []*graph.Value) []*graph.Value {
	var draft cse.Draft
	draft.Origin = n.Origin
	for _, rewrite := range rules {
		results := rewrite(&draft.Builder, n, in)
		if s.err = cmp.Or(s.err, draft.Err()); results != nil && s.err == nil {
			return draft.Commit(reachable(in), results, s.add)
		}
	}
	return s.Copy(n, in)
}

// reachable lists the values that a rule may use: a node's inputs, and the first input of each.
func reachable(in []*graph.Value) []*graph.Value {
	values := slices.Clone(in)
	for _, v := range in {
		if len(v.Node.Inputs) > 0 {
			values = append(values, v.Node.Inputs[0])
		}
	}
	return values
}

// operandOf returns x if v is op(x), and nil otherwise.
func operandOf(op string, v *graph.Value) *graph.Value {
	if v.Node.Op.Name != op {
		return nil
	}
	return v.Node.Inputs[0]
}

// constant returns the value of a literal with one element.
func constant(v *graph.Value) (float64, bool) {
	if v.Node.Op.Name != "literal" || v.Shape.Size() != 1 {
		return 0, false
	}
	return v.Node.Attrs.Literal().At(0), true
}

func is(v *graph.Value, x float64) bool {
	value, known := constant(v)
	return known && value == x
}
