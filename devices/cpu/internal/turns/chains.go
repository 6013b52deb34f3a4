package turns

// A recurrence that is written out is a chain: products with one weight, each of which needs an earlier one. What lies between
// them becomes the body of one node, which runs once. So the turns need not be alike, and a body gets all that a scan's does.
//
// The core of the body is the nodes that both need a product of the chain and lead to one, so no path leaves it and comes back.
// Cheap nodes around that join too, so that they fuse with it. Chains whose spans of nodes overlap, such as those of two
// weights of one cell, share a body. The other spans follow each other, which rules out cycles between the bodies.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
)

// chainOp runs its body once. All of its inputs are invariants, and its results are the body's outputs.
var chainOp = &graph.Op{Name: "chain", Internal: true}

// IsChain reports whether FindChains made a node.
func IsChain(n *graph.Node) bool { return n.Op == chainOp }

// chain is some products, in order, and the nodes that will be their body.
type chain struct {
	products []*graph.Node
	members  map[*graph.Node]bool
	// later holds the values of the span that need one of the products.
	later valueSet
}

func (c *chain) first() *graph.Node { return c.products[0] }

func (c *chain) last() *graph.Node { return c.products[len(c.products)-1] }

func (c *chain) span(g *graph.Graph) []*graph.Node { return g.Nodes[c.first().ID : c.last().ID+1] }

func byID(a, b *graph.Node) int { return a.ID - b.ID }

// FindChains returns a simplified graph with a node for each chain in it. It returns g itself if there is none.
func FindChains(g *graph.Graph) *graph.Graph {
	chains := joinOverlapping(chainsOf(g))
	if len(chains) == 0 {
		return g
	}
	f := &chainFinder{Graph: g, reads: make([]int, len(g.Nodes)), taken: map[*graph.Node]bool{}}
	for _, n := range g.Nodes {
		for _, v := range n.Inputs {
			f.reads[v.Node.ID]++
		}
	}
	for _, v := range g.Results() {
		f.reads[v.Node.ID]++
	}
	chains = slices.DeleteFunc(chains, func(c *chain) bool { return !f.chooseMembers(c) })
	return f.rewrite(chains)
}

// chainsOf returns a chain for each weight and pass that has one, in the order in which they start.
func chainsOf(g *graph.Graph) []*chain {
	type key struct {
		Weight
		backward bool
	}
	byKey := map[key]*chain{}
	var chains []*chain
	for _, n := range g.Nodes {
		w, ok := WeightOf(n)
		if !ok {
			continue
		}
		k := key{w, n.Origin.Backward}
		if byKey[k] == nil {
			byKey[k] = &chain{}
			chains = append(chains, byKey[k])
		}
		byKey[k].products = append(byKey[k].products, n)
	}
	return slices.DeleteFunc(chains, func(c *chain) bool { return len(c.products) < minRepeats || c.findLater(g) < minRepeats-1 })
}

// findLater sets later, and returns how many of the products need an earlier one.
func (c *chain) findLater(g *graph.Graph) (dependent int) {
	c.later = valueSet{}
	products := c.products
	for _, n := range c.span(g) {
		isLater := c.later.spread(n)
		if n == products[0] {
			products = products[1:]
			c.later.add(n.Outputs)
			if isLater {
				dependent++
			}
		}
	}
	return dependent
}

func joinOverlapping(chains []*chain) []*chain {
	var joined []*chain
	for _, c := range chains {
		if len(joined) == 0 || joined[len(joined)-1].last().ID < c.first().ID {
			joined = append(joined, c)
			continue
		}
		earlier := joined[len(joined)-1]
		earlier.products = append(earlier.products, c.products...)
		slices.SortFunc(earlier.products, byID)
	}
	return joined
}

type chainFinder struct {
	*graph.Graph
	// reads counts, by node ID, how often its results are read or leave the graph.
	reads []int
	// taken holds the members of all chains.
	taken map[*graph.Node]bool
}

// chooseMembers reports whether the chain can have a body.
func (f *chainFinder) chooseMembers(c *chain) bool {
	span := c.span(f.Graph)
	if slices.ContainsFunc(span, (*graph.Node).KeepsOrder) {
		return false
	}
	c.findLater(f.Graph)
	c.members = map[*graph.Node]bool{}
	needed, largest := valueSet{}, 0
	for _, n := range c.products {
		needed.add(n.Outputs)
	}
	for _, n := range slices.Backward(span) {
		if !needed.hasAny(n.Outputs) || !c.later.hasAny(n.Outputs) {
			continue
		}
		if n.Origin.Backward != c.first().Origin.Backward { // what is recomputed is planned by pass
			return false
		}
		c.members[n] = true
		needed.add(n.Inputs)
		largest = max(largest, n.Outputs[0].Shape.Size())
	}

	// Anything that has other rows than a turn, or is larger, is not part of one.
	rows := c.first().Outputs[0].Shape[0]
	canJoin := func(n *graph.Node) bool {
		isCheap := n.Op.Elementwise || slices.Contains([]string{"slice", "concat", "reshape", "broadcast_to"}, n.Op.Name)
		if !isCheap || c.members[n] || f.taken[n] {
			return false
		}
		shape := n.Outputs[0].Shape
		return len(shape) > 0 && shape[0] == rows && shape.Size() <= largest
	}
	c.addReaders(span, canJoin)
	f.addOperands(c, canJoin)
	for n := range c.members {
		f.taken[n] = true
	}
	return true
}

// addReaders takes in the nodes that read members and need nothing that must wait for the body. A reshape costs nothing outside.
func (c *chain) addReaders(span []*graph.Node, canJoin func(*graph.Node) bool) {
	mustWait := func(v *graph.Value) bool { return c.later[v] && !c.members[v.Node] }
	for _, n := range span {
		if c.later.hasAny(n.Inputs) && canJoin(n) && n.Op.Name != "reshape" && !slices.ContainsFunc(n.Inputs, mustWait) {
			c.members[n] = true
		}
	}
}

// addOperands takes in the nodes that only members read, but for the weights.
func (f *chainFinder) addOperands(c *chain, canJoin func(*graph.Node) bool) {
	readsInside := map[*graph.Node]int{}
	for pending := c.nodes(); len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		for i, v := range n.Inputs {
			if n.Op.Name == "dot" && i == 1 {
				continue
			}
			readsInside[v.Node]++
			if readsInside[v.Node] == f.reads[v.Node.ID] && canJoin(v.Node) {
				c.members[v.Node] = true
				pending = append(pending, v.Node)
			}
		}
	}
}

func (c *chain) nodes() []*graph.Node {
	nodes := make([]*graph.Node, 0, len(c.members))
	for n := range c.members {
		nodes = append(nodes, n)
	}
	slices.SortFunc(nodes, byID)
	return nodes
}

// rewrite puts each chain's node where its last product was. The nodes of its span that need it follow it.
func (f *chainFinder) rewrite(chains []*chain) *graph.Graph {
	b := merge.NewBuilder(len(f.Nodes))
	copies := &graph.Rewriter{Rule: b.Copy}
	var waiting []*graph.Node
	for _, n := range f.Nodes {
		switch {
		case len(chains) > 0 && n == chains[0].last():
			f.addChain(b, copies, chains[0])
			copies.Rewrite(waiting...)
			chains, waiting = chains[1:], nil
		case f.taken[n]:
		case len(chains) > 0 && chains[0].later.hasAny(n.Inputs):
			waiting = append(waiting, n)
		default:
			copies.Rewrite(n)
		}
	}
	return b.Finish(copies.Values(f.Outputs), copies.Updates(f.Updates))
}

func (f *chainFinder) addChain(outer *merge.Builder, copies *graph.Rewriter, c *chain) {
	var b graph.Builder
	var inputs, parameters, results []*graph.Value
	inner := graph.Rewriter{Rule: b.Copy, Import: func(v *graph.Value) *graph.Value {
		if v.Node.Op.Name == "literal" && v.Shape.Size() == 1 { // loops take it as a constant
			return b.Copy(v.Node, nil)[0]
		}
		parameter := b.Parameter(len(inputs), v.Type, v.PerReplica)
		inputs = append(inputs, copies.Value(v))
		parameters = append(parameters, parameter)
		return parameter
	}}
	nodes := c.nodes()
	inner.Rewrite(nodes...)

	readsInside := map[*graph.Node]int{}
	for _, n := range nodes {
		for _, v := range n.Inputs {
			readsInside[v.Node]++
		}
	}
	for _, n := range nodes {
		if readsInside[n] < f.reads[n.ID] {
			results = append(results, n.Outputs...)
		}
	}
	body := &graph.Graph{Nodes: b.Nodes(), Parameters: parameters, Outputs: inner.Values(results)}
	node := &graph.Node{Op: chainOp, Outputs: results, Attrs: graph.Attrs{"body": body}, Origin: c.first().Origin}
	for i, result := range outer.Copy(node, inputs) {
		copies.Replace(results[i], result)
	}
}
