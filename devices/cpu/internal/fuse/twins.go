package fuse

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
)

// minTwinBytes is the least memory that twins must touch together to repay waking another thread.
const minTwinBytes = 1 << 17

// twinKey is equal for groups that do the same work, on any number of rows. Groups of one level cannot depend on each other.
type twinKey struct {
	level  int
	origin graph.Origin
	work   string
}

// JoinTwins replaces the groups that do the same work for different replicas of g with one of kind Twins.
func JoinTwins(g *graph.Graph, groups []*Group) []*Group {
	owners := merge.Owners(g)
	type ownKey struct {
		twinKey
		owner int
	}
	sets, counts := map[twinKey][]*Group{}, map[ownKey]int{}
	var joined []*Group
	for _, group := range groups {
		if !group.canTwin() || owners[group.Outputs[0].Node.ID] == merge.Nobody {
			joined = append(joined, group)
			continue
		}
		key := group.twinKey()
		own := ownKey{key, owners[group.Outputs[0].Node.ID]}
		if counts[own] == len(sets[key]) {
			set := &Group{Kind: Twins}
			sets[key], joined = append(sets[key], set), append(joined, set)
		}
		set := sets[key][counts[own]]
		set.Members = append(set.Members, group)
		counts[own]++
	}
	var result []*Group
	for _, group := range joined {
		if group.Kind != Twins || group.gatherMembers() {
			result = append(result, group)
		} else {
			result = append(result, group.Members...)
		}
	}
	return result
}

func (g *Group) canTwin() bool {
	return g.Kind == Loop || g.Kind == Chain || g.Kind == Pipeline || g.isPool()
}

func (g *Group) twinKey() twinKey {
	var work []byte
	for _, n := range g.Nodes {
		work = append(append(work, n.Op.Name...), ' ')
	}
	for _, v := range g.Outputs {
		work = fmt.Append(work, v.DType, v.Shape[min(1, len(v.Shape)):])
	}
	return twinKey{g.level, g.Outputs[0].Node.Origin, string(work)}
}

// gatherMembers fills in a set of twins, and reports whether they are worth running as one.
func (g *Group) gatherMembers() bool {
	// In the order of the replicas, as in a product, so that a thread meets the same rows in both.
	slices.SortFunc(g.Members, func(a, b *Group) int { return a.Rank - b.Rank })
	g.Rank, g.Nodes = g.Members[0].Rank, g.Members[0].Nodes
	for _, member := range g.Members {
		g.Inputs, g.Outputs = append(g.Inputs, member.Inputs...), append(g.Outputs, member.Outputs...)
	}
	bytes := 0
	for _, v := range slices.Concat(g.Inputs, g.Outputs) {
		bytes += v.Bytes()
	}
	return len(g.Members) > 1 && bytes >= minTwinBytes
}
