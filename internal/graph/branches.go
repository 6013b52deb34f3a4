package graph

// A conditional is traced flat: both branches become nodes, and selects choose results, writes and gradients. Such a graph
// is right even if every node runs. A guard adds that a node need not run unless a condition holds, and this pass acts on that.
//
// Guarded nodes that exchange tensors form a cluster. A cheap cluster stays as it is, so that a device still fuses it with its
// selects. A costly one moves into the bodies of if nodes: one for each stretch that needs nothing from outside in between.

import "slices"

// mostCheapNodes is the size from which a cluster is costly, whatever its ops.
const mostCheapNodes = 64

// Guarded sets the builder's guard until restore is called.
func (b *Builder) Guarded(guard *Value) (restore func()) {
	outer := b.Guard
	b.Guard = guard
	return func() { b.Guard = outer }
}

// RunsIf returns the guard of a builder's node, or nil. The node depends on it as on an input.
func (n *Node) RunsIf() *Value { return n.guard }

// isCostly holds for the nodes that must not run in vain, because of their time, their errors or their effect.
func isCostly(n *Node) bool {
	return n.Op.Contraction || n.Op.Window || n.Op.Sorts || n.Op.OnHost || n.Op.Name == "host_call" || n.Body() != nil
}

func isPerReplica(n *Node) bool {
	return slices.ContainsFunc(slices.Concat(n.Inputs, n.Outputs), func(v *Value) bool { return v.PerReplica })
}

// cluster is a set of nodes with one guard. Joined clusters point to the one that stands for them all.
type cluster struct {
	joinedTo *cluster
	size     int
	costly   bool
}

func (c *cluster) root() *cluster {
	for c.joinedTo != nil {
		c = c.joinedTo
	}
	return c
}

func (c *cluster) join(other *cluster) {
	large, small := c.root(), other.root()
	if large == small {
		return
	}
	if large.size < small.size {
		large, small = small, large
	}
	small.joinedTo = large
	large.size += small.size
	large.costly = large.costly || small.costly
}

// costlyClusters returns the cluster of each node that is to move into a body.
func costlyClusters(nodes []*Node) map[*Node]*cluster {
	clusters := map[*Node]*cluster{}
	for _, n := range nodes {
		if n.guard == nil {
			continue
		}
		clusters[n] = &cluster{size: 1, costly: isCostly(n)}
		perReplica := isPerReplica(n)
		for _, input := range n.Inputs {
			// A scalar, such as a learning rate, would tie everything together. Mirrored work stays apart, so that replicas can share it.
			if input.Node.guard == n.guard && len(input.Shape) > 0 && input.PerReplica == perReplica {
				clusters[n].join(clusters[input.Node])
			}
		}
	}
	for n, c := range clusters {
		root := c.root()
		clusters[n] = root
		if !root.costly && root.size <= mostCheapNodes {
			delete(clusters, n)
		}
	}
	return clusters
}

// brancher copies a graph without its guards.
type brancher struct {
	Builder
	copies Rewriter
	// open holds the nodes of the next if node, and postponed the others that wait for it.
	open, postponed []*Node
	// pending holds the results of both, and waiting those of the postponed ones.
	pending, waiting valueSet
	// skippable holds the results of if nodes, which may be zeros, and all that follows from them.
	skippable valueSet
}

// formBranches returns a graph with if nodes in place of guards.
func formBranches(g *Graph) (*Graph, error) {
	clusters := costlyClusters(g.Nodes)
	br := &brancher{pending: valueSet{}, waiting: valueSet{}, skippable: valueSet{}}
	br.copies.Rule = br.clone
	for _, n := range g.Nodes {
		switch {
		case clusters[n] != nil:
			if len(br.open) > 0 && (clusters[n] != clusters[br.open[0]] || br.waiting.hasAny(n.Inputs)) {
				br.flush()
			}
			br.open = append(br.open, n)
			br.pending.add(n.Outputs...)
		case n.KeepsOrder():
			br.flush()
			br.copies.Rewrite(n)
		case br.pending.hasAny(n.dependencies(nil)):
			br.postponed = append(br.postponed, n)
			br.pending.add(n.Outputs...)
			br.waiting.add(n.Outputs...)
		default:
			br.copies.Rewrite(n)
		}
	}
	br.flush()
	return br.Finish(br.copies.Values(g.Outputs), br.copies.Updates(g.Updates))
}

// clone copies a node that stays outside the if nodes.
func (br *brancher) clone(n *Node, inputs []*Value) []*Value {
	if br.skippable.hasAny(n.Inputs) {
		br.skippable.add(n.Outputs...)
	}
	if n.guard != nil && br.skippable[n.Indices()] { // an index that was computed from zeros may be out of range
		br.Origin = n.Origin
		at := n.Op.Indices.Input
		inputs[at] = br.Select(br.copies.Value(n.guard), inputs[at], br.Like(inputs[at], Padding))
	}
	outputs := br.Copy(n, inputs)
	for i, output := range outputs { // what follows from a branch that only some replicas take becomes per-replica
		output.PerReplica = output.PerReplica || n.Outputs[i].PerReplica
	}
	return outputs
}

// flush adds the open if node, and what waited for it. The node has a result for every value, and Finish drops the unused ones.
func (br *brancher) flush() {
	if len(br.open) == 0 {
		return
	}
	guard := br.open[0].guard
	branch := enclosure{nodes: br.open, guard: guard, varying: valueSet{}}
	for _, n := range br.open {
		branch.outputs = append(branch.outputs, n.Outputs...)
	}
	branch.varying.add(branch.outputs...)
	branch.varying.add(guard) // it is the first input, and is not to be captured again
	inputs := slices.Concat(list(guard), branch.captured())
	body := &Graph{Nodes: branch.nodes, Parameters: inputs, Outputs: branch.outputs, guard: guard}

	br.Origin = br.open[max(0, slices.IndexFunc(br.open, isCostly))].Origin
	results := br.add(ops["if"], br.copies.Values(inputs), Attrs{"body": body}, typesOf(body.Outputs)).Outputs
	for i, output := range body.Outputs {
		results[i].PerReplica = results[i].PerReplica || output.PerReplica
		br.copies.Replace(output, results[i])
	}
	br.skippable.add(body.Outputs...)
	br.copies.Rewrite(br.postponed...)
	br.open, br.postponed = nil, nil
	br.pending, br.waiting = valueSet{}, valueSet{}
}
