package strategies

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A gradient that is not finite must show in the step that made it, and must leave weights behind from which that step can be
// repeated to find the cause. A check before the update would read every gradient once more, and keep them all in memory
// together. So both are done element by element, in ops that a device fuses into the optimizer's own loop.

// watchedGradient is a reduced gradient, or the values of a sparse one.
type watchedGradient struct {
	variable *Variable
	values   *graph.Value
	sparse   bool
}

// watch notes a gradient for checkWatched, and returns what the optimizer is to get.
func (tx *Transaction) watch(v *Variable, values *graph.Value, sparse bool) *graph.Value {
	if !tx.policy.Watch || tx.policy.LossScale != nil {
		return values
	}
	t := tx.trace
	tx.watched = append(tx.watched, watchedGradient{v, values, sparse})
	if sparse { // a select on the weights would walk the whole table
		return t.Mask(t.Op("is_finite", values), values)
	}
	return values
}

// checkWatched returns NaN if a gradient or an updated weight is not finite, and else 0. Such a weight keeps its old value.
func (tx *Transaction) checkWatched() *graph.Value {
	t := tx.trace
	var checked []*graph.Value
	for _, w := range tx.watched {
		s := t.stateOf(w.variable)
		if w.sparse || !s.written {
			checked = append(checked, w.values)
			continue
		}
		both := t.Add(t.Cast(w.values, tensor.Float32), t.Cast(s.current, tensor.Float32))
		t.set(w.variable, t.Select(t.Op("is_finite", both), s.current, s.initial))
		checked = append(checked, both)
	}
	return t.poison(checked)
}

// poison returns NaN if any of the values has an element that is not finite, and else 0.
func (t *Trace) poison(values []*graph.Value) *graph.Value {
	sums := make([]*graph.Value, len(values))
	for i, v := range values {
		sums[i] = t.Sum(t.Scale(t.Cast(v, tensor.Float32), 0))
	}
	total := t.Scalar(tensor.Float32, 0)
	for _, sum := range sums {
		total = t.Add(total, sum)
	}
	return total
}
