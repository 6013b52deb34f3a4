package strategies

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// Assign replaces the variable's value (mode "update"), adds to it ("add") or
// subtracts from it ("sub"). value has the variable's shape, or is a scalar.
func (p *Pass) Assign(v *Variable, mode string, value *graph.Value) error {
	t := p.trace
	old, err := p.beginWrite(v, value)
	if err != nil {
		return err
	}
	if len(value.Shape) > 0 && !value.Shape.Equal(v.Shape) {
		return fmt.Errorf("variable %q has shape %v, but the value has %v", v.Name, v.Shape, value.Shape)
	}
	value = t.Cast(value, v.DType)
	switch {
	case !v.Local && !t.cross && v.Aggregation != None:
		value, err = t.reduceOne(v.Aggregation, value)
		if err != nil {
			return err
		}
	case v.Local && t.cross && v.Aggregation == Sum:
		value = t.onFirstReplica(value)
	}
	if mode != "update" {
		results, err := t.Apply(graph.Lookup(mode), []*graph.Value{old, value}, nil)
		if err != nil {
			return err
		}
		value = results[0]
	}
	value = t.BroadcastTo(value, v.Shape)
	condition := t.both(t.condition, p.applies())
	if condition != nil {
		value = t.Select(condition, value, old)
	}
	if v.Local {
		value = t.Op("per_replica", value)
	}
	p.set(v, value)
	return t.Err()
}

// beginWrite returns the value that a write changes. It refuses one that could leave a mirrored variable's copies unequal.
func (p *Pass) beginWrite(v *Variable, operands ...*graph.Value) (*graph.Value, error) {
	t := p.trace
	perReplica := slices.ContainsFunc(operands, func(operand *graph.Value) bool { return operand.PerReplica })
	switch {
	case !p.mode.Training:
		return nil, fmt.Errorf("variable %q is written during inference; write it only when training", v.Name)
	case t.cross && perReplica:
		return nil, fmt.Errorf("variable %q cannot take a per-replica value in the cross-replica context; reduce the value first", v.Name)
	case v.Local:
	case perReplica && v.Aggregation == None:
		return nil, fmt.Errorf("mirrored variable %q has aggregation NONE, so it cannot take a per-replica value; "+
			"reduce the value first, or give the variable an aggregation", v.Name)
	case t.checkUniform() != nil:
		return nil, fmt.Errorf("mirrored variable %q is written under a per-replica condition, so its copies would differ; "+
			"all_reduce the condition first, or make the variable replica-local", v.Name)
	}
	s, err := p.stateOf(v)
	if err != nil {
		return nil, err
	}
	return s.current, nil
}
