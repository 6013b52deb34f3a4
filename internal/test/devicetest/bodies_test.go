package devicetest

import (
	"fmt"
	"testing"

	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The reference shares a loop's graph and its gradient's with the other devices, so it needs an oracle of its own.
func TestBodiesEqualTheirFlatForms(t *testing.T) {
	ops := map[string]int{}
	for seed := range uint64(3 * randomBodyGraphs) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var results [2][]*tensor.Tensor
			var g *graph.Graph
			for i, flat := range []bool{true, false} {
				n := newNest(t, seed, 2)
				n.flat = flat
				g = finish(t, n.Case, n.build()...)
				results[i] = evaluate(t, reference.New(), n.Case, g)
			}
			for i, want := range results[0] {
				if err := differ(results[1][i], want, 1e-5*max(1, magnitude(want))); err != nil {
					t.Fatalf("output %d: %v\n%s", i, err, listing(g))
				}
			}
			graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
				if n.Body() == nil {
					return
				}
				for _, inner := range n.Body().Nodes {
					ops[inner.Op.Name+" in "+n.Op.Name]++
				}
			})
		})
	}
	for _, outer := range []string{"scan", "while", "if"} {
		for _, inner := range []string{"scan", "while", "dot", "host_call"} {
			if ops[inner+" in "+outer] == 0 {
				t.Errorf("no graph has a %s in a %s", inner, outer)
			}
		}
	}
}
