package fuse

// A reduction of each row ends a loop, since what reads its result needs the whole row. But it needs no other row. So the loops
// of a normalization, a softmax or their gradients can run as a Chain, which takes a few rows at a time through all of them.
//
// Chains are found by putting the groups in an order that they could run in. A loop that reduces rows waits until nothing else
// is ready, and then starts a chain. The loops that this makes ready join it if they keep to its rows, and so on. A chain is
// thus one stretch of a valid order, and cannot close a cycle.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// maxChainColumns is the longest row that is still in a cache for its next loop.
	maxChainColumns = 1 << 18
	// Threads share a chain out by rows. With fewer than minChainRows, it must be so small that it needs no threads.
	minChainRows, maxSerialElements = 16, 1 << 15
	maxChainLinks                   = 16
)

// joinChains returns the groups, each after those that it needs, with chains in place of their loops. No loop has been written yet.
func (f *fuser) joinChains() []*Group {
	unmet, followers := map[*Group]int{}, map[*Group][]*Group{}
	var ready, starters, order []*Group
	enqueue := func(group *Group) {
		if f.rowsReducedBy(group) > 0 {
			starters = append(starters, group)
		} else {
			ready = append(ready, group)
		}
	}
	release := func(group *Group, take func(*Group)) {
		for _, follower := range followers[group] {
			if unmet[follower]--; unmet[follower] == 0 {
				take(follower)
			}
		}
	}
	for _, group := range f.groups {
		for _, earlier := range group.needs {
			followers[earlier] = append(followers[earlier], group)
		}
		if unmet[group] = len(group.needs); len(group.needs) == 0 {
			enqueue(group)
		}
	}
	for len(ready)+len(starters) > 0 {
		if len(ready) > 0 {
			group := ready[0]
			ready = ready[1:]
			order = append(order, group)
			release(group, enqueue)
			continue
		}
		chain := &Group{Kind: Chain, Rank: starters[0].Rank, Chain: loop.ChainSpec{Rows: f.rowsReducedBy(starters[0])}}
		chain.addLink(starters[0])
		starters = starters[1:]
		for i := 0; i < len(chain.Members); i++ {
			release(chain.Members[i], func(group *Group) {
				if f.canLink(chain, group) {
					chain.addLink(group)
				} else {
					enqueue(group)
				}
			})
		}
		order = append(order, chain.trim()...)
	}
	return order
}

func (g *Group) addLink(link *Group) {
	g.Members = append(g.Members, link)
	link.chain = g
}

// rowsReducedBy returns the number of rows of a chain that group could start, or 0.
func (f *fuser) rowsReducedBy(group *Group) int {
	if group.Kind != Loop {
		return 0
	}
	for _, n := range group.Nodes {
		if rows := n.Outputs[0].Shape.Size(); n.Op.Reduction && rows > 1 && f.keepsTo(group, rows) {
			if layout, _ := loop.RowLayout(group.Loop.Shape, resultShape(n), rows); layout == expr.PerRow {
				return rows
			}
		}
	}
	return 0
}

// resultShape returns the shape of what a node that fits a loop computes, with the axes that it reduces.
func resultShape(n *graph.Node) tensor.Shape {
	if n.Op.Reduction {
		return graph.KeptShape(spaceOf(n), n.Attrs.Ints("axes"))
	}
	return n.Outputs[0].Shape
}

// keepsTo reports whether a loop can run on some of that many rows at a time. One that updates a variable
// does not, since it must be free to wait for the readers of the old value.
func (f *fuser) keepsTo(group *Group, rows int) bool {
	space := group.Loop.Shape
	if space.Size() > rows*maxChainColumns || rows < minChainRows && space.Size() > maxSerialElements {
		return false
	}
	if slices.ContainsFunc(group.repeats, func(r *repeat) bool { return !fitsRows(r.original.Node, space, rows) }) {
		return false
	}
	return !slices.ContainsFunc(group.Nodes, func(n *graph.Node) bool {
		return f.facts[n.ID].update || !fitsLoop(n) || isSlow(n) || !fitsRows(n, space, rows)
	})
}

func fitsRows(n *graph.Node, space tensor.Shape, rows int) bool {
	fits := func(shape tensor.Shape) bool {
		_, ok := loop.RowLayout(space, shape, rows)
		return ok
	}
	return fits(resultShape(n)) && !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return !fits(v.Shape) })
}

// canLink reports whether group is a loop that needs of the chain's results only those of its own row.
func (f *fuser) canLink(chain, group *Group) bool {
	rows := chain.Chain.Rows
	if group.Kind != Loop || len(chain.Members) == maxChainLinks || !f.keepsTo(group, rows) {
		return false
	}
	hasRows := func(space, shape tensor.Shape) bool {
		layout, _ := loop.RowLayout(space, shape, rows)
		return layout&expr.PerRow != 0
	}
	for _, n := range group.Nodes {
		for _, v := range n.Inputs {
			home := f.homeOf(v)
			if home == nil || home.chain != chain {
				continue
			}
			base, _ := Base(v)
			if base.Shape.Size() != v.Shape.Size() || !hasRows(home.Loop.Shape, resultShape(base.Node)) || !hasRows(group.Loop.Shape, v.Shape) {
				return false
			}
		}
	}
	return true
}

// trim lets go of the loops that gain nothing from a chain, and returns what stands for it in the order. Those
// are the loops with one element a row that lead to no wider one, and all if only one loop is wider.
func (g *Group) trim() []*Group {
	links, needed, wide := g.Members, map[*Group]bool{}, 0
	for _, link := range slices.Backward(links) {
		if link.Loop.Shape.Size() > g.Chain.Rows {
			needed[link] = true
			wide++
		}
		for _, earlier := range link.needs {
			needed[earlier] = needed[earlier] || needed[link]
		}
	}
	var order []*Group
	if wide > 1 {
		order = append(order, g)
	}
	g.Members = nil
	for _, link := range links {
		if needed[link] && wide > 1 {
			g.Members = append(g.Members, link)
			g.needs = append(g.needs, link.needs...)
		} else {
			link.chain = nil
			order = append(order, link)
		}
	}
	return order
}

// assignLevels takes groups that each follow those that they need.
func assignLevels(order []*Group) {
	for _, group := range order {
		group.level = 0
		for _, earlier := range group.needs {
			if earlier.chain != nil {
				earlier = earlier.chain
			}
			if earlier != group {
				group.level = max(group.level, earlier.level+1)
			}
		}
	}
}

// writeChain writes the loops of a chain, and drops those whose work the later ones have taken over.
func (f *fuser) writeChain(chain *Group) {
	// All that read the chain's results from outside have been written, or are no loops.
	for _, link := range chain.Members {
		for _, n := range link.Nodes {
			if f.facts[n.ID].exported {
				chain.Outputs = append(chain.Outputs, n.Outputs[0])
			}
		}
		for _, r := range link.repeats {
			chain.Outputs = append(chain.Outputs, r.again)
		}
	}
	for _, link := range slices.Backward(chain.Members) {
		f.writeLoop(link)
	}
	chain.Members = slices.DeleteFunc(chain.Members, func(link *Group) bool { return len(link.Outputs) == 0 })

	// owner looks through the views of the chain's own results.
	owner := func(v *graph.Value) (base *graph.Value, isOwn bool) {
		if home := f.homeOf(v); home == nil || home.chain != chain {
			return v, false
		}
		base, _ = Base(v)
		return base, true
	}
	for _, link := range chain.Members {
		for _, v := range link.Inputs {
			if _, isOwn := owner(v); !isOwn && !slices.Contains(chain.Inputs, v) {
				chain.Inputs = append(chain.Inputs, v)
			}
		}
	}
	chain.Chain.Inputs, chain.Chain.Outputs = len(chain.Inputs), len(chain.Outputs)
	values := slices.Concat(chain.Inputs, chain.Outputs)
	for _, link := range chain.Members {
		numbered := loop.Link{Spec: link.Loop}
		for _, v := range slices.Concat(link.Inputs, link.Outputs) {
			base, _ := owner(v)
			if !slices.Contains(values, base) {
				values = append(values, base)
			}
			numbered.Values = append(numbered.Values, slices.Index(values, base))
		}
		chain.Chain.Links = append(chain.Chain.Links, numbered)
		chain.Nodes = append(chain.Nodes, link.Nodes...)
	}
}
