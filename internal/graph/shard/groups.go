package shard

// A value is whole if every holder needs all of it: it is a scalar, or it feeds per-replica work, a collective, an output or a variable
// that is not sharded. A node that makes a whole value runs on every holder, and so needs whole operands, unless it depends on the
// state. Then its result is gathered. The remaining values tie the nodes into groups. A group with no state runs on every holder too.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// group is mirrored nodes that pass tensors to each other, with the state that they read and write.
type group struct {
	nodes []*graph.Node
	// values holds the results of the nodes, and the sums over the replicas that only the nodes use.
	values []*graph.Value
	state  []*graph.Variable
}

// analysis is the groups of one graph, for one set of sharded variables.
type analysis struct {
	graph   *graph.Graph
	isState func(*graph.Variable) bool
	whole   map[*graph.Value]bool
	// fromState holds the nodes that the state reaches with no whole value in between.
	fromState map[*graph.Node]bool
	// groups has only those with state, in the order of the graph.
	groups []*group
}

// analyze finds a graph's groups. Of those with state that mustSplit, it keeps only the nodes that can be split.
// The others run on every holder.
func analyze(g *graph.Graph, isState func(*graph.Variable) bool, mustSplit map[*graph.Variable]bool) *analysis {
	a := analyzeWith(g, isState, nil)
	var whole []*graph.Value
	for _, group := range a.groups {
		if slices.ContainsFunc(group.state, func(v *graph.Variable) bool { return mustSplit[v] }) {
			whole = append(whole, group.obstacles()...)
		}
	}
	if whole == nil {
		return a
	}
	return analyzeWith(g, isState, whole)
}

// analyzeWith takes values that are to be whole whatever uses them.
func analyzeWith(g *graph.Graph, isState func(*graph.Variable) bool, whole []*graph.Value) *analysis {
	a := &analysis{graph: g, isState: isState, whole: map[*graph.Value]bool{}, fromState: map[*graph.Node]bool{}}
	a.markWhole(whole...)
	a.markUses()
	a.markWeightsOfLaterPasses()
	for _, n := range g.Nodes {
		isFed := slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return a.fromState[v.Node] && !a.whole[v] })
		a.fromState[n] = a.stateOf(n) != nil || (isFed && !isPinned(n))
	}
	for _, n := range slices.Backward(g.Nodes) {
		isWanted := slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return a.whole[v] && !isScalar(v) })
		if isWanted && !a.fromState[n] && !n.Op.Collective && !readsRows(n) {
			a.markWhole(n.Inputs...)
			a.markWhole(n.Outputs...)
		}
	}
	a.formGroups()
	return a
}

func isScalar(v *graph.Value) bool { return v.Shape.Size() <= 1 }

// isPinned holds for the nodes that every holder runs as they are.
func isPinned(n *graph.Node) bool {
	isPerReplica := func(v *graph.Value) bool { return v.PerReplica }
	return n.Op.Collective || n.HasEffect() || slices.ContainsFunc(n.Inputs, isPerReplica) || slices.ContainsFunc(n.Outputs, isPerReplica)
}

// readsRows and writesRows hold for the ops of a sparse update. Only their first operand, the table, is ever sharded.
func readsRows(n *graph.Node) bool  { return n.Op.Name == "gather" && n.Attrs.Int("axis") == 0 }
func writesRows(n *graph.Node) bool { return n.Op.Name == "scatter" }

// stateOf returns the sharded variable that a node reads, or nil.
func (a *analysis) stateOf(n *graph.Node) *graph.Variable {
	if v := n.Attrs.Variable(); v != nil && a.isState(v) {
		return v
	}
	return nil
}

func (a *analysis) markWhole(values ...*graph.Value) {
	for _, v := range values {
		a.whole[v] = true
	}
}

// markUses marks the values that are whole for what they are, or for what uses them directly.
func (a *analysis) markUses() {
	for _, n := range a.graph.Nodes {
		switch {
		case isPinned(n):
			a.markWhole(n.Inputs...)
		case readsRows(n), writesRows(n):
			a.markWhole(n.Inputs[1:]...)
		}
		isGiven := (n.Op.Source && a.stateOf(n) == nil) || (isPinned(n) && n.Op.Name != "all_reduce")
		for _, v := range n.Outputs {
			if isGiven || isScalar(v) || readsRows(n) {
				a.markWhole(v)
			}
		}
	}
	a.markWhole(a.graph.Outputs...)
	for _, update := range a.graph.Updates {
		if !a.isState(update.Variable) {
			a.markWhole(update.Value)
		}
	}
}

// markWeightsOfLaterPasses has a new weight gathered before whatever a later pass of the model makes of it, such as a cast.
func (a *analysis) markWeightsOfLaterPasses() {
	isWeight, isStored := a.newWeights(), a.newState()
	feedsPass := map[*graph.Node]bool{}
	for _, n := range slices.Backward(a.graph.Nodes) {
		if !feedsPass[n] && !isPinned(n) {
			continue
		}
		for _, v := range n.Inputs {
			if isWeight[v] {
				a.markWhole(v)
			} else if !isScalar(v) && !isStored[v] {
				feedsPass[v.Node] = true
			}
		}
	}
}

// member is what a group is made of: a *graph.Node, a *graph.Variable, or a *graph.Value that a collective gives.
type member any

func producerOf(v *graph.Value) member {
	if v.Node.Op.Collective {
		return v
	}
	return v.Node
}

// disjointSets maps a member to another of its set. The one that stands for a set has no entry.
type disjointSets map[member]member

func (s disjointSets) find(m member) member {
	root := m
	for s[root] != nil {
		root = s[root]
	}
	for m != root {
		next := s[m]
		s[m] = root
		m = next
	}
	return root
}

func (s disjointSets) join(a, b member) {
	a, b = s.find(a), s.find(b)
	if a != b {
		s[a] = b
	}
}

func (a *analysis) formGroups() {
	sets := disjointSets{}
	var state []*graph.Variable
	for _, n := range a.graph.Nodes {
		for _, v := range n.Inputs {
			if !a.whole[v] {
				sets.join(n, producerOf(v))
			}
		}
		if v := a.stateOf(n); v != nil {
			sets.join(n, v)
			state = append(state, v)
		}
	}
	for _, update := range a.graph.Updates {
		if !a.isState(update.Variable) {
			continue
		}
		state = append(state, update.Variable)
		if !a.whole[update.Value] {
			sets.join(update.Variable, producerOf(update.Value))
		}
	}

	groups := map[member]*group{}
	for _, v := range state {
		root := sets.find(v)
		if groups[root] == nil {
			groups[root] = &group{}
			a.groups = append(a.groups, groups[root])
		}
		if g := groups[root]; !slices.Contains(g.state, v) {
			g.state = append(g.state, v)
		}
	}
	for _, n := range a.graph.Nodes {
		if g := groups[sets.find(n)]; g != nil {
			g.nodes = append(g.nodes, n)
		}
		for _, v := range n.Outputs {
			if g := groups[sets.find(producerOf(v))]; g != nil {
				g.values = append(g.values, v)
			}
		}
	}
}

// splitting is how a group can be cut into ranges of elements.
type splitting struct {
	// size counts the elements of each of its tensors, and a cut must lie at a multiple of row.
	size, row int
	// isCostly says that a cut changes the order of a sum, or has rows summed over the holders.
	isCostly bool
}

// splitting reports false unless each element, or each row, of the group's tensors can be computed apart from the others.
func (g *group) splitting() (s splitting, ok bool) {
	s = splitting{size: g.state[0].Shape.Size(), row: 1}
	for _, v := range g.state {
		if v.Shape.Size() != s.size {
			return s, false
		}
	}
	if slices.ContainsFunc(g.values, func(v *graph.Value) bool { return v.Node.Op.Collective && v.Shape.Size() != s.size }) {
		return s, false
	}
	for _, n := range g.nodes {
		space := spaceOf(n)
		if space == nil || space.Shape.Size() != s.size {
			return s, false
		}
		if readsRows(n) || writesRows(n) {
			row := space.Shape[1:].Size()
			if s.row != 1 && s.row != row {
				return s, false
			}
			s.row = row
		}
		s.isCostly = s.isCostly || readsRows(n) || (n.Op.Reduction && !n.Op.Exact && !isCheck(n))
	}
	return s, true
}

// spaceOf returns the tensor by whose elements a node's work can be split, or nil if it cannot be.
func spaceOf(n *graph.Node) *graph.Value {
	switch {
	case keepsPositions(n), writesRows(n):
		return n.Outputs[0]
	case readsRows(n), n.Op.Reduction && isScalar(n.Outputs[0]):
		if n.Inputs[0].DType == tensor.Float32 { // the holders' results are combined, which must not round them again
			return n.Inputs[0]
		}
	}
	return nil
}

// obstacles returns the values that keep a group from being split: those of nodes that cannot be, and operands that are broadcast.
func (g *group) obstacles() (values []*graph.Value) {
	for _, n := range g.nodes {
		space := spaceOf(n)
		if space == nil {
			values = append(values, slices.Concat(n.Inputs, n.Outputs)...)
			continue
		}
		for _, v := range n.Inputs {
			if v.Shape.Size() != space.Shape.Size() {
				values = append(values, v)
			}
		}
	}
	return values
}

// needsStateWhole reports whether any of a group's obstacles follows from its state, and so would have to be gathered.
func (a *analysis) needsStateWhole(g *group) bool {
	return slices.ContainsFunc(g.obstacles(), func(v *graph.Value) bool { return a.fromState[v.Node] && !isScalar(v) })
}

// gatheredBytes returns the size of the tensors that leave a group.
func (a *analysis) gatheredBytes(g *group) (bytes float64) {
	for _, v := range g.values {
		if a.whole[v] {
			bytes += float64(v.Bytes())
		}
	}
	return bytes
}

// keepsPositions holds for the nodes whose every element follows from those at the same position, once the operands are broadcast.
func keepsPositions(n *graph.Node) bool {
	return n.Op.Elementwise || n.Op.KeepsElements || n.Op.Name == "broadcast_to" || n.Op.Name == "variable"
}

// isCheck holds for a sum of x * 0, which is 0 or NaN in any order.
func isCheck(sum *graph.Node) bool {
	product := sum.Inputs[0].Node
	return product.Op.Name == "mul" && slices.ContainsFunc(product.Inputs, func(v *graph.Value) bool {
		factor, isConstant := graph.Constant(v)
		return isConstant && factor == 0
	})
}

// stateReadOutside returns the state that would have to be gathered in each step, because per-replica work reads it or what follows
// from it. A new weight is gathered anyway, so it does not count that a later pass of the model reads one.
func (a *analysis) stateReadOutside() (state []*graph.Variable) {
	isWeight := a.newWeights()
	isRead := map[*graph.Node]bool{}
	for _, n := range slices.Backward(a.graph.Nodes) {
		if v := a.stateOf(n); v != nil && isRead[n] {
			state = append(state, v)
		}
		pinned := isPinned(n)
		for _, v := range n.Inputs {
			leaves := pinned && a.fromState[v.Node] && !isScalar(v) && !isWeight[v]
			if leaves || (isRead[n] && !a.whole[v]) {
				isRead[v.Node] = true
			}
		}
	}
	return state
}

// newWeights returns the tensors on the way to the update of a variable that is not sharded, without those that are state themselves.
func (a *analysis) newWeights() map[*graph.Value]bool {
	onTheWay := map[*graph.Value]bool{}
	for _, update := range a.graph.Updates {
		if !a.isState(update.Variable) {
			onTheWay[update.Value] = true
		}
	}
	for _, n := range slices.Backward(a.graph.Nodes) {
		if isPinned(n) || !slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return onTheWay[v] && !isScalar(v) }) {
			continue
		}
		if a.stateOf(n) != nil {
			delete(onTheWay, n.Outputs[0])
		}
		for _, v := range n.Inputs {
			onTheWay[v] = true
		}
	}
	for v := range a.newState() {
		delete(onTheWay, v)
	}
	return onTheWay
}

// newState returns the values that the graph leaves in the sharded variables.
func (a *analysis) newState() map[*graph.Value]bool {
	values := map[*graph.Value]bool{}
	for _, update := range a.graph.Updates {
		if a.isState(update.Variable) {
			values[update.Value] = true
		}
	}
	return values
}
