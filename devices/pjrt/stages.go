package pjrt

import (
	"errors"
	"fmt"
	"iter"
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
	hostOp         kind = "host op"
	hostCollective kind = "host collective"
	hostDriven     kind = "host control flow"
)

// stage is a run of nodes on the device or on the host. Only programs and outside scopes have more than one node.
type stage struct {
	kind kind
	// Part.Results holds the values that later stages or the caller need.
	hlo.Part

	program    hlo.Program
	executable *capiExecutable

	// outside is the graph of an outside scope, whose inputs are named by their position in imports.
	outside *graph.Graph
	imports []*graph.Value

	// pieces are what the host runs for a loop or a conditional that it drives.
	pieces []piece
}

// splitter cuts graphs into stages.
type splitter struct {
	// replicas is how many run each program together.
	replicas int
	uneven   bool
	target
}

// team is replicas that run the same stages in step: all of them when their shards are even, and otherwise each alone.
type team struct {
	first, size int
	graph       *graph.Graph
	stages      []*stage
}

func formTeams(p devices.Program, on target) ([]team, error) {
	if len(p.Replicas) == 0 {
		return nil, errors.New("a program needs at least one replica")
	}
	first := p.Replicas[0]
	if !slices.ContainsFunc(p.Replicas, func(g *graph.Graph) bool { return g != first }) {
		stages, err := splitter{replicas: len(p.Replicas), target: on}.split(first)
		return []team{{size: len(p.Replicas), graph: first, stages: stages}}, err
	}
	alone := splitter{replicas: 1, uneven: true, target: on}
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
		if teams[r].stages, err = alone.split(g); err != nil {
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

func (s splitter) kindOf(n *graph.Node) kind {
	switch {
	case n.Op.Name == "host_call":
		return hostCall
	case n.Op.Collective && s.uneven:
		return hostCollective
	case n.Op.Collective:
		return onDevice
	case n.Body() != nil && s.isDriven(n):
		return hostDriven
	case n.Body() != nil:
		return onDevice
	case n.Origin.OnHost:
		return outsideScope
	case n.Op.OnHost:
		return hostOp
	}
	return onDevice
}

// rounds groups the nodes by who runs them, from the last group to the first: the device has the even ones and the host the
// odd ones. Each node runs as late as it can, so that the updates fall in the last program, which writes them in place.
func (s splitter) rounds(g *graph.Graph) [][]*graph.Node {
	groups, latest := make([][]*graph.Node, 1), map[*graph.Node]int{}
	nextOrdered := 0
	for _, n := range slices.Backward(g.Nodes) {
		if n.Op.Source { // it belongs to no stage, since each gets its value directly
			continue
		}
		round := latest[n]
		switch {
		case s.kindOf(n) == onDevice:
			round += round % 2
		case n.KeepsOrder():
			round = max(round|1, nextOrdered)
			nextOrdered = round
		default:
			round |= 1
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
func (s splitter) split(g *graph.Graph) ([]*stage, error) {
	var stages []*stage
	owners := map[*graph.Node]*stage{}
	last := func(k kind) *stage {
		if len(stages) == 0 || stages[len(stages)-1].kind != k || (k != onDevice && k != outsideScope) {
			stages = append(stages, &stage{kind: k, Part: hlo.Part{Replicas: s.replicas, Hardware: s.hardware}})
		}
		return stages[len(stages)-1]
	}
	exported := map[*graph.Value]bool{}
	need := func(v *graph.Value, by *stage) {
		if owner := owners[v.Node]; owner != nil && owner != by && v.Bytes() > 0 && !exported[v] {
			exported[v], owner.Results = true, append(owner.Results, v)
		}
	}
	for _, nodes := range slices.Backward(s.rounds(g)) {
		for _, n := range slices.Backward(nodes) {
			owner := last(s.kindOf(n))
			owners[n] = owner
			owner.Nodes = append(owner.Nodes, n)
			for _, input := range n.Inputs {
				need(input, owner)
			}
		}
	}
	for _, output := range g.Outputs {
		need(output, nil)
	}
	updated := map[*graph.Variable]bool{}
	for _, update := range slices.Backward(g.Updates) {
		if v := update.Variable; v.Bytes() > 0 && !updated[v] {
			final := last(onDevice)
			updated[v] = true
			final.Updates = append(final.Updates, update)
			need(update.Value, final)
		}
	}
	for _, each := range stages {
		if err := each.prepare(s); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(stages, func(s *stage) bool { return s.kind == onDevice && s.returns() == 0 }), nil
}

func (s *stage) prepare(bodies splitter) (err error) {
	switch s.kind {
	case onDevice:
		slices.Reverse(s.Updates)
		s.program, err = hlo.Lower(s.Part)
	case outsideScope:
		s.outside, s.imports = isolate(s.Nodes, s.Results)
	case hostDriven:
		s.pieces, err = bodies.piecesOf(s.Nodes[0])
	}
	return err
}

// nesting says where a stage is: in how many bodies, and how often it runs at most.
type nesting struct {
	depth int
	turns float64
}

// walkStages lists stages, and after each one those of its pieces.
func walkStages(stages []*stage) iter.Seq2[*stage, nesting] {
	return func(yield func(*stage, nesting) bool) {
		for _, s := range stages {
			if !yield(s, nesting{turns: 1}) {
				return
			}
			for _, p := range s.pieces {
				for inner, at := range walkStages(p.stages) {
					if !yield(inner, nesting{depth: at.depth + 1, turns: at.turns * float64(p.repeats)}) {
						return
					}
				}
			}
		}
	}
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
