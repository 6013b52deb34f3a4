// Package recompute plans which activations a step drops after the forward pass, and computes again for the backward pass.
//
// A forward pass is cut into segments where few bytes cross, such as a transformer's residual stream. What crosses a cut is kept.
// Just before the backward pass first needs anything else of a segment, a replay runs the part of it that computes those values.
// The last segment is never replayed, since the backward pass starts there.
//
// The plan is over units of work in the order in which they run. The cpu device's are its kernels, so a replay gives the very same bits.
// For a device that compiles whole graphs they are nodes, and Program adds the replays.
package recompute

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// Unit is work that reads some values and writes others. Those that no unit writes exist throughout.
type Unit struct {
	Reads, Writes []*graph.Value
	// Backward says that it computes a gradient, and Repeatable that it may run twice.
	Backward, Repeatable bool
}

// Replay runs some units again. They are all given by their position.
type Replay struct {
	Units []int
	// Dropped lists the values that backward units are to read from the replay. Before is the first of those units.
	Dropped []*graph.Value
	Before  int
	// After is an earlier unit, which writes Gradient. The replay must wait for that, or it could run in the forward pass.
	After    int
	Gradient *graph.Value
}

// Bytes returns the size of what the replays let a step drop.
func Bytes(replays []Replay) (bytes int) {
	for _, replay := range replays {
		for _, v := range replay.Dropped {
			bytes += v.Bytes()
		}
	}
	return bytes
}

// IsBackward reports whether a node, or one in its body, computes a gradient.
func IsBackward(n *graph.Node) bool {
	return n.Origin.Backward || n.Body() != nil && slices.ContainsFunc(n.Body().Nodes, IsBackward)
}

// IsRepeatable reports whether a node gives the same results again, and nobody can tell that it ran twice. That holds for random
// numbers too. What runs on the host is too slow to be worth it.
func IsRepeatable(n *graph.Node) bool {
	if body := n.Body(); body != nil {
		return !slices.ContainsFunc(body.Nodes, func(inner *graph.Node) bool { return !IsRepeatable(inner) })
	}
	return !n.Op.Collective && n.Op.Name != "host_call" && !n.Op.OnHost && !n.Origin.OnHost
}

// life says who writes a value and who reads it, in order.
type life struct {
	writer                          int
	forwardReaders, backwardReaders []int
	isResult                        bool
}

type planner struct {
	units []Unit
	lives map[*graph.Value]*life
	// depths has the length of the longest chain of units that ends in each.
	depths []int
}

// Plan returns replays, ordered by Before, that drop at least that share of what can be dropped. results are needed after the step.
func Plan(units []Unit, results []*graph.Value, share float64) []Replay {
	p := newPlanner(units, results)
	var replays []Replay
	for _, pass := range p.forwardPasses() {
		segments := p.cut(pass)
		var possible []Replay
		for _, segment := range segments[:len(segments)-1] {
			if replay, ok := p.replay(segment); ok {
				possible = append(possible, replay)
			}
		}
		// The first segments go first: by the time that they are replayed, the activations of the others are gone.
		wanted := share * float64(Bytes(possible))
		for i := 0; i < len(possible) && wanted > 0; i++ {
			replays = append(replays, possible[i])
			wanted -= float64(Bytes(possible[i : i+1]))
		}
	}
	slices.SortStableFunc(replays, func(a, b Replay) int { return a.Before - b.Before })
	return replays
}

func newPlanner(units []Unit, results []*graph.Value) *planner {
	p := &planner{units: units, lives: map[*graph.Value]*life{}, depths: make([]int, len(units))}
	for at, unit := range units {
		for _, v := range unit.Reads {
			l := p.lives[v]
			if l == nil {
				continue
			}
			p.depths[at] = max(p.depths[at], p.depths[l.writer]+1)
			if unit.Backward {
				l.backwardReaders = append(l.backwardReaders, at)
			} else {
				l.forwardReaders = append(l.forwardReaders, at)
			}
		}
		for _, v := range unit.Writes {
			p.lives[v] = &life{writer: at}
		}
	}
	for _, v := range results {
		if l := p.lives[v]; l != nil {
			l.isResult = true
		}
	}
	return p
}

// forwardPasses returns the units of each. A pass ends where a backward unit reads from it, and a method's step can have several.
func (p *planner) forwardPasses() [][]int {
	var passes [][]int
	var open []int
	isOfOpenPass := func(v *graph.Value) bool {
		l := p.lives[v]
		return l != nil && len(open) > 0 && l.writer >= open[0] && !p.units[l.writer].Backward
	}
	for at, unit := range p.units {
		switch {
		case !unit.Backward:
			open = append(open, at)
		case slices.ContainsFunc(unit.Reads, isOfOpenPass):
			passes = append(passes, open)
			open = nil
		}
	}
	return passes
}

// canCompute reports whether a replay of the segment is to compute v, rather than read it where it is kept.
func (p *planner) canCompute(segment []int, v *graph.Value) bool {
	l, first, last := p.lives[v], segment[0], segment[len(segment)-1]
	if l == nil || l.writer < first {
		return false
	}
	writer := p.units[l.writer]
	// To repeat a unit that updates a variable, such as a moving mean, would keep the update waiting for the replay.
	writesResult := slices.ContainsFunc(writer.Writes, func(other *graph.Value) bool { return p.lives[other].isResult })
	crossesCut := len(l.forwardReaders) > 0 && l.forwardReaders[len(l.forwardReaders)-1] > last
	return writer.Repeatable && !writer.Backward && !writesResult && !crossesCut
}

// replay reports false for a segment that has nothing to drop, or no backward work to wait for.
func (p *planner) replay(segment []int) (Replay, bool) {
	replay := Replay{Before: len(p.units)}
	needed := map[int]bool{}
	for _, at := range slices.Backward(segment) {
		for _, v := range p.units[at].Writes {
			readers := p.lives[v].backwardReaders
			if len(readers) > 0 && v.Bytes() > 0 && p.canCompute(segment, v) {
				replay.Dropped = append(replay.Dropped, v)
				replay.Before = min(replay.Before, readers[0])
				needed[at] = true
			}
		}
		if !needed[at] {
			continue
		}
		replay.Units = append(replay.Units, at)
		for _, v := range p.units[at].Reads {
			if p.canCompute(segment, v) {
				needed[p.lives[v].writer] = true
			}
		}
	}
	if len(replay.Units) == 0 {
		return Replay{}, false
	}
	slices.Reverse(replay.Units)
	replay.After, replay.Gradient = p.gradientBetween(segment[len(segment)-1], replay.Before)
	return replay, replay.Gradient != nil
}

// gradientBetween returns the gradient that flows on at the later of two positions, if one is written between them, and its unit.
// Of the backward results that are still to be read, that is the one with the longest chain behind it.
func (p *planner) gradientBetween(earlier, later int) (writer int, gradient *graph.Value) {
	flowsOn := func(v *graph.Value) bool {
		readers := p.lives[v].backwardReaders
		return v.Bytes() > 0 && len(readers) > 0 && readers[len(readers)-1] >= later
	}
	for at := later - 1; at > earlier; at-- {
		unit := p.units[at]
		if !unit.Backward || gradient != nil && p.depths[at] <= p.depths[writer] {
			continue
		}
		if i := slices.IndexFunc(unit.Writes, flowsOn); i >= 0 {
			writer, gradient = at, unit.Writes[i]
		}
	}
	return writer, gradient
}
