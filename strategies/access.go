package strategies

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
)

func (t *Trace) stateOf(v *Variable) *state {
	if t.states[v] == nil {
		initial := t.Variable(v.storage)
		t.states[v] = &state{initial: initial, current: initial}
	}
	return t.states[v]
}

// Read returns a snapshot of the variable. In the cross-replica context and in
// inference, a replica-local variable reads as its aggregate.
func (t *Trace) Read(v *Variable) (*graph.Value, error) {
	s := t.stateOf(v)
	switch {
	case v.Local && t.cross && v.Aggregation == None:
		return nil, fmt.Errorf("replica-local variable %q has aggregation NONE, so it has no value in the cross-replica context; "+
			"give it an aggregation, or read it outside merge_call", v.Name)
	case v.Local && t.cross:
		return t.reduceOne(v.Aggregation, t.Op("stop_gradient", s.current))
	case s.latest != nil:
		return s.latest, nil
	case v.Local && t.inference:
		// The aggregate is taken whatever the condition, as it cannot change during inference.
		condition := t.condition
		t.condition = nil
		defer func() { t.condition = condition }()
		how := v.Aggregation
		if how == None {
			how = OnlyFirstReplica
		}
		var err error
		s.latest, err = t.reduceOne(how, s.current)
		return s.latest, err
	}
	s.latest = t.Op("stop_gradient", s.current) // a gradient ends at the read, not in an earlier write
	s.reads = append(s.reads, s.latest)
	return s.latest, t.Err()
}

// Substitute makes later reads of a mirrored variable give value, without writing it.
func (t *Trace) Substitute(v *Variable, value *graph.Value) error {
	if value.PerReplica || !value.Equal(v.Type) {
		return fmt.Errorf("what stands in for variable %q must be a mirrored %v", v.Name, v.Type)
	}
	t.stateOf(v).latest = value
	return nil
}

// set makes value the variable's current one, with no aggregation and no condition.
func (t *Trace) set(v *Variable, value *graph.Value) {
	s := t.stateOf(v)
	if !s.written {
		t.written = append(t.written, v)
	}
	s.current, s.latest, s.written = value, nil, true
}

// Assign replaces the variable's value (mode "update"), adds to it ("add") or
// subtracts from it ("sub"). value has the variable's shape, or is a scalar.
func (t *Trace) Assign(v *Variable, mode string, value *graph.Value) error {
	if err := t.checkWrite(v, value); err != nil {
		return err
	}
	if len(value.Shape) > 0 && !value.Shape.Equal(v.Shape) {
		return fmt.Errorf("variable %q has shape %v, but the value has %v", v.Name, v.Shape, value.Shape)
	}
	value = t.Cast(value, v.DType)
	switch {
	case !v.Local && !t.cross && v.Aggregation != None:
		var err error
		if value, err = t.reduceOne(v.Aggregation, value); err != nil {
			return err
		}
	case v.Local && t.cross && v.Aggregation == Sum:
		value = t.onFirstReplica(value)
	}
	old := t.stateOf(v).current
	if mode != "update" {
		results, err := t.Apply(graph.Lookup(mode), []*graph.Value{old, value}, nil)
		if err != nil {
			return err
		}
		value = results[0]
	}
	value = t.BroadcastTo(value, v.Shape)
	if condition := t.both(t.condition, t.applies); condition != nil {
		value = t.Select(condition, value, old)
	}
	if v.Local {
		value = t.Op("per_replica", value)
	}
	t.set(v, value)
	return t.Err()
}

// checkWrite refuses a write that could leave a mirrored variable's copies unequal.
func (t *Trace) checkWrite(v *Variable, operands ...*graph.Value) error {
	if t.inference {
		return fmt.Errorf("variable %q is written during inference; write it only when training", v.Name)
	}
	perReplica := false
	for _, operand := range operands {
		perReplica = perReplica || operand.PerReplica
	}
	switch {
	case t.cross && perReplica:
		return fmt.Errorf("variable %q cannot take a per-replica value in the cross-replica context; reduce the value first", v.Name)
	case v.Local:
		return nil
	case perReplica && v.Aggregation == None:
		return fmt.Errorf("mirrored variable %q has aggregation NONE, so it cannot take a per-replica value; "+
			"reduce the value first, or give the variable an aggregation", v.Name)
	case t.checkUniform() != nil:
		return fmt.Errorf("mirrored variable %q is written under a per-replica condition, so its copies would differ; "+
			"all_reduce the condition first, or make the variable replica-local", v.Name)
	}
	return nil
}
