package cpu

// Under mixed precision each step casts its float32 weights to 16 bits. A matrix product can round a weight as it packs it, which
// saves that pass and its memory. That pays unless the products pack the weight many times.

import (
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// packedRows is about how many rows a product multiplies with a weight that it has packed once.
	packedRows = 512
	// maxPackings is where rounding in each costs as much as a cast.
	maxPackings = 4
)

// absorbWeightCasts returns g without the casts of variables that only a few products read.
func absorbWeightCasts(g *graph.Graph) *graph.Graph {
	absorbed := absorbableCasts(g)
	if len(absorbed) == 0 {
		return g
	}
	b := merge.NewBuilder(len(g.Nodes))
	r := graph.Rewriter{Rule: func(n *graph.Node, in []*graph.Value) []*graph.Value {
		if n.Op.Name == "cast" && absorbed[n.Outputs[0]] {
			return in
		}
		return b.Copy(n, in)
	}}
	r.Rewrite(g.Nodes...)
	return b.Finish(r.Values(g.Outputs), r.Updates(g.Updates))
}

func absorbableCasts(g *graph.Graph) map[*graph.Value]bool {
	casts, packings := map[*graph.Value]bool{}, map[*graph.Value]int{}
	for _, n := range g.Nodes {
		for i, v := range n.Inputs {
			if !casts[v] {
				continue
			}
			// The first operand gives a product its dtype.
			isWeight := n.Op.Name == "dot" && i == 1 && n.Inputs[0].DType == v.DType
			if isWeight {
				packings[v] += (graph.ProductOf(n).M + packedRows - 1) / packedRows
			}
			if !isWeight || packings[v] > maxPackings {
				delete(casts, v)
			}
		}
		if n.Op.Name == "cast" && n.Outputs[0].DType.IsHalf() {
			if x := n.Inputs[0]; x.Node.Op.Name == "variable" && x.DType == tensor.Float32 {
				casts[n.Outputs[0]] = true
			}
		}
	}
	for _, v := range g.Outputs {
		delete(casts, v)
	}
	for _, update := range g.Updates {
		delete(casts, update.Value)
	}
	return casts
}
