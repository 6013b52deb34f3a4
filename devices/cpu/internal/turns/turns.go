// Package turns rewrites graphs so that recurrences run fast, whether they are scans or are written out turn by turn.
//
// JoinSums, in sums.go, takes the gradients of sequences and weights out of the turns. FindChains, in chains.go, makes a body of turns
// that are written out. For a body of either kind, RepeatedWeights tells what to pack once, and SplitRows, in rows.go, gives each
// thread some rows to take through all turns by itself.
package turns

import "github.com/trainhost/trainhost/internal/graph"

const (
	// minRepeats is the fewest products that repay packing their weight apart.
	minRepeats = 4
	// MaxRows is the most rows of a turn's product. A taller one packs its weight in a small share of its time.
	MaxRows = 256
	// minRows is the height of the least register tile. Fewer rows are swept over the weight where it lies.
	minRows = 4
	// A weight of fewer than minWeightElements is a panel as it lies.
	minWeightElements = 1 << 8
	// maxWeightElements bounds the memory of a packed copy. It admits an LSTM of 4,096 units.
	maxWeightElements = 1 << 26
)

// Weight is the second operand of some products, and the way in which they read it.
type Weight struct {
	Value      *graph.Value
	Transposed bool
}

// WeightOf returns the weight of a node that multiplies a few rows by one.
func WeightOf(n *graph.Node) (w Weight, ok bool) {
	if n.Op.Name != "dot" || len(n.Outputs[0].Shape) != 2 || n.Inputs[0].DType != n.Outputs[0].DType {
		return w, false
	}
	p := graph.ProductOf(n)
	ok = !p.TransposeA && p.M <= MaxRows && p.K*p.N <= maxWeightElements
	return Weight{n.Inputs[1], p.TransposeB}, ok
}

// RepeatedWeights returns the invariants of a node's simplified body that are worth packing once. Those of a loop's products that
// need no carry are not: they were left in the loop because they are large, and the loop is there to save memory.
func RepeatedWeights(n *graph.Node, body *graph.Graph) map[Weight]bool {
	if n.Op.Name == "if" {
		return nil
	}
	carries := n.Attrs.Int("carries")
	invariant := setOf(body.Parameters[carries+n.Attrs.Int("sequences"):])
	needsCarry := setOf(body.Parameters[:carries])
	products := map[Weight]int{}
	for _, inner := range body.Nodes {
		repeats := 1
		if needsCarry.spread(inner) {
			repeats = min(n.Turns(), minRepeats)
		}
		if w, ok := WeightOf(inner); ok && invariant[w.Value] && inner.Outputs[0].Shape[0] >= minRows {
			products[w] += repeats
		}
	}
	repeated := map[Weight]bool{}
	for w, count := range products {
		if count >= minRepeats && w.Value.Shape.Size() >= minWeightElements {
			repeated[w] = true
		}
	}
	return repeated
}

type valueSet map[*graph.Value]bool

func setOf(values []*graph.Value) valueSet {
	s := valueSet{}
	s.add(values)
	return s
}

func (s valueSet) add(values []*graph.Value) {
	for _, v := range values {
		s[v] = true
	}
}

func (s valueSet) hasAny(values []*graph.Value) bool {
	for _, v := range values {
		if s[v] {
			return true
		}
	}
	return false
}

// spread adds the results of a node that reads a value of the set, and reports whether it does.
func (s valueSet) spread(n *graph.Node) bool {
	reads := s.hasAny(n.Inputs)
	if reads {
		s.add(n.Outputs)
	}
	return reads
}
