package strategies

import (
	"errors"
	"slices"
	"strings"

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

// stepGradients returns the gradients of the step's batches on all replicas, which are complete on the
// last batch. A sparse gradient stays sparse, and its repeated indices are merged.
func (t *Trace) stepGradients(local []Gradient, policy UpdatePolicy) ([]sparseRows, error) {
	terms := policy.Terms
	if terms == nil {
		terms = []Term{{Gradients: local, Weight: t.Scalar(tensor.Float32, 1)}}
	}
	parts := map[*Variable][]sparseRows{}
	for i, term := range terms {
		suffix := strings.Repeat("'", i)
		sums, err := t.sumGradients(term.Gradients, suffix)
		if err == nil && policy.Accumulate > 1 && len(sums) > 0 {
			err = t.accumulateTerm(term, suffix, sums, policy)
		}
		if err != nil {
			return nil, err
		}
		for j, gradient := range term.Gradients {
			parts[gradient.Variable] = append(parts[gradient.Variable], sums[j])
		}
	}
	totals := make([]sparseRows, len(local))
	for i, gradient := range local {
		totals[i] = t.addParts(gradient.Variable, parts[gradient.Variable])
	}
	return totals, t.Err()
}

// addParts adds up a variable's gradients. The sum is sparse if they all are.
func (t *Trace) addParts(v *Variable, parts []sparseRows) sparseRows {
	var dense *graph.Value
	var indices, values []*graph.Value
	for _, part := range parts {
		switch {
		case part.indices != nil:
			indices = append(indices, part.indices)
			values = append(values, part.values)
		case dense == nil:
			dense = part.values
		default:
			dense = t.Add(dense, part.values)
		}
	}
	switch {
	case indices == nil:
		return sparseRows{values: dense}
	case dense != nil:
		return sparseRows{values: t.Scatter("add", dense, t.Concat(0, indices...), t.Concat(0, values...))}
	}
	merged := t.Calls("merge_rows", graph.Attrs{"rows": v.Shape[0]}, t.Concat(0, indices...), t.Concat(0, values...))
	return sparseRows{merged[0], merged[1]}
}

// accumulateTerm replaces each of a batch's sums by that of the step's batches so far, or by their weighted mean.
func (t *Trace) accumulateTerm(term Term, suffix string, sums []sparseRows, policy UpdatePolicy) error {
	var share *graph.Value
	weight := term.Weight
	if weight != nil {
		total, err := t.addUp(term.Gradients[0].Variable, "weight"+suffix, weight, policy)
		if err != nil {
			return err
		}
		// If no batch has any weight, the last one stands for all: its gradient still has the regularizers'.
		isEmpty, one := t.Op("equal", total, t.Like(total, 0)), t.Like(total, 1)
		weight = t.Select(t.both(isEmpty, t.isBatch(policy, policy.Accumulate-1)), one, weight)
		share = t.Div(one, t.Select(isEmpty, one, total))
	}
	for i, sum := range sums {
		if weight != nil {
			sum.values = t.Mul(sum.values, weight)
		}
		sum, err := t.accumulate(term.Gradients[i].Variable, suffix, sum, policy)
		if err != nil {
			return err
		}
		if weight != nil {
			sum.values = t.Mul(sum.values, share)
		}
		sums[i] = sum
	}
	return nil
}

// accumulate returns the sum of a gradient over the step's batches so far.
func (t *Trace) accumulate(v *Variable, suffix string, sum sparseRows, policy UpdatePolicy) (sparseRows, error) {
	if sum.indices == nil {
		total, err := t.addUp(v, "gradient"+suffix, sum.values, policy)
		return sparseRows{values: total}, err
	}
	indices, indicesErr := t.collect(v, "indices"+suffix, sum.indices, policy)
	values, valuesErr := t.collect(v, "values"+suffix, sum.values, policy)
	return sparseRows{indices, values}, errors.Join(indicesErr, valuesErr)
}

// addUp returns the sum of a value over the step's batches so far.
func (t *Trace) addUp(owner *Variable, name string, value *graph.Value, policy UpdatePolicy) (*graph.Value, error) {
	total, err := t.transient(owner, name, value.Type, false)
	if err != nil {
		return nil, err
	}
	value = t.Select(t.isBatch(policy, 0), value, t.Add(t.stateOf(total).current, value))
	t.set(total, value)
	return value, nil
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
		t.overflow = t.poison(gradients)
		finite := t.Op("is_finite", t.overflow)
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
