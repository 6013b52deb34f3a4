package cpu

// Simplification rewrites a graph with fewer and simpler ops. It lowers the ops that have no kernel, and removes
// work whose result is known. NaNs and the rounding of casts are kept.
//
// It visits each node once, after its inputs. The first rule that knows something better writes a formula for the
// node on a draft, and the draft's nodes are simplified in turn, so no second pass is needed. A node that no rule
// changes goes to a merge.Builder, which shares it with any equal node.

import (
	"cmp"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
)

// A simplifyRule returns what can stand for the results of n on the inputs in, or nil if it knows nothing better.
type simplifyRule func(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value

var simplifyRules = []simplifyRule{
	forOneResult(simplifyEmpty),
	lower,
	forOneResult(lowerLabels),
	forOneResult(simplifyElementwise),
	forOneResult(simplifyLayout),
	forOneResult(castAfterView),
	simplifyLookup,
}

// forOneResult makes a rule of one that expects a node with inputs and a single result.
func forOneResult(rule func(*graph.Builder, *graph.Node, []*graph.Value) *graph.Value) simplifyRule {
	return func(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value {
		if len(n.Outputs) != 1 || len(in) == 0 {
			return nil
		}
		result := rule(b, n, in)
		if result == nil {
			return nil
		}
		return []*graph.Value{result}
	}
}

type simplifier struct {
	*merge.Builder
	machine fuse.Machine
	rules   []simplifyRule
	err     error
}

// simplify returns a graph with the parameters, outputs, updates and effects of g, in the same order.
// It leaves the bodies in g as they are: each is simplified when it is compiled.
func simplify(g *graph.Graph, machine fuse.Machine) (*graph.Graph, error) {
	s := simplifier{Builder: merge.NewBuilder(len(g.Nodes)), machine: machine}
	s.rules = append([]simplifyRule{s.momentsByImage}, simplifyRules...)
	r := graph.Rewriter{Rule: s.add}
	r.Rewrite(g.Nodes...)
	if s.err != nil {
		return nil, s.err
	}
	simple := s.Finish(r.Values(g.Outputs), r.Updates(g.Updates))
	simple.Parameters = r.Values(g.Parameters)
	return simple, nil
}

func (s *simplifier) add(n *graph.Node, in []*graph.Value) []*graph.Value {
	if n.Body() != nil {
		return s.Copy(passStored(n, in))
	}
	if v := n.Attrs.Variable(); v != nil && storedType(v).DType != v.DType {
		return readStored(s.Copy, n, &graph.Value{Type: storedType(v)})
	}
	var draft merge.Draft
	draft.Origin = n.Origin
	for _, rule := range s.rules {
		results := rule(&draft.Builder, n, in)
		s.err = cmp.Or(s.err, draft.Err())
		if results != nil && s.err == nil {
			return draft.Commit(results, s.add)
		}
	}
	if n.Op.Name == "dot" {
		in = storedOperands(in)
	}
	return s.Copy(n, in)
}

// operandOf returns x if v is op(x), and nil otherwise.
func operandOf(op string, v *graph.Value) *graph.Value {
	if v.Node.Op.Name != op {
		return nil
	}
	return v.Node.Inputs[0]
}

// literalValue returns the value of a literal with one element.
func literalValue(v *graph.Value) (float64, bool) {
	if v.Node.Op.Name != "literal" || v.Shape.Size() != 1 {
		return 0, false
	}
	return v.Node.Attrs.Literal().At(0), true
}

func isLiteral(v *graph.Value, x float64) bool {
	value, known := literalValue(v)
	return known && value == x
}
