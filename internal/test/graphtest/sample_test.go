package graphtest

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
)

func TestEveryOpHasASample(t *testing.T) {
	named, reached := map[string]bool{}, map[string]bool{}
	for _, s := range Samples() {
		named[s.Op] = true
		c, inputs, outputs := s.Trace(s.DTypes[0])
		gradients, err := c.Backward(outputs, inputs)
		if err != nil {
			t.Fatal(err)
		}
		g, err := c.Finish(append(outputs, gradients...), nil)
		if err != nil {
			t.Fatal(err)
		}
		graph.Walk(g.Nodes, func(node *graph.Node, _ float64) { reached[node.Op.Name] = true })
	}
	for _, op := range graph.Ops() {
		if (!op.Internal || !op.Primitive()) && !named[op.Name] {
			t.Errorf("%s has no sample", op.Name)
		}
		if op.Primitive() && !reached[op.Name] && op.Name != "placeholder" {
			t.Errorf("no sample's graph holds %s, so no device is tested on it", op.Name)
		}
	}
}
