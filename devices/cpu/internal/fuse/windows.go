package fuse

// A slice along an inner axis, such as one gate of a recurrent cell, is a window on its input. Slices and concatenations are
// placed as kernels of their own, which copy. But a loop reads through the window instead, and the copy goes if nothing
// else needs it. Likewise a loop that computes all the parts of a concatenation writes them straight into it.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/internal/graph"
)

const (
	// minWindowWidth is the narrowest window that fills a vector. Narrower rows are faster once they are adjacent.
	minWindowWidth = 8
	// maxHeldShare bounds how much larger than a window the memory is that it keeps alive until the backward pass.
	maxHeldShare = 8
)

// isWindow reports whether v is a slice that loops can read where it lies.
func isWindow(v *graph.Value) bool {
	n := v.Node
	return n.Op.Name == "slice" && !isView(n) && v.Shape[n.Attrs.Int("axis"):].Size() >= minWindowWidth
}

// dataOf returns the value whose memory a loop reads for v.
func dataOf(v *graph.Value) *graph.Value {
	if isWindow(v) {
		return v.Node.Inputs[0]
	}
	return v
}

// readsInPlace reports whether this loop reads v through a window.
func (b *body) readsInPlace(v *graph.Value) bool {
	if !isWindow(v) {
		return false
	}
	if chain, space := b.group.chain, b.group.Loop.Shape; chain != nil {
		isWholeRow := v.Shape[v.Node.Attrs.Int("axis"):].Size()*chain.Chain.Rows == space.Size()
		if !isWholeRow || v.Shape.Size() != space.Size() {
			return false
		}
	}
	waitsForBackward := b.group.isBackward() && !v.Node.Origin.Backward
	return !waitsForBackward || dataOf(v).Bytes() <= maxHeldShare*v.Bytes()
}

// addWindow makes the next input of the loop a window for v.
func (g *Group) addWindow(v *graph.Value) {
	whole, axis := dataOf(v), v.Node.Attrs.Int("axis")
	if g.Loop.Windows == nil {
		g.Loop.Windows = map[int]loop.Window{}
	}
	g.Loop.Windows[len(g.Inputs)] = loop.Window{
		Offset: v.Node.Attrs.Int("begin") * v.Shape[axis+1:].Size(), Width: v.Shape[axis:].Size(), Stride: whole.Shape[axis:].Size(),
	}
	g.Inputs = append(g.Inputs, whole)
	g.Loop.Inputs = append(g.Loop.Inputs, v.Type)
}

// isUnusedCopy reports whether a group copies a slice that all of its readers read in place.
func (f *fuser) isUnusedCopy(g *Group) bool {
	return g.Kind == Single && g.Nodes[0].Op.Name == "slice" && !f.facts[g.Nodes[0].ID].stored
}

// hasLoopParts reports whether n concatenates equal parts that one loop might compute.
func hasLoopParts(n *graph.Node) bool {
	if n.Op.Name != "concat" || len(n.Inputs) > maxLoopRoots {
		return false
	}
	part := n.Inputs[0].Shape
	differs := func(v *graph.Value) bool { return !fitsLoop(v.Node) || !v.Shape.Equal(part) }
	return part[n.Attrs.Int("axis"):].Size() >= minWindowWidth && !slices.ContainsFunc(n.Inputs, differs)
}

// placeConcat gives a concatenation to the loop of its parts, if they have the same one.
func (f *fuser) placeConcat(n *graph.Node) {
	part := n.Inputs[0]
	group := f.homeOf(part)
	isElsewhere := func(v *graph.Value) bool { return f.homeOf(v) != group || !f.inRegisters(v, part.Shape) }
	if slices.ContainsFunc(n.Inputs, isElsewhere) || !group.Loop.Shape.Equal(part.Shape) || f.facts[n.ID].update {
		for _, v := range n.Inputs {
			f.store(v)
		}
		f.placeSingle(n)
		return
	}
	group.Nodes = append(group.Nodes, n)
	f.facts[n.ID].home = group
}

// concatenate makes out the concatenation n.
func (b *body) concatenate(out *loop.Output, n *graph.Node) {
	out.Width = n.Inputs[0].Shape[n.Attrs.Int("axis"):].Size()
	for _, v := range n.Inputs {
		out.Parts = append(out.Parts, b.value(v))
	}
	b.nodes = append(b.nodes, n)
}
