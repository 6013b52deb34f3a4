package strategies

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Gradient is the gradient of one variable.
type Gradient struct {
	Variable *Variable
	// Dense is always set. It costs nothing unless it is used.
	Dense *graph.Value
	// Indices and Values are set when only some rows have a gradient.
	Indices, Values *graph.Value
}

// Term is a part of the objective, whose gradients are accumulated on their own.
type Term struct {
	Gradients []Gradient
	// Weight is a mirrored float32 scalar: what this batch counts for in the mean over the step's batches. With nil they are added up.
	Weight *graph.Value
}

// UpdatePolicy says what happens to gradients between their sum and the optimizer.
type UpdatePolicy struct {
	// Accumulate is the number of batches in a step, and Batch the int32 position of this one, if there are several.
	Accumulate int
	Batch      *graph.Value
	// Terms, when set, are what the gradients add up from. Otherwise all batches weigh the same.
	Terms []Term
	// Watched prepares for WatchUpdate.
	Watched bool
	// LossScale, when set, is divided out, and a step whose gradients are not finite is skipped.
	LossScale *graph.Value
	// At most one limit is above zero.
	ClipValue, ClipNorm, GlobalClipNorm float64
}

// VariableGradients returns this replica's gradients of loss, whose own gradient is
// seed. Variables that the loss does not depend on are left out. It ends the forward pass.
func (t *Trace) VariableGradients(loss, seed *graph.Value, variables []*Variable) ([]Gradient, error) {
	var reads []*graph.Value
	for _, v := range variables {
		reads = append(reads, t.stateOf(v).reads...)
	}
	partials, err := t.Gradients(loss, seed, reads)
	if err != nil {
		return nil, err
	}
	var gradients []Gradient
	for _, v := range variables {
		var total *graph.Value
		count := len(t.stateOf(v).reads)
		for _, partial := range partials[:count] {
			if total == nil {
				total = partial
			} else if partial != nil {
				total = t.Add(total, partial)
			}
		}
		if partials = partials[count:]; total != nil {
			gradient := Gradient{Variable: v, Dense: t.Op("per_replica", total)}
			gradient.Indices, gradient.Values, _ = t.SparseRows(total)
			gradients = append(gradients, gradient)
		}
	}
	for _, s := range t.states {
		s.forward = s.current
	}
	return gradients, t.Err()
}

// AddTerms returns this replica's gradients of the whole objective, in the order of the variables.
func (t *Trace) AddTerms(terms []Term) []Gradient {
	if len(terms) == 1 {
		return terms[0].Gradients
	}
	totals := map[*Variable]*graph.Value{}
	for _, term := range terms {
		for _, gradient := range term.Gradients {
			total := gradient.Dense
			if earlier := totals[gradient.Variable]; earlier != nil {
				total = t.Add(earlier, total)
			}
			totals[gradient.Variable] = total
		}
	}
	var gradients []Gradient
	for _, v := range t.strategy.variables {
		if totals[v] != nil {
			gradients = append(gradients, Gradient{Variable: v, Dense: totals[v]})
		}
	}
	return gradients
}

// ReduceGradients sums gradients over the replicas and prepares them as policy
// says. From then on, writes take effect only on a batch that ends in an update.
// skipped is nil without a loss scale. It needs the cross-replica context.
func (t *Trace) ReduceGradients(local []Gradient, policy UpdatePolicy) (reduced []Gradient, skipped *graph.Value, err error) {
	if !t.cross {
		return nil, nil, errNeedsCrossContext
	}
	writtenBefore := t.written
	sums, err := t.stepGradients(local, policy)
	if err != nil {
		return nil, nil, err
	}
	values := make([]*graph.Value, len(sums))
	for i := range sums {
		values[i] = sums[i].values
		if policy.LossScale != nil {
			values[i] = t.Mul(values[i], t.Div(t.Like(policy.LossScale, 1), policy.LossScale))
		}
	}
	if skipped, err = t.decide(values, writtenBefore, policy); err != nil {
		return nil, nil, err
	}
	for i, value := range t.clip(values, policy) {
		gradient := Gradient{Variable: local[i].Variable, Dense: t.Cast(value, local[i].Variable.DType)}
		if policy.Watched && policy.LossScale == nil {
			gradient.Dense = t.watch(gradient.Variable, gradient.Dense, sums[i].indices != nil)
		}
		if sums[i].indices != nil {
			gradient.Indices, gradient.Values = sums[i].indices, gradient.Dense
			gradient.Dense = t.Scatter("add", t.Fill(gradient.Variable.Type, 0), gradient.Indices, gradient.Values)
		}
		reduced = append(reduced, gradient)
	}
	return reduced, skipped, t.Err()
}

// sumGradients runs one collective for the dense gradients and one for the
// sparse. The results are float32, and a dense one has no indices. suffix tells the terms apart.
func (t *Trace) sumGradients(local []Gradient, suffix string) ([]sparseRows, error) {
	var dense []*graph.Value
	var sparse []sparseRows
	for _, gradient := range local {
		if gradient.Indices == nil {
			dense = append(dense, t.Cast(gradient.Dense, tensor.Float32))
			continue
		}
		rows, err := t.padRows(gradient.Variable.Name+suffix, sparseRows{gradient.Indices, t.Cast(gradient.Values, tensor.Float32)})
		if err != nil {
			return nil, fmt.Errorf("the gradient of %q: %w", gradient.Variable.Name, err)
		}
		sparse = append(sparse, rows)
	}
	dense, err := t.reduce(Sum, dense...)
	if err != nil {
		return nil, err
	}
	sparse = t.gatherRows(sparse...)
	sums := make([]sparseRows, len(local))
	for i, gradient := range local {
		if gradient.Indices == nil {
			sums[i].values, dense = dense[0], dense[1:]
		} else {
			sums[i], sparse = sparse[0], sparse[1:]
		}
	}
	return sums, t.Err()
}
