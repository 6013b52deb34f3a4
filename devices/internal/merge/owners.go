package merge

import "github.com/trainhost/trainhost/internal/graph"

// Nobody owns the nodes that work for all replicas.
const Nobody = -1

// Owners guesses, by node ID, which replica each node of a merged graph works for. It follows the
// data, so it also suits a graph that has been rewritten. No result may depend on the guess.
func Owners(g *graph.Graph) []int {
	owners := make([]int, len(g.Nodes))
	for _, n := range g.Nodes {
		owners[n.ID] = ownerOf(n, owners)
	}
	return owners
}

func ownerOf(n *graph.Node, owners []int) int {
	if _, assigned := n.Attrs[replicaAttr]; assigned && len(n.Outputs) > 0 && n.Outputs[0].PerReplica {
		return ReplicaOf(n)
	}
	owner := Nobody
	for _, v := range n.Inputs {
		switch other := owners[v.Node.ID]; {
		case owner == Nobody:
			owner = other
		case other != Nobody && other != owner:
			return Nobody
		}
	}
	return owner
}
