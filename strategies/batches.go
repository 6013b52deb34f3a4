package strategies

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// This file makes one all-or-nothing step out of one or more batches.

// transient creates host state that goes with a variable. No plugin can name it, because of the dot.
func (t *Trace) transient(owner *Variable, name string, of tensor.Type, local bool) (*Variable, error) {
	return t.CreateVariable(VariableSpec{
		Type: of, Name: owner.Name + ":host." + name, Role: RoleTransient,
		Initializer: initializer.Spec{Type: "zeros"}, Local: local, ColocateWith: owner,
	})
}

func (t *Trace) isBatch(policy UpdatePolicy, position int) *graph.Value {
	return t.Op("equal", policy.Batch, t.Like(policy.Batch, float64(position)))
}

// accumulate returns the mean gradient of the step's batches, which is complete on
// the last one. A sparse gradient stays sparse, and its repeated indices are merged.
func (t *Trace) accumulate(v *Variable, sum sparseRows, policy UpdatePolicy) (sparseRows, error) {
	switch {
	case policy.Accumulate > 1 && sum.indices == nil:
		total, err := t.transient(v, "gradient", sum.values.Type, false)
		if err != nil {
			return sum, err
		}
		sum.values = t.Select(t.isBatch(policy, 0), sum.values, t.Add(t.stateOf(total).current, sum.values))
		t.set(total, sum.values)
	case policy.Accumulate > 1:
		indices, indicesErr := t.collect(v, "indices", sum.indices, policy)
		values, valuesErr := t.collect(v, "values", sum.values, policy)
		if err := errors.Join(indicesErr, valuesErr); err != nil {
			return sum, err
		}
		sum = sparseRows{indices, values}
	}
	if sum.indices != nil {
		merged := t.Calls("merge_rows", graph.Attrs{"rows": v.Shape[0]}, sum.indices, sum.values)
		sum = sparseRows{merged[0], merged[1]}
	}
	sum.values = t.Scale(sum.values, 1/float64(max(policy.Accumulate, 1)))
	return sum, nil
}

// collect stores this batch's value, and returns those of the step's batches joined along axis 0.
func (t *Trace) collect(owner *Variable, name string, value *graph.Value, policy UpdatePolicy) (*graph.Value, error) {
	shape := slices.Concat(tensor.Shape{policy.Accumulate}, value.Shape)
	buffer, err := t.transient(owner, name, tensor.Type{DType: value.DType, Shape: shape}, false)
	if err != nil {
		return nil, err
	}
	all := t.Scatter("update", t.stateOf(buffer).current, policy.Batch, value)
	t.set(buffer, all)
	return t.Reshape(all, value.Shape.With(0, policy.Accumulate*value.Shape[0])), nil
}

// decide works out whether this batch updates or skips, and takes back the writes so far that should not stand.
func (t *Trace) decide(gradients []*graph.Value, written []*Variable, policy UpdatePolicy) (skipped *graph.Value, err error) {
	var last *graph.Value
	if policy.Accumulate > 1 {
		last = t.isBatch(policy, policy.Accumulate-1)
	}
	if t.applies = last; policy.LossScale != nil {
		overflows := t.Scalar(tensor.Float32, 0)
		for _, g := range gradients {
			overflows = t.Add(overflows, t.Sum(t.Select(t.Op("is_finite", g), t.Like(g, 0), t.Like(g, 1))))
		}
		finite := t.Op("equal", overflows, t.Like(overflows, 0))
		t.applies, skipped = t.both(last, finite), t.both(last, t.Op("not", finite))
	}
	if t.applies == nil {
		return nil, nil
	}
	for _, v := range written {
		s := t.stateOf(v)
		value, forward := s.current, s.forward
		if forward == nil {
			forward = s.initial
		}
		if value != forward { // the optimizer wrote it before it reduced the gradients
			value = t.Select(t.applies, value, forward)
		}
		if skipped != nil && forward != s.initial {
			before, err := t.valueBeforeStep(v, policy)
			if err != nil {
				return nil, err
			}
			value = t.Select(skipped, before, value)
		}
		t.set(v, value)
	}
	return skipped, nil
}

// valueBeforeStep is what the variable held before the step's first batch.
func (t *Trace) valueBeforeStep(v *Variable, policy UpdatePolicy) (*graph.Value, error) {
	if policy.Accumulate <= 1 {
		return t.stateOf(v).initial, nil
	}
	saved, err := t.transient(v, "saved", v.Type, v.Local)
	if err != nil {
		return nil, err
	}
	value := t.Select(t.isBatch(policy, 0), t.stateOf(v).initial, t.stateOf(saved).current)
	t.set(saved, value)
	return value, nil
}
