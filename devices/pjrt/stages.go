package pjrt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/hlo"
	"github.com/trainhost/trainhost/internal/graph"
)

// kind says who runs a stage. Plans show it.
type kind string

const (
	onDevice       kind = "xla program"
	outsideScope   kind = "outside scope"
	hostCall       kind = "host call"
	hostCollective kind = "host collective"
)

// stage is a run of nodes on the device or on the host. A host call or collective is a stage by itself.
type stage struct {
	kind kind
	// Part.Results holds the values that later stages or the caller need.
	hlo.Part

	program    hlo.Program
	executable *capiExecutable

	// outside is the graph of an outside scope, whose inputs are named by their position in imports.
	outside *graph.Graph
	imports []*graph.Value
}

// team is replicas that run the same stages in step: all of them when their shards are even, and otherwise each alone.
type team struct {
	first, size int
	graph       *graph.Graph
	stages      []*stage
}

func formTeams(p devices.Program) ([]team, error) {
	if len(p.Replicas) == 0 {
		return nil, errors.New("a program needs at least one replica")
	}
	first := p.Replicas[0]
	if !slices.ContainsFunc(p.Replicas, func(g *graph.Graph) bool { return g != first }) {
		stages, err := split(first, len(p.Replicas), false)
		return []team{{size: len(p.Replicas), graph: first, stages: stages}}, err
	}
	teams := make([]team, len(p.Replicas))
	for r, g := range p.Replicas {
		teams[r] = team{first: r, size: 1, graph: g}
		if twin := slices.Index(p.Replicas, g); twin < r {
			teams[r].stages = teams[twin].stages
			continue
		}
		if !slices.EqualFunc(g.Segments(), first.Segments(), endAlike) {
			return nil, fmt.Errorf("replicas 0 and %d differ in their collectives", r)
		}
		var err error
		if teams[r].stages, err = split(g, 1, true); err != nil {
			return nil, err
		}
	}
	return teams, nil
}

// endAlike reports whether two segments end in matching collectives, or both in none.
func endAlike(a, b []*graph.Node) bool {
	ending := func(nodes []*graph.Node) (text string) {
		if last := len(nodes) - 1; last >= 0 && nodes[last].Op.Collective {
			text = fmt.Sprint(nodes[last].Op.Name, nodes[last].Inputs)
		}
		return text
	}
	return ending(a) == ending(b)
}

func kindOf(n *graph.Node, uneven bool) kind {
	switch {
	case n.Op.Name == "host_call":
		return hostCall
	case n.Op.Collective && uneven:
		return hostCollective
	case n.Origin.OnHost && !n.Op.Collective:
		return outsideScope
	}
	return onDevice
}

// rounds groups the nodes by who runs them, from the last group to the first: the device has the even ones and the host the
// odd ones. Each node runs as late as it can, so that the updates fall in the last program, which writes them in place.
func rounds(g *graph.Graph, uneven bool) [][]*graph.Node {
	groups, latest := make([][]*graph.Node, 1), map[*graph.Node]int{}
	nextOrdered := 0
	for _, n := range slices.Backward(g.Nodes) {
		if n.Op.Source { // it belongs to no stage, since each gets its value directly
			continue
		}
		round := latest[n]
		switch kindOf(n, uneven) {
		case onDevice:
			round += round % 2
		case outsideScope:
			round |= 1
		default: // calls and collectives keep their order
			round = max(round|1, nextOrdered)
			nextOrdered = round
		}
		for len(groups) <= round {
			groups = append(groups, nil)
		}
		groups[round] = append(groups[round], n)
		for _, input := range n.Inputs {
			latest[input.Node] = max(latest[input.Node], round)
		}
	}
	return groups
}

// split turns a graph into stages. The last is on the device, and is the only one to change variables.
func split(g *graph.Graph, replicas int, uneven bool) ([]*stage, error) {
	var stages []*stage
	owners := map[*graph.Node]*stage{}
	last := func(k kind) *stage {
		if len(stages) == 0 || stages[len(stages)-1].kind != k || k == hostCall || k == hostCollective {
			stages = append(stages, &stage{kind: k, Part: hlo.Part{Replicas: replicas}})
		}
		return stages[len(stages)-1]
	}
	exported := map[*graph.Value]bool{}
	need := func(v *graph.Value, by *stage) {
		if owner := owners[v.Node]; owner != nil && owner != by && v.Bytes() > 0 && !exported[v] {
			exported[v], owner.Results = true, append(owner.Results, v)
		}
	}
	for _, nodes := range slices.Backward(rounds(g, uneven)) {
		for _, n := range slices.Backward(nodes) {
			s := last(kindOf(n, uneven))
			owners[n], s.Nodes = s, append(s.Nodes, n)
			for _, input := range n.Inputs {
				need(input, s)
			}
		}
	}
	for _, output := range g.Outputs {
		need(output, nil)
	}
	updated := map[*graph.Variable]bool{}
	for _, update := range slices.Backward(g.Updates) {
		if v := update.Variable; v.Bytes() > 0 && !updated[v] {
			s := last(onDevice)
			updated[v], s.Updates = true, append(s.Updates, update)
			need(update.Value, s)
		}
	}
	for _, s := range stages {
		if err := s.prepare(); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(stages, func(s *stage) bool { return s.kind == onDevice && s.returns() == 0 }), nil
}

func (s *stage) prepare() (err error) {
	switch s.kind {
	case onDevice:
		slices.Reverse(s.Updates)
		s.program, err = hlo.Lower(s.Part)
	case outsideScope:
		s.outside, s.imports = isolate(s.Nodes, s.Results)
	}
	return err
}

// returns counts the buffers that a stage's program returns.
func (s *stage) returns() int { return len(s.Updates) + len(s.Results) + min(len(s.program.Checks), 1) }

// isolate copies nodes into a graph of their own, with an input for each value that they import.
func isolate(nodes []*graph.Node, results []*graph.Value) (g *graph.Graph, imports []*graph.Value) {
	var b graph.Builder
	r := graph.Rewriter{Rule: b.Copy}
	r.Import = func(v *graph.Value) *graph.Value {
		input := b.Input(fmt.Sprint(len(imports)), v.Type, v.PerReplica)
		imports = append(imports, v)
		return input
	}
	r.Rewrite(nodes...)
	outputs := r.Values(results)
	return &graph.Graph{Nodes: b.Nodes(), Outputs: outputs}, imports
}
