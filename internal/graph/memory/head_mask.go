package memory

// Padding and a chat's prompts count for nothing: their loss is selected away, and their gradient is zero. A head's loop leaves such
// rows out, and gives zeros for them. It can if there is a mask, one bool for each row, under which each of the loop's
// results is zero anyway, or is never looked at. Zero times anything counts as zero here, so a NaN in a masked row stays there.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostMasks bounds the candidates that are tried.
const mostMasks = 8

// findMask returns a value that is false for rows that a phase's loop can skip, or nil. The loop follows the node with that ID.
func (h *head) findMask(phase, position int) *graph.Value {
	exits := h.exitsOf(phase)
	var candidates []*graph.Value
	for _, n := range h.graph.Nodes {
		if n.Op.Name != "select" {
			continue
		}
		mask := unshaped(n.Inputs[0])
		id := mask.Node.ID
		isReady := id < position && !h.members[id] && h.phases[id] <= phase
		if isReady && mask.DType == tensor.Bool && mask.Shape.Size() == int(h.rows) && !slices.Contains(candidates, mask) {
			candidates = append(candidates, mask)
		}
	}
	// A later mask is often an earlier one and more, so it skips more.
	slices.SortFunc(candidates, func(x, y *graph.Value) int { return y.Node.ID - x.Node.ID })
	for _, mask := range candidates[:min(len(candidates), mostMasks)] {
		zero := h.zeroWhereMasked(mask)
		read := h.readWhereMasked(zero)
		matters := func(v *graph.Value) bool { return !zero[v] && (read[v] || h.isTotal(v)) }
		if !slices.ContainsFunc(exits, matters) {
			return mask
		}
	}
	return nil
}

// zeroWhereMasked returns the values whose masked rows are zero or false, and the totals to which those rows add nothing.
func (h *head) zeroWhereMasked(mask *graph.Value) map[*graph.Value]bool {
	zero := map[*graph.Value]bool{mask: true}
	for _, n := range h.graph.Nodes {
		f := h.forms[n.ID]
		if f == nil || n.Outputs[0] == mask {
			continue
		}
		operands := make([]bool, len(n.Inputs))
		for i, input := range n.Inputs {
			number, isConstant := graph.Constant(input)
			operands[i] = f.uses[i] == byRow && zero[input] && !h.isTotal(input) || isConstant && number == 0
		}
		zero[n.Outputs[0]] = givesZero(n, operands)
	}
	return zero
}

// givesZero reports whether a node's result is zero, given which of its operands are.
func givesZero(n *graph.Node, zero []bool) bool {
	switch n.Op.Name {
	case "select":
		return (zero[0] || zero[1]) && zero[2]
	case "mul", "and", "dot":
		return zero[0] || zero[1]
	case "add", "sub", "concat":
		return !slices.Contains(zero, false)
	case "div", "neg", "cast", "reshape", "broadcast_to", "sum", "slice", "gather_along", "scatter_along":
		return zero[0]
	}
	return false
}

// readWhereMasked returns the values whose masked rows can reach a result of the graph, other than through a member.
func (h *head) readWhereMasked(zero map[*graph.Value]bool) map[*graph.Value]bool {
	read := map[*graph.Value]bool{}
	for _, v := range h.graph.Results() {
		read[v] = true
	}
	for _, n := range slices.Backward(h.graph.Nodes) {
		f := h.forms[n.ID]
		for i, input := range n.Inputs {
			switch {
			case h.staysInLoop(n, i):
			case h.members[n.ID], !f.keepsRows(), f.uses[i] != byRow, n.Op.Indices != nil: // an index is checked in every row
				read[input] = true
			case n.Op.Name == "select" && i == 1 && f.uses[0] == byRow && zero[n.Inputs[0]]:
			case read[n.Outputs[0]]:
				read[input] = true
			}
		}
	}
	return read
}

func (h *head) isTotal(v *graph.Value) bool {
	f := h.forms[v.Node.ID]
	return f != nil && f.isTotal
}
