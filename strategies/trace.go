package strategies

import (
	"errors"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/memory"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The inputs that a Program feeds by itself.
const (
	replicaInput    = graph.ReplicaInput
	localRowsInput  = "local_rows"
	globalRowsInput = "global_rows"
	keyInput        = "random_key"
	sharedKeyInput  = "shared_random_key"
)

// Trace records the step of every replica that has a given number of rows. Its passes read and write the variables.
type Trace struct {
	graph.Builder
	strategy *Strategy
	rows     int
	// cross is set inside a merge call, and condition inside a conditional. Both end within the hook that began them.
	cross     bool
	condition *graph.Value
	// guards holds the conjunction of each pair of conditions that a pass has asked for.
	guards map[[2]*graph.Value]*graph.Value

	inputs map[string]*graph.Value
	// scatters counts those that need a collective, by scope.
	scatters map[string]int
	// requested holds the variables that any pass has asked for, and defined those that a training pass has.
	requested, defined map[*Variable]bool
	states             map[*Variable]*state
	// reads holds each variable's snapshots, for which its gradient is taken.
	reads map[*Variable][]*graph.Value
	// written is in the order of the first writes. writtenByPass marks those that something other than an optimizer wrote.
	written       []*Variable
	writtenByPass map[*Variable]bool
	// uncommitted counts the open transactions.
	uncommitted int
	// spanning is set while a method's own code runs, whose collectives also span the batches of a step.
	spanning *Transaction
}

// NewTrace starts a trace in the replica context.
func (s *Strategy) NewTrace(rows int) *Trace {
	t := &Trace{
		strategy: s, rows: rows, inputs: map[string]*graph.Value{}, scatters: map[string]int{},
		requested: map[*Variable]bool{}, defined: map[*Variable]bool{}, guards: map[[2]*graph.Value]*graph.Value{},
		states: map[*Variable]*state{}, reads: map[*Variable][]*graph.Value{}, writtenByPass: map[*Variable]bool{},
	}
	t.GuardIndices = func(indices *graph.Value) *graph.Value { return t.padUnless(t.condition, indices) }
	return t
}

func (t *Trace) stateOf(v *Variable) *state {
	if t.states[v] == nil {
		initial := t.Variable(v.storage)
		t.states[v] = &state{initial: initial, current: initial}
	}
	return t.states[v]
}

// set makes value what the step leaves in the variable.
func (t *Trace) set(v *Variable, value *graph.Value) {
	s := t.stateOf(v)
	if !s.written {
		t.written = append(t.written, v)
	}
	s.set(value)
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

// Rewrite returns the step with another graph, as graph.Rewrite makes it.
func (s *Step) Rewrite(rule func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error)) (*Step, error) {
	g, err := graph.Rewrite(s.graph, rule)
	if err != nil {
		return nil, err
	}
	return s.withGraph(g), nil
}

// withGraph returns the step that a pass has made of s.
func (s *Step) withGraph(g *graph.Graph) *Step {
	return &Step{graph: g, rows: s.rows, requested: s.requested}
}

// InBlocks returns the step with each wide head computed a block of rows at a time.
func (s *Step) InBlocks() (*Step, error) {
	g, err := memory.InBlocks(s.graph, memory.DefaultBlocks)
	if err != nil {
		return nil, err
	}
	return s.withGraph(g), nil
}

// SlicedEarly returns a step whose output is one row of a tensor, without computing the other rows where that is possible.
func (s *Step) SlicedEarly() (*Step, error) {
	g, err := memory.SliceEarly(s.graph)
	if err != nil {
		return nil, err
	}
	return s.withGraph(g), nil
}

// Finish ends the trace with the given outputs.
func (t *Trace) Finish(outputs ...*graph.Value) (*Step, error) {
	if t.uncommitted > 0 {
		return nil, errors.New("the step's updates were never committed")
	}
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
