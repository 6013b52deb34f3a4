package model

// A layer may tell padding by its value. It sees an input after data.scale and data.standardize, and where those have moved
// that value it would find no padding. This file reads from the graph what a mask was compared with, and refuses that.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
)

// rescaledInputs holds the values that are a scaled or standardized input's elements, however they were moved, with their column.
type rescaledInputs map[*graph.Value]*data.Column

// follow adds the results of those nodes that only move or choose such elements.
func (r rescaledInputs) follow(nodes []*graph.Node) {
	for _, n := range nodes {
		at := slices.IndexFunc(n.Inputs, func(v *graph.Value) bool { return r[graph.Resolve(v)] != nil })
		if at >= 0 && (n.Op.Exact || n.Op.KeepsElements) {
			r[n.Outputs[0]] = r[graph.Resolve(n.Inputs[at])]
		}
	}
}

// checkMasks takes the nodes and the masks that one layer made.
func (r rescaledInputs) checkMasks(layer Layer, nodes []*graph.Node, masks []*graph.Value) error {
	if len(r) == 0 {
		return nil
	}
	r.follow(nodes)
	feedsMask := map[*graph.Node]bool{}
	for _, mask := range masks {
		feedsMask[mask.Node] = true
	}
	for _, n := range slices.Backward(nodes) {
		if !feedsMask[n] {
			continue
		}
		for i, input := range n.Inputs {
			feedsMask[input.Node] = true
			column := r[graph.Resolve(input)]
			if column == nil || n.Op.Name != "equal" && n.Op.Name != "not_equal" {
				continue
			}
			if value, isConstant := graph.Constant(n.Inputs[1-i]); isConstant && !column.Keeps(value) {
				return layer.Pos.Errorf("layer %q takes the value %g for padding, but %s", layer.Name, float32(value), whatMoves(column))
			}
		}
	}
	return nil
}

func whatMoves(c *data.Column) string {
	if c.Standardize == nil {
		return "data.scale changes that value in the input " + c.Name + " before the layer sees it; pad with 0, or leave the scale off"
	}
	return "data.standardize changes that value in the input " + c.Name + " before the layer sees it; " +
		"leave that off, and put batch_norm after the layer, which leaves the padding out of its statistics"
}
