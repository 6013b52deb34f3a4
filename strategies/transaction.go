package strategies

// A step is one or more batches, and it takes effect whole or not at all. Each write is a select, and costly work behind one is skipped.
//
// Each update of a transaction takes its gradients through the same stages: reduce over the replicas, accumulate over the batches,
// undo the loss scale, check, clip. Its optimizer's writes are then gated: they count only on the step's last batch, and only
// if no gradient so far has overflowed. That is all that a lone update needs. Commit takes back whatever else a skipped step wrote:
// the state that layers moved, and the updates that came before the one that overflowed.
//
// A method takes its gradients itself, and its updates start at the check: see totals.go.

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// BatchInput names the input that holds StepPolicy.Batch in a method's step.
const BatchInput = "batch_in_step"

// StepPolicy is what all the updates of a step share.
type StepPolicy struct {
	// Accumulate is the number of batches in a step, and Batch the int32 position of this one, if there are several.
	Accumulate int
	Batch      *graph.Value
	// StepRows is the int32 number of rows in all those batches. Only a method's step needs it.
	StepRows *graph.Value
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
	// gated is the overflow that the last update knew of.
	gated   *graph.Value
	watched []watchedGradient

	// own is the pass of a method's own code, or nil. The fields below serve only a method.
	own *Update
	// backwardPasses and totals count those so far.
	backwardPasses, totals int
	timings                map[*graph.Node]timing
	err                    error
}

// Begin starts the step's transaction, which must be committed before the trace is finished.
func (t *Trace) Begin(policy StepPolicy) *Transaction {
	t.uncommitted++
	return &Transaction{trace: t, policy: policy, timings: map[*graph.Node]timing{}}
}

// Update is one optimizer's part of a transaction. The optimizer reads and writes through its Pass.
type Update struct {
	*Pass
	// Local holds this replica's gradients of the whole objective, in the order of the variables.
	Local []Gradient

	transaction *Transaction
	// The gradients are those of terms, unless a method gave them whole.
	terms []Term
	whole []sparseRows
	// reduced is set by Reduce.
	reduced  []Gradient
	clipping Clipping
	// applies says whether the writes count. It is nil until Reduce, and where they always do.
	applies *graph.Value
	// before holds the value that each variable had until the update wrote it, and written their order.
	before  map[*Variable]*graph.Value
	written []*Variable
}

// Open adds an update of the variables that the terms have gradients for. It sees what earlier updates wrote.
func (tx *Transaction) Open(terms []Term, clipping Clipping) *Update {
	u := tx.newUpdate()
	u.Local = tx.trace.addTerms(terms)
	u.terms = terms
	u.clipping = clipping
	tx.updates = append(tx.updates, u)
	return u
}

// newUpdate gives each update other random numbers than the earlier ones.
func (tx *Transaction) newUpdate() *Update {
	pass := tx.trace.NewPass(Mode{Training: true, Stream: len(tx.updates)})
	pass.update = &Update{Pass: pass, transaction: tx, before: map[*Variable]*graph.Value{}}
	return pass.update
}

// Written lists the variables that the update has written.
func (u *Update) Written() []*Variable { return u.written }

func (u *Update) noteWrite(v *Variable) {
	if u.before[v] == nil {
		u.before[v] = u.trace.stateOf(v).current
		u.written = append(u.written, v)
	}
}

// Reduce returns the gradients that the optimizer is to apply, in the order of Local. From then on, the update's
// writes take effect only on a batch that ends in an update. It needs the cross-replica context. Optimizers that
// share the update may each call it, and are clipped together.
func (u *Update) Reduce() ([]Gradient, error) {
	t, tx := u.trace, u.transaction
	if !t.cross {
		return nil, errNeedsCrossContext
	}
	if u.reduced != nil {
		return u.reduced, nil
	}
	sums, err := u.unscaledGradients()
	if err != nil {
		return nil, err
	}
	values := make([]*graph.Value, len(sums))
	for i, sum := range sums {
		values[i] = sum.values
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
	u.reduced = reduced
	return reduced, t.Err()
}

func (u *Update) unscaledGradients() ([]sparseRows, error) {
	if u.whole != nil {
		return u.whole, nil
	}
	sums, err := u.stepGradients()
	for i := range sums {
		sums[i].values = u.transaction.unscale(sums[i].values)
	}
	return sums, err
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
	last := tx.IsLastBatch()
	if tx.policy.LossScale == nil {
		return last
	}
	tx.noteOverflow(t.poison(gradients))
	tx.gated = tx.overflow
	return t.both(last, t.Op("is_finite", tx.overflow))
}

// noteOverflow takes a mirrored scalar that is NaN if the step must be skipped.
func (tx *Transaction) noteOverflow(poison *graph.Value) {
	t := tx.trace
	if t.condition != nil {
		poison = t.Mask(t.condition, poison)
	}
	if tx.overflow != nil {
		poison = t.Add(tx.overflow, poison)
	}
	tx.overflow = poison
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
	if tx.err == nil && tx.own != nil && tx.Batches() > 1 {
		tx.err = tx.carryState()
	}
	if tx.err != nil {
		return Outcome{}, tx.err
	}
	if tx.overflow == nil {
		return Outcome{Skipped: t.Scalar(tensor.Bool, 0), Poison: tx.checkWatched()}, t.Err()
	}
	skipped := t.both(tx.IsLastBatch(), t.Op("not", t.Op("is_finite", tx.overflow)))
	if err := tx.rollBack(skipped); err != nil {
		return Outcome{}, fmt.Errorf("undoing a skipped step: %w", err)
	}
	return Outcome{Skipped: skipped, Poison: tx.overflow}, t.Err()
}

// rollBack leaves alone what only the last update wrote, if its gate knew of every overflow.
func (tx *Transaction) rollBack(skipped *graph.Value) error {
	t := tx.trace
	ungated := slices.Clone(tx.updates)
	if tx.gated == tx.overflow {
		ungated = ungated[:len(ungated)-1]
	}
	if tx.own != nil {
		ungated = append(ungated, tx.own)
	}
	writtenEarlier := map[*Variable]bool{}
	for _, u := range ungated {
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
	if !tx.runsEachBatch() || !t.writtenByPass[v] { // updates write only in the last batch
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

// runsEachBatch reports whether the updates are run several times in a step. A method's are run once.
func (tx *Transaction) runsEachBatch() bool { return tx.Batches() > 1 && tx.own == nil }

// IsLastBatch returns nil if the updates run only once.
func (tx *Transaction) IsLastBatch() *graph.Value {
	if !tx.runsEachBatch() {
		return nil
	}
	return tx.isBatch(tx.policy.Accumulate - 1)
}
