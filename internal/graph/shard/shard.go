// Package shard divides an optimizer's state, and the work on it, among the ranks or the replicas of a job: its holders.
//
// It sees only the graph. groups.go finds the mirrored nodes that work on the same state, and plan.go gives each such group a Layout:
// either every holder has a range of the elements, or one has the whole group. rewrite.go then makes one holder's copy of any graph
// that uses the state. A sum over the replicas that only a group needs becomes a reduce-scatter, and whatever leaves a group, such as a
// new weight, is gathered. So a plan decides only what a step costs, and never what it computes.
//
// ranks.go and replicas.go have the two kinds of holder.
package shard

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Layout says which holder has which elements of a tensor.
type Layout struct {
	// Bounds gives holder h the elements from Bounds[h] up to Bounds[h+1], in row-major order.
	Bounds []int
	// Owner has the whole tensor, if Bounds is nil.
	Owner int
}

// IsSplit reports whether the layout goes by elements.
func (l Layout) IsSplit() bool { return l.Bounds != nil }

// Range returns a holder's elements of a tensor of that size.
func (l Layout) Range(holder, size int) (begin, end int) {
	switch {
	case l.IsSplit():
		return l.Bounds[holder], l.Bounds[holder+1]
	case holder < l.Owner:
		return 0, 0
	case holder > l.Owner:
		return size, size
	}
	return 0, size
}

func (l Layout) equal(other Layout) bool {
	return l.Owner == other.Owner && slices.Equal(l.Bounds, other.Bounds)
}

// The collectives that only a rewritten graph has. A share has its elements in any shape.
var (
	// ReduceScatter gives each holder its share of each operand's sum over all replicas, added in the order of an all_reduce.
	// Between the replicas of one process, an operand is a vector of shares of equal length. A device with Shared storage never gets that.
	ReduceScatter = &graph.Op{Name: "reduce_scatter", Internal: true, Traits: graph.Traits{Collective: true}}
	// GatherShares joins the ranks' shares of each result. Only the device that spans the ranks gets it.
	GatherShares = &graph.Op{Name: "gather_shares", Internal: true, Traits: graph.Traits{Collective: true, Exact: true}}
)

const layoutsAttr = "layouts"

// LayoutsOf returns the layout of each operand of a ReduceScatter or GatherShares node.
func LayoutsOf(n *graph.Node) []Layout {
	layouts, _ := n.Attrs[layoutsAttr].([]Layout)
	return layouts
}

// AddCollective adds a ReduceScatter or GatherShares node with results of those types.
func AddCollective(b *graph.Builder, op *graph.Op, operands []*graph.Value, layouts []Layout, results []tensor.Type) []*graph.Value {
	n := &graph.Node{Op: op, Attrs: graph.Attrs{layoutsAttr: layouts}, Origin: b.Origin}
	for _, t := range results {
		n.Outputs = append(n.Outputs, &graph.Value{Type: t})
	}
	return b.Copy(n, operands)
}

func vector(dtype tensor.DType, length int) tensor.Type {
	return tensor.Type{DType: dtype, Shape: tensor.Shape{length}}
}
