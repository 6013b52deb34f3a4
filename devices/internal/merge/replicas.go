// Package merge turns the replicas of a program into one graph, for devices whose replicas share
// memory. Mirrored values are computed once, and collectives become ordinary ops.
//
// The replicas' nodes are copied in turns, up to each collective, into a Builder that keeps only one of any equal nodes.
// Inputs, variables and host calls that differ between replicas are first marked with their replica. So all that follows
// from them stays apart, and all else is shared. Host calls are marked inside bodies too, and two loops or branches are
// equal only if their bodies are.
package merge

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Program is a step of all replicas.
type Program struct {
	// Graph has no collectives. Its outputs are those of replica 0, then of replica 1, and so on.
	// The replicas' nodes alternate, so that like work is close together.
	Graph *graph.Graph
	// Updated holds the copy that each of the graph's updates writes. None appears twice.
	Updated []Copy
}

// Copy names one copy of a variable. A variable that is not Local has only that of replica 0.
type Copy struct {
	Variable *graph.Variable
	Replica  int
}

// CopyOf returns the copy of v that a replica uses.
func CopyOf(v *graph.Variable, replica int) Copy {
	if !v.Local {
		replica = 0
	}
	return Copy{v, replica}
}

const replicaAttr = "replica"

// ReplicaOf returns the replica that an input, variable or host_call node of a merged graph acts for.
func ReplicaOf(n *graph.Node) int { return n.Attrs.Int(replicaAttr) }

type replica struct {
	segments [][]*graph.Node
	copies   *graph.Rewriter
}

type merger struct {
	*Builder
	replicas []replica
	feeders  map[string]int // the first replica to ask for each mirrored input
	err      error
}

// Replicas merges the replicas of p.
func Replicas(p devices.Program) (Program, error) {
	if len(p.Replicas) == 0 {
		return Program{}, errors.New("a program needs at least one replica")
	}
	m := merger{Builder: NewBuilder(len(p.Replicas[0].Nodes)), feeders: map[string]int{}}
	for r, g := range p.Replicas {
		copyNode := func(n *graph.Node, inputs []*graph.Value) []*graph.Value { return m.Copy(m.assignDeep(n, r), inputs) }
		m.replicas = append(m.replicas, replica{segments: g.Segments(), copies: &graph.Rewriter{Rule: copyNode}})
		if len(m.replicas[r].segments) != len(m.replicas[0].segments) || len(g.Outputs) != len(p.Replicas[0].Outputs) {
			return Program{}, fmt.Errorf("replicas 0 and %d differ in their number of collectives or outputs", r)
		}
	}
	for s := range m.replicas[0].segments {
		collectives := m.copySegment(s)
		if len(collectives) == 0 {
			continue
		}
		if err := m.combine(collectives); err != nil {
			return Program{}, err
		}
	}
	if m.err != nil {
		return Program{}, m.err
	}
	return m.finish(p.Replicas), nil
}

// copySegment copies a segment of every replica, and returns the collectives that end them.
func (m *merger) copySegment(segment int) (collectives []*graph.Node) {
	longest := 0
	for _, own := range m.replicas {
		nodes := own.segments[segment]
		longest = max(longest, len(nodes))
		if segment < len(own.segments)-1 {
			collectives = append(collectives, nodes[len(nodes)-1])
		}
	}
	for i := range longest {
		for _, own := range m.replicas {
			nodes := own.segments[segment]
			if i < len(nodes) && !nodes[i].Op.Collective {
				own.copies.Rewrite(nodes[i])
			}
		}
	}
	return collectives
}

// assignDeep is assign for a node that may have a body, whose only dealings with the outside are host calls.
func (m *merger) assignDeep(n *graph.Node, r int) *graph.Node {
	if n.Body() == nil {
		return m.assign(n, r)
	}
	assigned, err := RewriteCalls(n, func(call *graph.Node) *graph.Node { return m.assign(call, r) })
	if err != nil {
		m.err = err
		return n
	}
	return assigned
}

// assign marks the nodes that deal with the outside, so that different replicas' stay apart.
func (m *merger) assign(n *graph.Node, r int) *graph.Node {
	mirrored := len(n.Outputs) > 0 && !n.Outputs[0].PerReplica
	switch {
	case n.Op.Name == "input" && mirrored:
		key := n.Attrs.Key()
		if _, found := m.feeders[key]; !found {
			m.feeders[key] = r
		}
		r = m.feeders[key]
	case mirrored, n.Op.Name != "input" && n.Op.Name != "variable" && n.Op.Name != "host_call":
		return n
	}
	assigned := *n
	assigned.Attrs = maps.Clone(n.Attrs)
	assigned.Attrs[replicaAttr] = r
	return &assigned
}

// combine replaces one collective of each replica. Every exchange between replicas passes through here.
func (m *merger) combine(collectives []*graph.Node) error {
	first := collectives[0]
	for r, n := range collectives {
		if n.Op != first.Op || !slices.EqualFunc(n.Inputs, first.Inputs, func(a, b *graph.Value) bool { return a.Equal(b.Type) }) {
			return fmt.Errorf("replica %d's %s does not match replica 0's %s", r, n.Op.Name, first.Op.Name)
		}
	}
	for i := range first.Inputs {
		parts := make([]*graph.Value, len(collectives))
		for r, n := range collectives {
			parts[r] = m.replicas[r].copies.Value(n.Inputs[i])
		}
		var draft Draft
		draft.Origin = first.Origin
		var result *graph.Value
		if first.Op.Name == "all_gather" {
			result = draft.Concat(0, parts...)
		} else {
			result = sum(&draft.Builder, parts)
		}
		if err := draft.Err(); err != nil {
			return err
		}
		if !result.Equal(first.Outputs[i].Type) {
			return fmt.Errorf("%s gives %v on %d replicas, not %v", first.Op.Name, result.Type, len(parts), first.Outputs[i].Type)
		}
		result = draft.Commit([]*graph.Value{result}, m.Copy)[0]
		for r, n := range collectives {
			m.replicas[r].copies.Replace(n.Outputs[i], result)
		}
	}
	return nil
}

// sum adds parts in order, in a type wide enough that only the total is rounded.
func sum(b *graph.Builder, parts []*graph.Value) *graph.Value {
	wide := tensor.Float32
	if parts[0].DType.IsInt() {
		wide = tensor.Int64
	}
	total := b.Cast(parts[0], wide)
	for _, part := range parts[1:] {
		total = b.Add(total, b.Cast(part, wide))
	}
	return b.Cast(total, parts[0].DType)
}

func (m *merger) finish(graphs []*graph.Graph) Program {
	var merged Program
	var outputs []*graph.Value
	var updates []graph.Update
	places := map[Copy]int{}
	for r, g := range graphs {
		copies := m.replicas[r].copies
		outputs = append(outputs, copies.Values(g.Outputs)...)
		for _, update := range g.Updates {
			target := CopyOf(update.Variable, r)
			if target.Replica != r {
				continue
			}
			if _, found := places[target]; !found {
				places[target] = len(updates)
				updates = append(updates, update)
				merged.Updated = append(merged.Updated, target)
			}
			updates[places[target]].Value = copies.Value(update.Value)
		}
	}
	merged.Graph = m.Finish(outputs, updates)
	return merged
}
