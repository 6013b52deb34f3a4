package strategies

import (
	"errors"
	"fmt"
	"hash/fnv"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The inputs that a Program feeds by itself.
const (
	replicaInput    = "replica_id"
	localRowsInput  = "local_rows"
	globalRowsInput = "global_rows"
	keyInput        = "random_key"
	sharedKeyInput  = "shared_random_key"
)

// Trace records the step of every replica that has a given number of rows.
type Trace struct {
	graph.Builder
	strategy *Strategy
	rows     int
	// inference traces read aggregates and write nothing.
	inference bool
	cross     bool
	// condition holds inside conditionals, and applies when an optimizer's writes count. Nil is true.
	condition, applies *graph.Value

	inputs    map[string]*graph.Value
	counters  map[string]int
	requested map[*Variable]bool
	states    map[*Variable]*state
	written   []*Variable

	// watched holds the gradients for WatchUpdate. Under a loss scale, overflow has its result already.
	watched  []watchedGradient
	overflow *graph.Value
}

// state follows a variable through a trace.
type state struct {
	// forward is the value when the gradients were taken, or nil before that.
	initial, forward, current *graph.Value
	// reads lists the values that gradients are taken for, and latest is the one of current.
	reads   []*graph.Value
	latest  *graph.Value
	written bool
}

// NewTrace starts a trace in the replica context.
func (s *Strategy) NewTrace(rows int, inference bool) *Trace {
	t := &Trace{
		strategy: s, rows: rows, inference: inference,
		inputs: map[string]*graph.Value{}, counters: map[string]int{},
		requested: map[*Variable]bool{}, states: map[*Variable]*state{},
	}
	t.Randomness = t.randomness
	t.GuardIndices = func(indices *graph.Value) *graph.Value { return t.padUnless(t.condition, indices) }
	return t
}

// Strategy returns the strategy that the trace belongs to.
func (t *Trace) Strategy() *Strategy { return t.strategy }

// Rows returns the number of rows on the traced replica.
func (t *Trace) Rows() int { return t.rows }

// ScalarInput returns the scalar that the feeds supply under name.
func (t *Trace) ScalarInput(name string, dtype tensor.DType, perReplica bool) *graph.Value {
	if t.inputs[name] == nil {
		t.inputs[name] = t.Input(name, tensor.Type{DType: dtype}, perReplica)
	}
	return t.inputs[name]
}

// ReplicaID is this replica's number, from 0, as an int32.
func (t *Trace) ReplicaID() *graph.Value { return t.ScalarInput(replicaInput, tensor.Int32, true) }

// LocalRows is the number of rows on this replica, as an int32.
func (t *Trace) LocalRows() *graph.Value { return t.ScalarInput(localRowsInput, tensor.Int32, true) }

// GlobalRows is the number of rows on all replicas together, as an int32.
func (t *Trace) GlobalRows() *graph.Value { return t.ScalarInput(globalRowsInput, tensor.Int32, false) }

// nextName numbers the things of one sort within the current scope. The traces of
// all shard sizes agree on such names, and other layers do not disturb them.
func (t *Trace) nextName(sort string) string {
	name := t.Origin.Scope + " " + sort
	t.counters[name]++
	return fmt.Sprint(name, t.counters[name])
}

// randomness gives replicas their own numbers, but the same ones in the cross-replica context.
func (t *Trace) randomness() (*graph.Value, int) {
	hash := fnv.New64a()
	hash.Write([]byte(t.nextName("random")))
	stream := int(graph.Mix(hash.Sum64()) % tensor.MaxElements)
	if t.cross {
		return t.ScalarInput(sharedKeyInput, tensor.Int64, false), stream
	}
	return t.ScalarInput(keyInput, tensor.Int64, true), stream
}

// InCrossReplicaContext reports whether a merge call is open.
func (t *Trace) InCrossReplicaContext() bool { return t.cross }

// MergeCall enters the cross-replica context.
func (t *Trace) MergeCall() error {
	if t.cross {
		return errors.New("this is already the cross-replica context; merge calls do not nest")
	}
	if err := t.checkUniform(); err != nil {
		return err
	}
	t.cross = true
	return nil
}

// MergeReturn goes back to the replica context.
func (t *Trace) MergeReturn() { t.cross = false }

// Condition returns the bool scalar under which the current code takes effect, or nil if it always does.
func (t *Trace) Condition() *graph.Value { return t.condition }

// Assume makes writes and index checks depend on a bool scalar too, until leave is called.
func (t *Trace) Assume(condition *graph.Value) (leave func()) {
	outer := t.condition
	t.condition = t.both(outer, condition)
	return func() { t.condition = outer }
}

func (t *Trace) both(a, b *graph.Value) *graph.Value {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return t.Op("and", a, b)
}

// checkUniform refuses what all replicas must do together, where only some might.
func (t *Trace) checkUniform() error {
	if t.condition != nil && t.condition.PerReplica {
		return errors.New("all replicas must take part, but it is under a per-replica condition; " +
			"move it out of the conditional, or all_reduce the condition first")
	}
	return nil
}

// padUnless turns indices into padding unless condition holds.
func (t *Trace) padUnless(condition, indices *graph.Value) *graph.Value {
	if condition == nil {
		return indices
	}
	return t.Select(condition, indices, t.Like(indices, graph.Padding))
}

// Step is a finished trace.
type Step struct {
	graph     *graph.Graph
	rows      int
	requested map[*Variable]bool
}

// Graph returns what a replica computes.
func (s *Step) Graph() *graph.Graph { return s.graph }

// Finish ends the trace with the given outputs.
func (t *Trace) Finish(outputs ...*graph.Value) (*Step, error) {
	var updates []graph.Update
	for _, v := range t.written {
		updates = append(updates, graph.Update{Variable: v.storage, Value: t.states[v].current})
	}
	g, err := t.Builder.Finish(outputs, updates)
	if err != nil {
		return nil, err
	}
	return &Step{graph: g, rows: t.rows, requested: t.requested}, nil
}
