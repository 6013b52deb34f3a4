package strategies

import (
	"fmt"
	"hash/fnv"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Mode says how a pass sees variables and random numbers. The zero value is inference with the variables' own values.
type Mode struct {
	// Training allows writes. Without it, a replica-local variable reads as its aggregate.
	Training bool
	// Weights holds tensors that the pass reads in place of those variables. What it writes to one stays within the pass.
	Weights map[*Variable]*graph.Value
	// DiscardWrites keeps all writes within the pass.
	DiscardWrites bool
	// Stream chooses the random numbers. Two passes of one stream draw the same ones.
	Stream int
}

// Pass is a stretch of a trace that has one mode, such as a call of the model. It is the only way to the variables.
type Pass struct {
	trace *Trace
	mode  Mode
	// private holds the variables whose value in this pass is not the trace's.
	private map[*Variable]*state
	// draws counts the random ops so far, by scope.
	draws map[string]int
	// update is set in an optimizer's pass.
	update *Update
}

// state follows a variable through a trace or a pass.
type state struct {
	initial, current *graph.Value
	// snapshot is what a read of current gives, once there has been one.
	snapshot *graph.Value
	written  bool
}

func (s *state) set(value *graph.Value) {
	s.current = value
	s.snapshot = nil
	s.written = true
}

// NewPass starts a pass. A trace can have any number, in different modes.
func (t *Trace) NewPass(mode Mode) *Pass {
	return &Pass{trace: t, mode: mode, private: map[*Variable]*state{}, draws: map[string]int{}}
}

// CheckStandIn refuses a tensor that cannot be read in place of the variable.
func (v *Variable) CheckStandIn(value *graph.Value) error {
	if (value.PerReplica && !v.Local) || !value.Equal(v.Type) {
		return fmt.Errorf("what stands in for variable %q must be a mirrored %v", v.Name, v.Type)
	}
	return nil
}

// stateOf returns the variable as the pass sees it.
func (p *Pass) stateOf(v *Variable) (*state, error) {
	if s := p.private[v]; s != nil {
		return s, nil
	}
	standIn := p.mode.Weights[v]
	if standIn == nil {
		return p.trace.stateOf(v), nil
	}
	if err := v.CheckStandIn(standIn); err != nil {
		return nil, err
	}
	p.private[v] = &state{current: standIn, snapshot: standIn}
	return p.private[v], nil
}

// Read returns a snapshot of the variable. In the cross-replica context and in
// inference, a replica-local variable reads as its aggregate.
func (p *Pass) Read(v *Variable) (*graph.Value, error) {
	t := p.trace
	s, err := p.stateOf(v)
	if err != nil {
		return nil, err
	}
	switch {
	case v.Local && t.cross && v.Aggregation == None:
		return nil, fmt.Errorf("replica-local variable %q has aggregation NONE, so it has no value in the cross-replica context; "+
			"give it an aggregation, or read it outside merge_call", v.Name)
	case v.Local && t.cross:
		return t.reduceOne(v.Aggregation, t.Op("stop_gradient", s.current))
	case v.Local && !p.mode.Training && p.private[v] == nil:
		return p.readAggregate(v, s.current)
	case s.snapshot == nil:
		s.snapshot = t.Op("stop_gradient", s.current) // a gradient ends at the read, not in an earlier write
		t.reads[v] = append(t.reads[v], s.snapshot)
	}
	return s.snapshot, t.Err()
}

// readAggregate reduces a replica-local variable once for the pass. It does so whatever the condition, as inference cannot change it.
func (p *Pass) readAggregate(v *Variable, own *graph.Value) (*graph.Value, error) {
	t := p.trace
	condition := t.condition
	t.condition = nil
	defer func() { t.condition = condition }()
	how := v.Aggregation
	if how == None {
		how = OnlyFirstReplica
	}
	aggregate, err := t.reduceOne(how, t.Op("stop_gradient", own))
	if err != nil {
		return nil, err
	}
	p.private[v] = &state{current: own, snapshot: aggregate}
	return aggregate, nil
}

// set makes value the variable's current one, with no aggregation and no condition.
func (p *Pass) set(v *Variable, value *graph.Value) {
	if p.mode.DiscardWrites && p.private[v] == nil {
		p.private[v] = &state{}
	}
	if s := p.private[v]; s != nil {
		s.set(value)
		return
	}
	if p.update != nil {
		p.update.noteWrite(v)
	} else {
		p.trace.writtenByPass[v] = true
	}
	p.trace.set(v, value)
}

// DiscardedWrites returns the last value of each variable whose writes stayed within the pass.
func (p *Pass) DiscardedWrites() map[*Variable]*graph.Value {
	values := map[*Variable]*graph.Value{}
	for v, s := range p.private {
		if s.written {
			values[v] = s.current
		}
	}
	return values
}

// applies returns the bool scalar that says whether the pass's writes count in this batch, or nil if they always do.
func (p *Pass) applies() *graph.Value {
	if p.update == nil {
		return nil
	}
	return p.update.applies
}

// Guard lets the nodes that are made until restore is called run only if they count: in the branch taken,
// and for an optimizer on a batch that ends in an update. It is for a plugin's own ops, whose results reach
// variables and other code only through the host's selects.
func (p *Pass) Guard() (restore func()) {
	t := p.trace
	conditions := [2]*graph.Value{p.applies(), t.condition}
	if t.guards[conditions] == nil { // nodes share a branch only if their guards are one value
		unguard := t.Guarded(nil)
		t.guards[conditions] = t.both(conditions[0], conditions[1])
		unguard()
	}
	return t.Guarded(t.guards[conditions])
}

// IsRandomKey reports whether a node is an input that Draw takes its keys from.
func IsRandomKey(n *graph.Node) bool {
	name := n.Attrs.Text("name")
	return n.Op.Name == "input" && (name == keyInput || name == sharedKeyInput)
}

// Draw is the pass's graph.RandomSource. Replicas get their own numbers, but the same ones in the cross-replica context.
// Draws are numbered within their scope, so that other layers do not disturb them.
func (p *Pass) Draw() (key *graph.Value, stream int) {
	t := p.trace
	scope := t.Origin.Scope
	p.draws[scope]++
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%s random%d", scope, p.draws[scope])
	stream = int(graph.Mix(hash.Sum64()+uint64(p.mode.Stream)*graph.NoiseStep) % tensor.MaxElements)
	if t.cross {
		return t.ScalarInput(sharedKeyInput, tensor.Int64, false), stream
	}
	return t.ScalarInput(keyInput, tensor.Int64, true), stream
}
