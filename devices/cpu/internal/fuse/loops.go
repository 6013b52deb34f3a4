package fuse

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// These limits keep a loop's values near the number of registers, and the work for each node bounded.
const (
	maxWaiting   = 48
	maxLoopNodes = 96
	maxLoopRoots = 8
)

// maxEarlyElements is the size of a value that costs next to nothing to compute in a loop of its own.
const maxEarlyElements = 1 << 15

// findEarly keeps the early values that several nodes share out of later loops. Were the count of a batch's labels
// computed in the loop of the loss, the gradient of the logits would have to wait for all of the loss.
func (f *fuser) findEarly(n *graph.Node) {
	isLate := func(v *graph.Value) bool { return !f.facts[v.Node.ID].early }
	early := canBeEarly(n) && !slices.ContainsFunc(n.Inputs, isLate)
	f.facts[n.ID].early = early
	for _, v := range n.Inputs {
		if source := &f.facts[v.Node.ID]; !early && source.early && source.readers > 1 {
			source.root = true
		}
	}
}

// canBeEarly leaves out a body's parameters and random masks, which are best computed where they are used.
func canBeEarly(n *graph.Node) bool {
	if len(n.Outputs) != 1 || n.Op.Contraction || n.Op.Name == "parameter" || n.Op.Name == "noise" {
		return false
	}
	size := n.Outputs[0].Shape.Size()
	return size == 1 || size <= maxEarlyElements && n.Op.Name != "variable"
}

// waits reports whether n is an element-wise node that no loop has taken yet.
func (f *fuser) waits(n *graph.Node) bool { return f.facts[n.ID].home == nil && fitsLoop(n) }

// inRegisters reports whether v's own loop could hand it to other nodes over space without storing it.
func (f *fuser) inRegisters(v *graph.Value, space tensor.Shape) bool {
	home := f.facts[v.Node.ID].home
	return home != nil && home.Kind == Loop && fitsLoop(v.Node) && !v.Node.Op.Reduction && v.Shape.Size() == space.Size()
}

// cone returns root after the nodes that wait under it, and the other values that they read.
func (f *fuser) cone(root *graph.Node) (nodes []*graph.Node, boundary []*graph.Value) {
	f.epoch++
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		f.facts[n.ID].mark = f.epoch
		for _, v := range n.Inputs {
			switch {
			case f.facts[v.Node.ID].mark == f.epoch, isConstant(v):
			case f.waits(v.Node):
				visit(v.Node)
			case !slices.Contains(boundary, v):
				boundary = append(boundary, v)
			}
		}
		nodes = append(nodes, n)
	}
	visit(root)
	return nodes, boundary
}

// overgrown reports whether so much waits under n that it should be a root.
func (f *fuser) overgrown(n *graph.Node) bool {
	own := &f.facts[n.ID]
	own.waiting = 1
	for _, v := range n.Inputs {
		if f.waits(v.Node) {
			own.waiting += f.facts[v.Node.ID].waiting
		}
	}
	if own.waiting > maxWaiting { // the sum counts shared nodes twice
		nodes, _ := f.cone(n)
		own.waiting = len(nodes)
	}
	return own.waiting > maxWaiting
}

func (f *fuser) placeRoot(root *graph.Node) {
	nodes, boundary := f.cone(root)
	space := spaceOf(root)
	group := f.bestLoop(root, len(nodes), boundary)
	if group == nil {
		group = f.newGroup(Loop, root.ID)
		group.Loop.Shape = space
	}
	if group.roots++; isSlow(root) {
		group.roots = maxLoopRoots
	}
	group.Nodes = append(group.Nodes, nodes...)
	for _, n := range nodes {
		f.facts[n.ID].home = group
	}
	f.read(group, boundary)
	for _, v := range boundary {
		if v.Shape.Size() == space.Size() {
			if f.lastLoop[dataOf(v)] != group && f.homeOf(v) != group {
				f.facts[v.Node.ID].loops++
			}
			f.lastLoop[dataOf(v)] = group
		}
	}
}

// bestLoop returns the loop that root can join and that has the most of its boundary at hand, or nil.
func (f *fuser) bestLoop(root *graph.Node, nodes int, boundary []*graph.Value) *Group {
	space := spaceOf(root)
	var candidates []*Group
	for _, v := range boundary {
		if f.inRegisters(v, space) {
			candidates = append(candidates, f.homeOf(v))
		}
		if reader := f.lastLoop[dataOf(v)]; reader != nil && v.Shape.Size() == space.Size() {
			candidates = append(candidates, reader)
		}
	}
	var best *Group
	shared, most := map[*Group]int{}, 0
	for _, group := range candidates {
		if shared[group]++; shared[group] >= most && f.canJoin(group, root, nodes, boundary) {
			best, most = group, shared[group]
		}
	}
	return best
}

func (f *fuser) canJoin(group *Group, root *graph.Node, nodes int, boundary []*graph.Value) bool {
	space := spaceOf(root)
	if !group.Loop.Shape.Equal(space) || isSlow(root) || group.roots >= maxLoopRoots || len(group.Nodes)+nodes > maxLoopNodes {
		return false
	}
	if f.facts[root.ID].early != f.facts[group.Rank].early {
		return false
	}
	// An update runs after the readers of the old value, and those may be waiting for this loop.
	if f.facts[root.ID].update && group.consumed {
		return false
	}
	return f.canRead(group, boundary) &&
		!slices.ContainsFunc(boundary, func(v *graph.Value) bool { return f.homeOf(v) == group && !f.inRegisters(v, space) })
}
