package graph_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func opsOf(nodes []*graph.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Op.Name)
	}
	return names
}

func TestRewriteTurnsNoiseIntoAnInputAndKeepsTheRest(t *testing.T) {
	c := graphtest.NewCase(1)
	w := &graph.Variable{Name: "w", Type: tensor.Type{DType: f32, Shape: shape{2}}}
	c.Variables[w] = tensor.FromFloat64s(f32, w.Shape, []float64{1, 2})
	c.Origin.Scope = "dropout"
	y := c.Mul(c.Variable(w), c.Draw("random_uniform", w.Shape))
	negated := c.Op("neg", c.Op("per_replica", c.Variable(w)))
	c.Calls("host_call", attrs{"func": graphtest.HostFunc(nil), "results": []tensor.Type{}}, y)
	g, err := c.Finish(list(y, negated), []graph.Update{{Variable: w, Value: y}})
	must(t, err)
	before := opsOf(g.Nodes)

	fed, err := graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		if n.Op.Random {
			return list(b.Input("noise", n.Outputs[0].Type, true)), nil
		}
		return b.Clone(n, inputs), nil
	})
	must(t, err)
	if got, want := opsOf(fed.Nodes), []string{"variable", "input", "mul", "variable", "neg", "host_call"}; !slices.Equal(got, want) {
		t.Fatalf("the copy has %v, want %v", got, want)
	}
	if !slices.Equal(opsOf(g.Nodes), before) {
		t.Errorf("the original changed from %v to %v", before, opsOf(g.Nodes))
	}
	if fed.Nodes[1].Origin.Scope != "dropout" || !fed.Outputs[1].PerReplica {
		t.Errorf("the input is from %+v, and the per-replica output became %v", fed.Nodes[1].Origin, fed.Outputs[1].PerReplica)
	}
	if !slices.Equal(fed.Updates, []graph.Update{{Variable: w, Value: fed.Outputs[0]}}) {
		t.Errorf("the updates are %v", fed.Updates)
	}
	c.Feed["noise"] = tensor.FromFloat64s(f32, w.Shape, []float64{3, 5})
	equalValues(t, evaluate(t, c, fed.Outputs...), [][]float64{{3, 10}, {-1, -2}})
}

func TestRewriteStopsAtTheFirstError(t *testing.T) {
	c := graphtest.NewCase(1)
	g, err := graph.Extract(c.Op("neg", c.Op("exp", vector(c, 1))))
	must(t, err)
	_, err = graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		if n.Op.Elementwise {
			return nil, errors.New(n.Op.Name)
		}
		return b.Clone(n, inputs), nil
	})
	mustSay(t, err, "exp")
	_, err = graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		return list(b.Op("not", b.Clone(n, inputs)...)), nil
	})
	mustSay(t, err, "not(float32[1]): it needs bool values, not float32; cast first")
}

func TestRewriterSubstitutesWithinABuilder(t *testing.T) {
	c := graphtest.NewCase(1)
	x, other := vector(c, 1, 2), vector(c, 10, 20)
	first := c.Len()
	offset := c.Op("neg", vector(c, 3, 4))
	y := c.Add(c.Mul(x, x), offset)
	r := graph.Rewriter{Rule: func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		if slices.Equal(inputs, n.Inputs) {
			return nil
		}
		return c.Copy(n, inputs)
	}}
	r.Replace(x, other)
	r.Rewrite(c.Nodes()[first:]...)
	if r.Replaced(offset) || r.Value(offset) != offset {
		t.Error("a value that does not depend on the substitution was replaced")
	}
	equalValues(t, evaluate(t, c, y, r.Value(y)), [][]float64{{-2, 0}, {97, 396}})
}

func TestRewriterImportsEachOutsideValueOnce(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Op("exp", vector(c, 1))
	y := c.Mul(x, x)
	var b graph.Builder
	r := graph.Rewriter{Rule: b.Copy, Import: func(v *graph.Value) *graph.Value { return b.Input("x", v.Type, true) }}
	r.Rewrite(y.Node)
	if got := opsOf(b.Nodes()); !slices.Equal(got, []string{"input", "mul"}) {
		t.Errorf("the copy has %v", got)
	}
}
