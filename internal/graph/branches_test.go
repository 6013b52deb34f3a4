package graph_test

import (
	"context"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestOnlyACostlyBranchBecomesAnIfNode(t *testing.T) {
	c := graphtest.NewCase(1)
	x, condition := c.Random(f32, 2, 2), c.Values(tensor.Bool, nil, 0)
	restore := c.Guarded(condition)
	cheap := c.Op("exp", x)
	costly := c.Op("tanh", c.Op("matmul", x, x))
	restore()
	g, err := c.Finish(list(c.Select(condition, cheap, x), c.Select(condition, costly, x)), nil)
	must(t, err)
	if got := opNames(g.Nodes); got != "input input exp select if select" {
		t.Fatalf("the graph is %s", got)
	}
	if got := opNames(g.Nodes[4].Body().Nodes); got != "parameter parameter dot tanh" {
		t.Errorf("the branch is %s", got)
	}
}

func TestABranchThatIsNotTakenSortsNothing(t *testing.T) {
	for _, op := range []string{"sort", "rank_data"} {
		c := graphtest.NewCase(1)
		x, condition := c.Random(f32, 9), c.Values(tensor.Bool, nil, 0)
		restore := c.Guarded(condition)
		sorted := c.Op(op, x)
		restore()
		g, err := c.Finish(list(c.Select(condition, sorted, x)), nil)
		must(t, err)
		if got := opNames(g.Nodes); got != "input input if select" {
			t.Errorf("%s: the graph is %s", op, got)
		}
	}
}

// The count is 0 only because its product was skipped. An optimizer meets that on a batch that ends in no update.
func TestTheZerosOfASkippedBranchMakeNoStrayIndex(t *testing.T) {
	for taken, want := range []float64{-1, 20} {
		c := graphtest.NewCase(1)
		x, table := square(c, 1, 0, 0, 1), vector(c, 10, 20)
		condition := c.Values(tensor.Bool, nil, float64(taken))
		restore := c.Guarded(condition)
		count := c.Cast(c.Sum(c.Op("matmul", x, x)), tensor.Int32)
		last := c.Op("gather", table, c.Sub(count, c.Like(count, 1)))
		restore()
		equalValues(t, evaluate(t, c, c.Select(condition, last, c.Like(last, -1))), [][]float64{{want}})
	}
}

func TestEffectsKeepTheirOrderAroundABranch(t *testing.T) {
	var seen []float64
	record := graphtest.HostFunc(func(_ context.Context, _ int, inputs, _ []*tensor.Tensor) error {
		seen = append(seen, inputs[0].At(0))
		return nil
	})
	c := graphtest.NewCase(1)
	note := func(v *graph.Value) { c.Calls("host_call", attrs{"func": record, "results": []tensor.Type{}}, v) }
	restore := c.Guarded(c.Values(tensor.Bool, nil, 1))
	note(vector(c, 7))
	restore()
	scan(t, c, graph.Scan{Length: 2}, func(_, _ []*graph.Value, turn *graph.Value) (next, outputs []*graph.Value) {
		note(turn)
		return nil, nil
	})
	g, err := c.Finish(nil, nil)
	must(t, err)
	interpret(t, c.Interpreter(), g)
	if !slices.Equal(seen, []float64{7, 0, 1}) {
		t.Errorf("the effects came in the order %v", seen)
	}
}
