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

// VariableGradients returns this replica's gradients of loss, whose own gradient is seed, through every
// read of the variables so far. Variables that the loss does not depend on are left out.
func (t *Trace) VariableGradients(loss, seed *graph.Value, variables []*Variable) ([]Gradient, error) {
	var reads []*graph.Value
	for _, v := range variables {
		reads = append(reads, t.reads[v]...)
	}
	partials, err := t.Gradients(loss, seed, reads)
	if err != nil {
		return nil, err
	}
	var gradients []Gradient
	for _, v := range variables {
		count := len(t.reads[v])
		total := t.addPresent(partials[:count])
		partials = partials[count:]
		if total == nil {
			continue
		}
		gradient := Gradient{Variable: v, Dense: t.Op("per_replica", total)}
		gradient.Indices, gradient.Values, _ = t.SparseRows(total)
		gradients = append(gradients, gradient)
	}
	return gradients, t.Err()
}

// addPresent adds up the values that are not nil, and returns nil if there are none.
func (t *Trace) addPresent(values []*graph.Value) *graph.Value {
	var total *graph.Value
	for _, value := range values {
		if total == nil {
			total = value
		} else if value != nil {
			total = t.Add(total, value)
		}
	}
	return total
}

// addTerms returns this replica's gradients of the whole objective, in the order of the variables.
func (t *Trace) addTerms(terms []Term) []Gradient {
	if len(terms) == 1 {
		return terms[0].Gradients
	}
	parts := map[*Variable][]*graph.Value{}
	for _, term := range terms {
		for _, gradient := range term.Gradients {
			parts[gradient.Variable] = append(parts[gradient.Variable], gradient.Dense)
		}
	}
	var gradients []Gradient
	for _, v := range t.strategy.variables {
		if parts[v] != nil {
			gradients = append(gradients, Gradient{Variable: v, Dense: t.addPresent(parts[v])})
		}
	}
	return gradients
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
