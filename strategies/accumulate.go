package strategies

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// transient creates host state that goes with a variable. No plugin can name it, because of the dot.
func (t *Trace) transient(owner *Variable, name string, of tensor.Type, local bool) (*Variable, error) {
	return t.strategy.variable(VariableSpec{
		Type: of, Name: owner.Name + ":host." + name, Role: RoleTransient,
		Initializer: initializer.Spec{Type: "zeros"}, Local: local, ColocateWith: owner,
	})
}

// stepGradients returns the gradients of the step's batches on all replicas, which are complete on the
// last batch. A sparse gradient stays sparse, and its repeated indices are merged.
func (u *Update) stepGradients() ([]sparseRows, error) {
	t, tx := u.trace, u.transaction
	parts := map[*Variable][]sparseRows{}
	for i, term := range u.terms {
		suffix := termSuffix(i)
		sums, err := t.sumGradients(term.Gradients, suffix)
		if err == nil && tx.policy.Accumulate > 1 && len(sums) > 0 {
			err = tx.accumulateTerm(term, suffix, sums)
		}
		if err != nil {
			return nil, err
		}
		for j, gradient := range term.Gradients {
			parts[gradient.Variable] = append(parts[gradient.Variable], sums[j])
		}
	}
	totals := make([]sparseRows, len(u.Local))
	for i, gradient := range u.Local {
		totals[i] = t.addParts(gradient.Variable, parts[gradient.Variable])
	}
	return totals, t.Err()
}

// termSuffix tells a term's buffers from those of the other terms.
func termSuffix(term int) string {
	if term == 0 {
		return ""
	}
	return fmt.Sprint(".", term)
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
func (tx *Transaction) accumulateTerm(term Term, suffix string, sums []sparseRows) error {
	t := tx.trace
	var share *graph.Value
	weight := term.Weight
	if weight != nil {
		total, err := tx.addUp(term.Gradients[0].Variable, "weight"+suffix, weight)
		if err != nil {
			return err
		}
		// If no batch has any weight, the last one stands for all: its gradient still has the regularizers'.
		isEmpty := t.Op("equal", total, t.Like(total, 0))
		one := t.Like(total, 1)
		weight = t.Select(t.both(isEmpty, tx.IsLastBatch()), one, weight)
		share = t.Div(one, t.Select(isEmpty, one, total))
	}
	for i, sum := range sums {
		if weight != nil {
			sum.values = t.Mul(sum.values, weight)
		}
		sum, err := tx.accumulate(term.Gradients[i].Variable, suffix, sum)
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
func (tx *Transaction) accumulate(v *Variable, suffix string, sum sparseRows) (sparseRows, error) {
	if sum.indices == nil {
		total, err := tx.addUp(v, "gradient"+suffix, sum.values)
		return sparseRows{values: total}, err
	}
	indices, indicesErr := tx.collect(v, "indices"+suffix, sum.indices)
	values, valuesErr := tx.collect(v, "values"+suffix, sum.values)
	return sparseRows{indices, values}, errors.Join(indicesErr, valuesErr)
}

// addUp returns the sum of a value over the step's batches so far.
func (tx *Transaction) addUp(owner *Variable, name string, value *graph.Value) (*graph.Value, error) {
	t := tx.trace
	total, err := t.transient(owner, name, value.Type, false)
	if err != nil {
		return nil, err
	}
	value = t.Select(tx.isBatch(0), value, t.Add(t.stateOf(total).current, value))
	t.set(total, value)
	return value, nil
}

// collect stores this batch's value, and returns those of the step's batches joined along axis 0.
func (tx *Transaction) collect(owner *Variable, name string, value *graph.Value) (*graph.Value, error) {
	t := tx.trace
	shape := slices.Concat(tensor.Shape{tx.policy.Accumulate}, value.Shape)
	buffer, err := t.transient(owner, name, tensor.Type{DType: value.DType, Shape: shape}, false)
	if err != nil {
		return nil, err
	}
	all := t.Scatter("update", t.stateOf(buffer).current, tx.policy.Batch, value)
	t.set(buffer, all)
	return t.Reshape(all, value.Shape.With(0, tx.policy.Accumulate*value.Shape[0])), nil
}
