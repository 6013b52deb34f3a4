package strategies

// To a method, the batches of a step are further replicas: a total is a sum over the replicas and over the batches. So the
// method's code reads as if the step were one batch, and needs no gates. rounds.go runs such a trace one batch at a time.
//
// A value is whole if it is the same on every replica and in every batch, as a weight or a total is. A loss is a whole scalar.
// Each of the n copies of a loss gets 1/n of the seed, so that the total of a weight's local gradients is the loss's gradient.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// SpanBatches says whether collectives also span the batches of the step, until restore is called.
func (tx *Transaction) SpanBatches(spans bool) (restore func()) {
	t := tx.trace
	outer := t.spanning
	t.spanning = nil
	if spans {
		t.spanning = tx
	}
	return func() { t.spanning = outer }
}

// Batches returns the number of batches in the step.
func (tx *Transaction) Batches() int { return max(tx.policy.Accumulate, 1) }

// Shards returns the number of parts that a total has: one for each replica in each batch.
func (tx *Transaction) Shards() int { return tx.Batches() * tx.trace.strategy.Replicas() }

// Shard is the int32 position of this one among them.
func (tx *Transaction) Shard() *graph.Value {
	t := tx.trace
	earlier := t.Mul(tx.policy.Batch, t.Scalar(tensor.Int32, float64(t.strategy.Replicas())))
	return t.Add(earlier, t.ReplicaID())
}

// StepRows is the number of rows in all the step's batches, as an int32.
func (tx *Transaction) StepRows() *graph.Value {
	if tx.Batches() == 1 {
		return tx.trace.GlobalRows()
	}
	return tx.policy.StepRows
}

// IsWhole reports whether a value is the same on every replica and in every batch of the step.
func (tx *Transaction) IsWhole(value *graph.Value) bool {
	return !value.PerReplica && (tx.Batches() == 1 || !tx.timingOf(value).variesByBatch)
}

// Total returns the sum of each part over the replicas and the step's batches.
func (tx *Transaction) Total(parts ...*graph.Value) ([]*graph.Value, error) {
	defer tx.SpanBatches(true)()
	return tx.trace.reduce(Sum, parts...)
}

// total is Total for parts that a collective can take as they are.
func (tx *Transaction) total(parts []*graph.Value) ([]*graph.Value, error) {
	t := tx.trace
	totals := slices.Clone(t.Calls("all_reduce", nil, parts...)[:len(parts)])
	for i, sum := range totals {
		var err error
		totals[i], err = tx.SumOverBatches(sum)
		if err != nil {
			return nil, err
		}
	}
	return t.Totals(totals, parts, tx.totalGradient), t.Err()
}

// totalGradient is a total too. Where the upstream gradient is whole, as a loss's seed is, that takes no collective and no round.
func (tx *Transaction) totalGradient(upstream []*graph.Value) ([]*graph.Value, error) {
	t := tx.trace
	gradients := make([]*graph.Value, len(upstream))
	var parts []*graph.Value
	var positions []int
	for i, g := range upstream {
		switch {
		case g == nil:
		case tx.IsWhole(g):
			gradients[i] = t.Op("per_replica", t.Scale(g, float64(tx.Shards())))
		default:
			parts = append(parts, g)
			positions = append(positions, i)
		}
	}
	totals, err := tx.Total(parts...)
	if err != nil {
		return nil, err
	}
	for i, total := range totals {
		gradients[positions[i]] = t.Op("per_replica", total)
	}
	return gradients, nil
}

// joinRows returns mirrored rows of each of the step's batches, joined. Commit reports a failure.
func (tx *Transaction) joinRows(rows sparseRows) sparseRows {
	indices, indicesErr := tx.joinOverBatches(rows.indices)
	values, valuesErr := tx.joinOverBatches(rows.values)
	if err := cmp.Or(indicesErr, valuesErr); err != nil {
		tx.err = err
		return rows
	}
	return sparseRows{indices, values}
}

// joinOverBatches returns a mirrored value of each of the step's batches, joined along axis 0.
func (tx *Transaction) joinOverBatches(value *graph.Value) (*graph.Value, error) {
	t, batches := tx.trace, tx.Batches()
	if batches == 1 {
		return value, nil
	}
	stack := tensor.Type{DType: value.DType, Shape: slices.Concat(tensor.Shape{batches}, value.Shape)}
	all, err := tx.keep(stack, value, func(soFar *graph.Value) *graph.Value {
		return t.Scatter("update", soFar, tx.policy.Batch, value)
	})
	if err != nil {
		return nil, err
	}
	return t.Reshape(all, value.Shape.With(0, batches*value.Shape[0])), nil
}

// SumOverBatches returns the sum of a mirrored value over the step's batches. It has no gradient.
func (tx *Transaction) SumOverBatches(value *graph.Value) (*graph.Value, error) {
	t := tx.trace
	if tx.Batches() == 1 {
		return value, nil
	}
	return tx.keep(value.Type, value, func(soFar *graph.Value) *graph.Value {
		return t.Select(tx.isBatch(0), value, t.Add(soFar, value))
	})
}

// Weight is what a method takes a gradient for: a variable, through all its reads so far, or else a mirrored value.
type Weight struct {
	Variable *Variable
	Value    *graph.Value
}

// WeightGradients returns the gradients of a whole loss, which are whole and unscaled. Dense is nil where the loss has none.
func (tx *Transaction) WeightGradients(loss *graph.Value, weights []Weight) ([]Gradient, error) {
	t := tx.trace
	local, err := tx.localGradients(loss, weights)
	if err != nil {
		return nil, err
	}
	present := slices.DeleteFunc(slices.Clone(local), func(g Gradient) bool { return g.Dense == nil })
	defer tx.SpanBatches(true)()
	tx.backwardPasses++
	sums, err := t.sumGradients(present, fmt.Sprint(".pass", tx.backwardPasses))
	if err != nil {
		return nil, err
	}
	gradients := make([]Gradient, len(weights))
	var checked []*graph.Value
	for i, own := range local {
		if own.Dense == nil {
			continue
		}
		var values *graph.Value
		gradients[i], values = tx.unscaleTotal(own, sums[0])
		checked = append(checked, values)
		sums = sums[1:]
	}
	if tx.policy.LossScale != nil {
		tx.noteOverflow(t.poison(checked))
	}
	return gradients, t.Err()
}

// localGradients returns this shard's parts of the gradients, times the loss scale.
func (tx *Transaction) localGradients(loss *graph.Value, weights []Weight) ([]Gradient, error) {
	t := tx.trace
	reads := make([][]*graph.Value, len(weights))
	for i, w := range weights {
		reads[i] = []*graph.Value{w.Value}
		if w.Variable != nil {
			reads[i] = t.reads[w.Variable]
		}
	}
	partials, err := t.Gradients(loss, tx.seed(), slices.Concat(reads...))
	if err != nil {
		return nil, err
	}
	local := make([]Gradient, len(weights))
	for i, w := range weights {
		sum := t.addPresent(partials[:len(reads[i])])
		partials = partials[len(reads[i]):]
		if sum == nil {
			continue
		}
		local[i] = Gradient{Variable: w.Variable, Dense: t.Op("per_replica", sum)}
		if w.Variable != nil {
			local[i].Indices, local[i].Values, _ = t.SparseRows(sum)
		}
	}
	return local, t.Err()
}

// unscaleTotal turns the total of a local gradient into what a method sees. values is the smaller of its forms.
func (tx *Transaction) unscaleTotal(local Gradient, sum sparseRows) (total Gradient, values *graph.Value) {
	t, v := tx.trace, local.Variable
	if sum.indices == nil {
		values = tx.unscale(sum.values)
		return Gradient{Variable: v, Dense: t.Cast(values, local.Dense.DType)}, values
	}
	rows := t.addParts(v, []sparseRows{sum})
	zeros := t.Fill(tensor.Type{DType: tensor.Float32, Shape: v.Shape}, 0)
	dense := t.Scatter("add", zeros, rows.indices, rows.values)
	// Gathering rows from the replicas has no gradient, but the dense total has.
	dense = t.Totals([]*graph.Value{dense}, []*graph.Value{t.Cast(local.Dense, tensor.Float32)}, tx.totalGradient)[0]
	values = tx.unscale(rows.values)
	return Gradient{Variable: v, Dense: t.Cast(tx.unscale(dense), v.DType), Indices: rows.indices, Values: values}, values
}

// InputGradients returns the unscaled float32 gradients of a whole loss for values of this shard alone, and nil where it has none.
func (tx *Transaction) InputGradients(loss *graph.Value, inputs []*graph.Value) ([]*graph.Value, error) {
	t := tx.trace
	gradients, err := t.Gradients(loss, tx.seed(), inputs)
	if err != nil {
		return nil, err
	}
	var checked []*graph.Value
	for i, g := range gradients {
		if g != nil {
			gradients[i] = t.Op("per_replica", tx.unscale(t.Cast(g, tensor.Float32)))
			checked = append(checked, gradients[i])
		}
	}
	if tx.policy.LossScale == nil {
		return gradients, t.Err()
	}
	poison, err := tx.Total(t.poison(checked))
	if err != nil {
		return nil, err
	}
	tx.noteOverflow(poison[0])
	return gradients, t.Err()
}

func (tx *Transaction) seed() *graph.Value {
	t, share := tx.trace, 1/float64(tx.Shards())
	if tx.policy.LossScale == nil {
		return t.Scalar(tensor.Float32, share)
	}
	return t.Scale(tx.policy.LossScale, share)
}

// OpenOwn returns the pass of a method's own code. What it writes is undone with a skipped step.
func (tx *Transaction) OpenOwn() *Update {
	tx.own = tx.newUpdate()
	return tx.own
}

// OpenWhole adds an update by whole gradients that are not scaled. It sees what earlier updates wrote.
func (tx *Transaction) OpenWhole(gradients []Gradient, clipping Clipping) *Update {
	t := tx.trace
	u := tx.Open(nil, clipping)
	for _, g := range gradients {
		// An optimizer may look at its replica's gradient before it reduces them. Each gets an equal part.
		part := t.Op("per_replica", t.Scale(g.Dense, 1/float64(t.strategy.Replicas())))
		u.Local = append(u.Local, Gradient{Variable: g.Variable, Dense: part})

		rows := sparseRows{values: g.Dense}
		if g.Indices != nil {
			rows = sparseRows{g.Indices, g.Values}
		}
		rows.values = t.Cast(rows.values, tensor.Float32)
		if t.condition != nil { // what a branch computes when it is not taken must not pass for a divergence
			rows.values = t.Mask(t.condition, rows.values)
		}
		u.whole = append(u.whole, rows)
	}
	return u
}

// errShardsDiffer is for a method whose step has another form at another batch size.
var errShardsDiffer = errors.New("its means and gradients are not the same ones at every batch size, so they cannot be accumulated; " +
	"take them whatever the number of rows, even with none")
