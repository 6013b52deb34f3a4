package memory

// A head is found from a product with a very wide result. Its members are all nodes that make or read wide values with the same
// rows: the bias, the loss, the argmax and their gradients. Each must treat the rows on their own, or add them up as a weight's
// gradient does. The narrow nodes on a path from one member to another join them if they keep the rows too.
//
// Most often all members then fit in one loop, and no product is computed twice. But the gradient may need a figure of the whole
// batch that comes from the logits, as when a method reduces the loss over the replicas first. What follows such a figure belongs to
// a later phase. Each phase has a loop, which computes again the wide values that it needs.

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// Blocks says which products are heads, and how they are divided.
type Blocks struct {
	// A head's product has at least that many Columns, and more than that many Elements.
	Columns, Elements int
	// Rows is the most rows of a block, unless BlockElements allows more.
	Rows, BlockElements int
}

// DefaultBlocks leaves small vocabularies, and logits of up to 32 MiB, whole.
// A product of 256 rows reads its weight as seldom as a taller one, and a block of 8 MiB stays in a shared cache.
var DefaultBlocks = Blocks{Columns: 4096, Elements: 8 << 20, Rows: 256, BlockElements: 2 << 20}

const (
	// leastWidening tells a head from most feed-forward layers, by how many times wider its result is than its input.
	leastWidening = 6
	// mostPhases bounds how often the logits are computed.
	mostPhases = 3
	// mostAttempts bounds the time for a graph with very many wide products.
	mostAttempts = 64
)

// InBlocks returns a graph that computes each of g's heads a block of rows at a time. That is g itself if it has none.
func InBlocks(g *graph.Graph, blocks Blocks) (*graph.Graph, error) {
	products := blocks.wideProducts(g)
	for attempt := 0; attempt < mostAttempts && len(products) > 0; attempt++ {
		h := newHead(g, products[0])
		if !h.findMembers() || !h.findPhases() {
			products = slices.DeleteFunc(products[1:], func(n *graph.Node) bool { return h.members[n.ID] })
			continue
		}
		var err error
		g, err = h.rewrite(blocks.rowsOfBlock(h.product))
		if err != nil {
			return nil, err
		}
		products = blocks.wideProducts(g)
	}
	return g, nil
}

// wideProducts returns the widest first.
func (b Blocks) wideProducts(g *graph.Graph) []*graph.Node {
	var products []*graph.Node
	for _, n := range g.Nodes {
		if n.Op.Name != "dot" || len(n.Outputs[0].Shape) != 2 || !n.Outputs[0].PerReplica {
			continue
		}
		p := graph.ProductOf(n)
		if !p.TransposeA && p.M > 1 && p.N >= max(b.Columns, leastWidening*p.K) && p.M*p.N > b.Elements {
			products = append(products, n)
		}
	}
	slices.SortStableFunc(products, func(x, y *graph.Node) int { return cmp.Compare(graph.ProductOf(y).N, graph.ProductOf(x).N) })
	return products
}

// rowsOfBlock divides the rows evenly among two blocks or more.
func (b Blocks) rowsOfBlock(product *graph.Node) int {
	p := graph.ProductOf(product)
	count := max(2, divideUp(p.M, max(b.Rows, b.BlockElements/p.N)))
	return divideUp(p.M, count)
}

func divideUp(x, y int) int { return (x + y - 1) / y }

// head is a wide product and what runs with it. Its slices are by node ID.
type head struct {
	graph   *graph.Graph
	product *graph.Node
	rows    rowCount
	forms   []*form
	members []bool
	// phases has the loop of each member, and for any other node the number of loops that must run before it.
	phases []int
	// exits holds the results of members that are needed outside the loops.
	exits map[*graph.Value]bool
}

func newHead(g *graph.Graph, product *graph.Node) *head {
	count := len(g.Nodes)
	h := &head{
		graph: g, product: product, rows: rowCount(product.Outputs[0].Shape[0]),
		forms: make([]*form, count), members: make([]bool, count), phases: make([]int, count), exits: map[*graph.Value]bool{},
	}
	for _, n := range g.Nodes {
		h.forms[n.ID] = h.rows.formOf(n)
	}
	return h
}

// isWide takes a value that has the rows. A part of the logits counts too, as where a vocabulary is padded.
func (h *head) isWide(v *graph.Value) bool {
	return 2*v.Shape.Size() >= h.product.Outputs[0].Shape.Size()
}

// findMembers reports whether the wide values can be computed in blocks.
func (h *head) findMembers() bool {
	readers := map[*graph.Value][]*graph.Node{}
	for _, n := range h.graph.Nodes {
		for _, input := range n.Inputs {
			readers[input] = append(readers[input], n)
		}
	}
	for pending := []*graph.Node{h.product}; len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		f := h.forms[n.ID]
		if f == nil {
			return false
		}
		if h.members[n.ID] {
			continue
		}
		h.members[n.ID] = true
		if f.keepsRows() && h.isWide(n.Outputs[0]) {
			pending = append(pending, readers[n.Outputs[0]]...)
		}
		for i, input := range n.Inputs {
			if f.uses[i] == byRow && h.isWide(input) && h.forms[input.Node.ID].keepsRows() {
				pending = append(pending, input.Node)
			}
		}
	}
	return h.addNodesBetween()
}

// addNodesBetween reports false if a product lies between the members. The wide layer is then a hidden one, and no head.
func (h *head) addNodesBetween() bool {
	follows, leads := slices.Clone(h.members), slices.Clone(h.members)
	for _, n := range h.graph.Nodes {
		for _, input := range n.Inputs {
			follows[n.ID] = follows[n.ID] || follows[input.Node.ID]
		}
	}
	for _, n := range slices.Backward(h.graph.Nodes) {
		for _, input := range n.Inputs {
			leads[input.Node.ID] = leads[input.Node.ID] || leads[n.ID]
		}
	}
	var between []*graph.Node
	for _, n := range h.graph.Nodes {
		if follows[n.ID] && leads[n.ID] && !h.members[n.ID] {
			between = append(between, n)
		}
	}
	isProduct := func(n *graph.Node) bool { return n.Op.Contraction }
	if slices.ContainsFunc(between, func(n *graph.Node) bool { return holds(n, isProduct) }) {
		return false
	}
	for _, n := range between {
		h.members[n.ID] = h.forms[n.ID].keepsRows()
	}
	return true
}

// staysInLoop reports whether a node is a member that gets that input from another, a block at a time.
func (h *head) staysInLoop(n *graph.Node, input int) bool {
	source := n.Inputs[input].Node.ID
	return h.members[n.ID] && h.forms[n.ID].uses[input] == byRow && h.members[source] && h.forms[source].keepsRows()
}

// findPhases finds the exits too. It reports whether loops are worth it: they are few, and no wide value leaves them.
func (h *head) findPhases() bool {
	observed := 0 // the phase of the latest observable node, which no later one may pass
	for _, n := range h.graph.Nodes {
		phase := 0
		for i, input := range n.Inputs {
			ready := h.phases[input.Node.ID]
			if h.members[input.Node.ID] && !h.staysInLoop(n, i) {
				h.exits[input] = true
				ready++
			}
			phase = max(phase, ready)
		}
		if holds(n, isObservable) {
			phase = max(phase, observed)
			observed = phase
		}
		h.phases[n.ID] = phase
		if h.members[n.ID] && phase >= mostPhases {
			return false
		}
	}
	for _, v := range h.graph.Results() {
		if h.members[v.Node.ID] {
			h.exits[v] = true
		}
	}
	for v := range h.exits {
		// A mirrored value must be computed alike on replicas with other numbers of rows.
		if !v.PerReplica || h.forms[v.Node.ID].keepsRows() && h.isWide(v) {
			return false
		}
	}
	return true
}

// rewrite copies the graph with a loop in place of each phase's last member. What needs a loop's results waits for it,
// and all else keeps its place, since a device takes the graph's order for a hint.
func (h *head) rewrite(blockRows int) (*graph.Graph, error) {
	var lastMembers [mostPhases]int
	for id, isMember := range h.members {
		for phase := h.phases[id]; isMember && phase < mostPhases; phase++ {
			lastMembers[phase] = id
		}
	}
	var b graph.Builder
	copies := &graph.Rewriter{Rule: b.Clone}
	var waiting [mostPhases + 1][]*graph.Node
	phase := 0
	for _, n := range h.graph.Nodes {
		switch own := h.phases[n.ID]; {
		case h.members[n.ID]:
		case own > phase:
			waiting[own] = append(waiting[own], n)
		default:
			copies.Rewrite(n)
		}
		for phase < mostPhases && n.ID >= lastMembers[phase] {
			loop := blockLoop{head: h, outer: &b, copies: copies, blockRows: blockRows}
			if err := loop.add(h.exitsOf(phase), h.findMask(phase, n.ID)); err != nil {
				return nil, err
			}
			phase++
			copies.Rewrite(waiting[phase]...)
		}
	}
	return b.Finish(copies.Values(h.graph.Outputs), copies.Updates(h.graph.Updates))
}

// exitsOf returns those of one phase, in the graph's order.
func (h *head) exitsOf(phase int) []*graph.Value {
	var exits []*graph.Value
	for _, n := range h.graph.Nodes {
		if h.members[n.ID] && h.phases[n.ID] == phase && h.exits[n.Outputs[0]] {
			exits = append(exits, n.Outputs[0])
		}
	}
	return exits
}
