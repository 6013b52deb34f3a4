package graph

// Prune returns the part of a finished graph that computes its outputs and some of its updates, and has its effects.
// Unlike Finish, it leaves out the collectives that none of those needs, so every replica's graph must be pruned alike.
func Prune(g *Graph, updates []Update) (*Graph, error) {
	u := newUsage(extraction{effects: true})
	for _, n := range g.Nodes {
		if n.HasEffect() && !n.Op.Collective {
			u.needNode(n)
		}
	}
	return u.extract(g.Outputs, updates)
}

// ExtractUpdates is Prune for a graph that computes the updates and nothing else.
func ExtractUpdates(updates []Update) (*Graph, error) {
	return newUsage(extraction{}).extract(nil, updates)
}
