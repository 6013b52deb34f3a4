// Package fuse divides a simplified graph into the groups of nodes that each run as one kernel.
//
// It walks the graph once. An element-wise node waits until a root needs it: a reduction, or a value
// that something other than a loop of its own size reads. The root and the nodes waiting under it
// then join a loop that touches the same data, or start one. Afterwards each loop decides, for the
// values of other loops, whether to load them or to compute them again. Before that, the loops that
// follow each other over the same rows are joined into chains.
package fuse

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/internal/graph"
)

// Kind says how a group's nodes work together.
type Kind uint8

const (
	// Single is one node, with its own inputs and outputs.
	Single Kind = iota
	// Loop is element-wise nodes and reductions over one space.
	Loop
	// Shards is products with the same second operand. The inputs are the first operands,
	// the second one, then the bias or the residuals. Each product has an output.
	Shards
	// Summed is products that are added up. The inputs are the first operands, then the second ones.
	Summed
	// Pipeline is loops, pools and convolutions that take one batch a band of images at a time.
	Pipeline
	// Chain is loops over the same rows, such as the passes of a softmax.
	Chain
	// Twins is the same loop, chain, pool or pipeline for several replicas.
	// It has the inputs and outputs of each in turn, and the nodes of the first.
	Twins
)

// Group is the work of one kernel.
type Group struct {
	Kind            Kind
	Nodes           []*graph.Node
	Inputs, Outputs []*graph.Value
	// Loop is the loop that a group of that kind runs.
	Loop loop.Spec
	// Chain is the loops that a group of that kind runs.
	Chain loop.ChainSpec
	// Bias, if set, is added to each row of the shards.
	Bias *graph.Value
	// Residuals, if set, has a value to add to each shard.
	Residuals []*graph.Value
	// Members holds the twins, the stages of a pipeline, or the loops of a chain.
	Members []*Group
	// Band is the number of images that a pipeline takes at a time.
	Band int
	// Rank is where the group stood in the graph.
	Rank int
	// After, if set, must run first although no value comes from it. It keeps errors and host calls in order.
	After *Group

	// level is above that of every group that this one depends on, which rules out cycles.
	level int
	// needs lists the groups that this one depends on.
	needs []*Group
	// chain is the Chain that a loop is part of.
	chain *Group
	// repeats are those that a loop writes, or that products read.
	repeats []*repeat
	// consumed is set once another group depends on this one.
	consumed bool
	roots    int
}

// facts is what is known of a node.
type facts struct {
	home       *Group
	readers    int
	lastReader int // an ID, or past all of them if the value leaves the graph
	loops      int // about how many other loops need its result
	root       bool
	stored     bool // its result must reach memory
	exported   bool // more than the loops of its own chain read it there
	update     bool // its result is a variable's new value
	// early is set for a small value that follows from the batch and from scalars alone, such as the weight of each row's loss.
	early bool
	// compared is set where the last bit matters, so that all readers must see the same computation.
	compared       bool
	waiting        int           // bounds the number of nodes that wait under it
	terms          []*graph.Node // the products that it is the sum of
	bias, residual *graph.Value  // what it adds to them
	absorbed       bool          // it is part of a later sum of products
	mark           int
}

type fuser struct {
	facts       []facts // by node ID
	groups      []*Group
	lastLoop    map[*graph.Value]*Group // the latest to read each value
	lastProduct map[productKey]*Group
	lastChecked *Group
	epoch       int // a node whose mark equals it has been visited
}

// Groups returns groups that together compute g, each before those that it depends on. Sources and views are in none.
func Groups(g *graph.Graph) []*Group {
	f := &fuser{facts: make([]facts, len(g.Nodes)), lastLoop: map[*graph.Value]*Group{}, lastProduct: map[productKey]*Group{}}
	f.survey(g)
	for _, n := range g.Nodes {
		switch own := &f.facts[n.ID]; {
		case n.Op.Source, isView(n), own.absorbed:
		case len(own.terms) > 0:
			f.placeProduct(n)
		case hasLoopParts(n):
			f.placeConcat(n)
		case !fitsLoop(n):
			f.placeSingle(n)
		case own.root || f.overgrown(n):
			f.placeRoot(n)
		}
	}
	hasRepeats := f.addRepeats(g)
	if order := f.joinChains(); hasRepeats || slices.ContainsFunc(order, func(group *Group) bool { return group.Kind == Chain }) {
		f.groups = order
		assignLevels(order)
	}
	// A loop's stores are known once every loop that depends on it has been written.
	slices.SortStableFunc(f.groups, func(a, b *Group) int { return b.level - a.level })
	for _, group := range f.groups {
		switch group.Kind {
		case Loop:
			f.writeLoop(group)
		case Chain:
			f.writeChain(group)
		case Shards, Summed:
			group.listOperands()
			group.readRepeats()
		}
	}
	return slices.DeleteFunc(f.groups, func(group *Group) bool {
		return ((group.Kind == Loop || group.Kind == Chain) && len(group.Outputs) == 0) || f.isUnusedCopy(group)
	})
}

// survey finds the roots, and the values that must be stored whatever the loops decide.
func (f *fuser) survey(g *graph.Graph) {
	escape := func(v *graph.Value) *facts {
		f.facts[v.Node.ID].readBy(len(g.Nodes))
		return f.store(v)
	}
	for _, v := range g.Outputs {
		escape(v)
	}
	for _, update := range g.Updates {
		escape(update.Value).update = true
	}
	for _, n := range g.Nodes {
		for _, v := range n.Inputs {
			f.facts[v.Node.ID].readBy(n.ID)
		}
	}
	for _, n := range g.Nodes {
		f.findTerms(n)
		f.findEarly(n)
		if hasLoopParts(n) {
			for _, v := range n.Inputs {
				f.facts[v.Node.ID].root = true
			}
			continue
		}
		if !fitsLoop(n) {
			for _, v := range n.Inputs {
				f.store(v)
			}
			continue
		}
		f.facts[n.ID].root = f.facts[n.ID].root || n.Op.Reduction || isSlow(n)
		for _, v := range n.Inputs {
			source := &f.facts[v.Node.ID]
			source.root = source.root || v.Shape.Size() != spaceOf(n).Size()
			source.compared = source.compared || comparesExactly(n)
		}
	}
}

func (f *facts) readBy(id int) { f.readers, f.lastReader = f.readers+1, max(f.lastReader, id) }

func (f *fuser) store(v *graph.Value) *facts {
	base, _ := Base(v)
	source := &f.facts[base.Node.ID]
	source.root, source.stored, source.exported = true, true, true
	return source
}

// homeOf returns the group that computes the memory behind v, or nil for a source.
func (f *fuser) homeOf(v *graph.Value) *Group {
	base, _ := Base(v)
	return f.facts[base.Node.ID].home
}

func (f *fuser) newGroup(kind Kind, rank int) *Group {
	group := &Group{Kind: kind, Rank: rank}
	f.groups = append(f.groups, group)
	return group
}

// canRead reports whether group can come to depend on the other groups behind values, without a cycle.
func (f *fuser) canRead(group *Group, values []*graph.Value) bool {
	return !group.consumed || !slices.ContainsFunc(values, func(v *graph.Value) bool {
		home := f.homeOf(v)
		return home != nil && home != group && home.level >= group.level
	})
}

func (f *fuser) read(group *Group, values []*graph.Value) {
	for _, v := range values {
		group.follow(f.homeOf(v))
	}
}

func (g *Group) follow(earlier *Group) {
	if earlier != nil && earlier != g {
		g.level, earlier.consumed = max(g.level, earlier.level+1), true
		g.needs = append(g.needs, earlier)
	}
}

func (f *fuser) placeSingle(n *graph.Node) {
	group := f.newGroup(Single, n.ID)
	group.Nodes, group.Inputs, group.Outputs = []*graph.Node{n}, n.Inputs, n.Outputs
	f.facts[n.ID].home = group
	f.read(group, n.Inputs)
	if n.Holds(canFail) {
		group.After = f.lastChecked
		group.follow(group.After)
	}
	if n.Holds(failsFirst) {
		f.lastChecked = group
	}
}
