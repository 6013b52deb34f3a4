package model

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// attentionValues returns the values that may be the scores of attention, their gradients or their masks. A device need not
// store those, so only its plan can tell whether they fit. It errs on the side of too many.
func attentionValues(g *graph.Graph) map[*graph.Value]bool {
	var nodes []*graph.Node
	fromProduct, scoreSizes := map[*graph.Value]bool{}, map[int]bool{}
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		if n.Op.Name != "dot" && !isPerScore(n) {
			return
		}
		nodes = append(nodes, n)
		result := n.Outputs[0]
		size := result.Shape.Size()
		continues := func(v *graph.Value) bool { return fromProduct[v] && v.Shape.Size() == size }
		if n.Op.Name == "dot" || slices.ContainsFunc(n.Inputs, continues) {
			fromProduct[result] = true
			if n.Op.Name == "softmax" || n.Op.Name == "log_softmax" || n.Op.Name == "exp" {
				scoreSizes[size] = true
			}
		}
	})
	values := map[*graph.Value]bool{}
	if len(scoreSizes) == 0 {
		return values
	}
	for _, n := range slices.Backward(nodes) {
		result := n.Outputs[0]
		if fromProduct[result] && scoreSizes[result.Shape.Size()] {
			values[result] = true
		}
		for _, input := range n.Inputs {
			if values[result] && n.Op.Name != "dot" && isPerScore(input.Node) {
				values[input] = true
			}
		}
	}
	return values
}

// isPerScore holds for the nodes that can run on a block of scores.
func isPerScore(n *graph.Node) bool {
	switch n.Op.Name {
	case "softmax", "log_softmax", "transpose", "broadcast_to":
		return true
	}
	return n.Op.Elementwise || n.Op.KeepsElements || n.Op.Random
}
