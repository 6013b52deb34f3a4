package strategies

// A step is one or more batches, and it takes effect whole or not at all. A graph cannot branch, so that is done with selects.
//
// Each update of a transaction takes its gradients through the same stages: reduce over the replicas, accumulate over the batches,
// undo the loss scale, check, clip. Its optimizer's writes are then gated: they count only on the step's last batch, and only
// if no gradient so far has overflowed. That is all that a lone update needs. Commit takes back whatever else a skipped step wrote:
// the state that layers moved, and the updates that came before the one that overflowed.

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// StepPolicy is what all the updates of a step share.
type StepPolicy struct {
	// Accumulate is the number of batches in a step, and Batch the int32 position of this one, if there are several.
	Accumulate int
	Batch      *graph.Value
	// LossScale, when set, is divided out, and a step whose gradients are not finite is skipped.
	LossScale *graph.Value
	// Watch asks for Outcome.Poison in a step without a loss scale too.
	Watch bool
}

// Transaction holds the updates of one step.
type Transaction struct {
	trace   *Trace
	policy  StepPolicy
	updates []*Update
	// overflow is NaN if a gradient so far is not finite. It is nil without a loss scale.
	overflow *graph.Value
	watched  []watchedGradient
}

// Begin starts the step's transaction, which must be committed before the trace is finished.
func (t *Trace) Begin(policy StepPolicy) *Transaction {
	t.uncommitted++
	return &Transaction{trace: t, policy: policy}
}

// Update is one optimizer's part of a transaction. The optimizer reads and writes through its Pass.
type Update struct {
	*Pass
	// Local holds this replica's gradients of the whole objective, in the order of the variables.
	Local []Gradient

	transaction *Transaction
	// position counts the transaction's earlier updates.
	position int
	terms    []Term
	clipping Clipping
	// applies says whether the writes count. It is nil until Reduce, and where they always do.
	applies *graph.Value
	// before holds the value that each variable had until the update wrote it, and written their order.
	before  map[*Variable]*graph.Value
	written []*Variable
}

// Open adds an update of the variables that the terms have gradients for. It sees what earlier updates wrote.
func (tx *Transaction) Open(terms []Term, clipping Clipping) *Update {
	u := &Update{
		Pass: tx.trace.NewPass(Mode{Training: true}), Local: tx.trace.addTerms(terms),
		transaction: tx, position: len(tx.updates), terms: terms, clipping: clipping, before: map[*Variable]*graph.Value{},
	}
	u.update = u
	tx.updates = append(tx.updates, u)
	return u
}

func (u *Update) noteWrite(v *Variable) {
	if u.before[v] == nil {
		u.before[v] = u.trace.stateOf(v).current
		u.written = append(u.written, v)
	}
}

// Reduce returns the gradients that the optimizer is to apply, in the order of Local. From then on, the update's
// writes take effect only on a batch that ends in an update. It needs the cross-replica context.
func (u *Update) Reduce() ([]Gradient, error) {
	t, tx := u.trace, u.transaction
	if !t.cross {
		return nil, errNeedsCrossContext
	}
	sums, err := u.stepGradients()
	if err != nil {
		return nil, err
	}
	values := make([]*graph.Value, len(sums))
	for i, sum := range sums {
		values[i] = tx.unscale(sum.values)
	}
	u.gate(tx.check(values))

	reduced := make([]Gradient, len(sums))
	for i, value := range t.clip(values, u.clipping) {
		v, indices := u.Local[i].Variable, sums[i].indices
		value = tx.watch(v, t.Cast(value, v.DType), indices != nil)
		reduced[i] = Gradient{Variable: v, Dense: value}
		if indices != nil {
			dense := t.Scatter("add", t.Fill(v.Type, 0), indices, value)
			reduced[i] = Gradient{Variable: v, Dense: dense, Indices: indices, Values: value}
		}
	}
	return reduced, t.Err()
}

func (tx *Transaction) unscale(gradient *graph.Value) *graph.Value {
	t, scale := tx.trace, tx.policy.LossScale
	if scale == nil {
		return gradient
	}
	return t.Mul(gradient, t.Div(t.Like(scale, 1), scale))
}

// check returns whether an update with these gradients applies, or nil if it always does.
func (tx *Transaction) check(gradients []*graph.Value) *graph.Value {
	t := tx.trace
	last := tx.isLastBatch()
	if tx.policy.LossScale == nil {
		return last
	}
	poison := t.poison(gradients)
	if tx.overflow != nil {
		poison = t.Add(tx.overflow, poison)
	}
	tx.overflow = poison
	return t.both(last, t.Op("is_finite", poison))
}

// gate makes the update's writes depend on applies, also those that the optimizer made before it reduced the gradients.
func (u *Update) gate(applies *graph.Value) {
	if applies == nil {
		return
	}
	t := u.trace
	u.applies = applies
	for _, v := range u.written {
		t.set(v, t.Select(applies, t.stateOf(v).current, u.before[v]))
	}
}

// Outcome holds a batch's mirrored scalars that tell the host how its step went.
type Outcome struct {
	// Skipped is a bool: the batch was the step's last, and a gradient overflowed under the loss scale.
	Skipped *graph.Value
	// Poison is NaN if a gradient or an updated weight is not finite, and else 0. Under a loss scale it is about the gradients alone.
	Poison *graph.Value
}

// Commit ends the transaction. If the step is skipped, every variable is left as it was before the step's first batch.
func (tx *Transaction) Commit() (Outcome, error) {
	t := tx.trace
	t.uncommitted--
	if tx.overflow == nil {
		return Outcome{Skipped: t.Scalar(tensor.Bool, 0), Poison: tx.checkWatched()}, t.Err()
	}
	skipped := t.both(tx.isLastBatch(), t.Op("not", t.Op("is_finite", tx.overflow)))
	if err := tx.rollBack(skipped); err != nil {
		return Outcome{}, fmt.Errorf("undoing a skipped step: %w", err)
	}
	return Outcome{Skipped: skipped, Poison: tx.overflow}, t.Err()
}

// rollBack leaves alone what only the last update wrote, as its gate knew of every overflow.
func (tx *Transaction) rollBack(skipped *graph.Value) error {
	t := tx.trace
	writtenEarlier := map[*Variable]bool{}
	for _, u := range tx.updates[:len(tx.updates)-1] {
		for _, v := range u.written {
			writtenEarlier[v] = true
		}
	}
	for _, v := range t.written {
		if !t.writtenByPass[v] && !writtenEarlier[v] {
			continue
		}
		before, err := tx.valueBeforeStep(v)
		if err != nil {
			return err
		}
		t.set(v, t.Select(skipped, before, t.stateOf(v).current))
	}
	return nil
}

// valueBeforeStep is what the variable held before the step's first batch.
func (tx *Transaction) valueBeforeStep(v *Variable) (*graph.Value, error) {
	t := tx.trace
	initial := t.stateOf(v).initial
	if tx.policy.Accumulate <= 1 || !t.writtenByPass[v] { // updates write only in the last batch
		return initial, nil
	}
	saved, err := t.transient(v, "saved", v.Type, v.Local)
	if err != nil {
		return nil, err
	}
	value := t.Select(tx.isBatch(0), initial, t.stateOf(saved).current)
	t.set(saved, value)
	return value, nil
}

func (tx *Transaction) isBatch(position int) *graph.Value {
	t, batch := tx.trace, tx.policy.Batch
	return t.Op("equal", batch, t.Like(batch, float64(position)))
}

// isLastBatch returns nil if a step has only one.
func (tx *Transaction) isLastBatch() *graph.Value {
	if tx.policy.Accumulate <= 1 {
		return nil
	}
	return tx.isBatch(tx.policy.Accumulate - 1)
}
