package model

import (
	"context"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// The scores that the host reports itself.
const (
	lossScore       = "loss"
	accuracyScore   = "accuracy"
	maeScore        = "mae"
	perplexityScore = "perplexity"
)

// Ratio is a sum, and the count that divides it.
type Ratio struct {
	Sum, Count float64
}

func (r Ratio) mean() float64 { return r.Sum / r.Count }

func (r *Ratio) add(other Ratio) {
	r.Sum += other.Sum
	r.Count += other.Count
}

// Totals are sums over the rows of some batches, or over their positions. What is masked or ignored is in none of them.
type Totals struct {
	// Losses has the weighted values of each of the job's losses.
	Losses []Ratio
	// Measures has, for each loss, its right predictions if its labels are classes, or its absolute error in a regression.
	Measures []Ratio
	// Added has the losses that components add, over the rows.
	Added Ratio
	// CrossEntropy is that of a language model's tokens, without the weights or the smoothing that a loss may add.
	CrossEntropy Ratio
	// Metrics follows the order of the job's. One that tallies counts nothing until Model.Conclude gives it its result, once.
	Metrics []Ratio
	// Confusion is that of Model.ConfusionTarget.
	Confusion Confusion

	rows int
	// tallies has an entry for each of Metrics, which is empty unless that one tallies.
	tallies []trace.Tallied
}

// Add adds the totals of another batch.
func (t *Totals) Add(other Totals) {
	t.Losses = addRatios(t.Losses, other.Losses)
	t.Measures = addRatios(t.Measures, other.Measures)
	t.Metrics = addRatios(t.Metrics, other.Metrics)
	t.Added.add(other.Added)
	t.CrossEntropy.add(other.CrossEntropy)
	t.Confusion.add(other.Confusion)
	t.rows += other.rows
	if t.tallies == nil {
		t.tallies = make([]trace.Tallied, len(other.tallies))
	}
	for i, tallied := range other.tallies {
		t.tallies[i].Add(tallied)
	}
}

func addRatios(totals, batch []Ratio) []Ratio {
	if totals == nil {
		return slices.Clone(batch)
	}
	for i, ratio := range batch {
		totals[i].add(ratio)
	}
	return totals
}

// outputReader goes through the outputs of one replica.
type outputReader []*tensor.Tensor

func (r *outputReader) next() *tensor.Tensor {
	output := (*r)[0]
	*r = (*r)[1:]
	return output
}

func (r *outputReader) nextRatio() Ratio { return Ratio{Sum: r.next().At(0), Count: r.next().At(0)} }

// Evaluate runs one batch in inference mode, with the optimizer's evaluation weights.
func (m *Model) Evaluate(ctx context.Context, batch *data.Batch) (Totals, error) {
	_, outputs, err := m.runReplicas(ctx, m.evaluation, batch)
	if err != nil {
		return Totals{}, err
	}
	if err := m.CheckLabels(batch); err != nil {
		return Totals{}, err
	}
	sums := outputReader(outputs[0])
	totals := Totals{rows: len(batch.Rows)}
	rows := float64(totals.rows)
	totals.Added = Ratio{Sum: sums.next().At(0) * rows, Count: rows}
	totals.Confusion = confusionOf(sums.next())
	totals.CrossEntropy = sums.nextRatio()
	for _, h := range m.heads {
		measure := sums.nextRatio()
		if h.measure == maeScore {
			measure.Sum *= h.column.errorUnit()
		}
		totals.Measures = append(totals.Measures, measure)
		totals.Losses = append(totals.Losses, Ratio{Sum: sums.next().At(0)})
	}
	kept := m.keptRows(outputs)
	totals.Metrics = make([]Ratio, len(m.config.Job.Metrics))
	totals.tallies = make([]trace.Tallied, len(m.config.Job.Metrics))
	for i, metric := range m.config.Job.Metrics {
		tallier, ok := m.talliers[metric.Name]
		if !ok {
			totals.Metrics[i] = sums.nextRatio()
			continue
		}
		totals.tallies[i], err = m.readTally(ctx, tallier.layout, &sums, kept)
		if err != nil {
			return Totals{}, err
		}
	}
	for i := range totals.Losses {
		totals.Losses[i].Count = sums.next().At(0)
	}
	return totals, nil
}

// traceEvaluation gives the outputs in the order in which Evaluate reads them.
func (m *Model) traceEvaluation(ctx context.Context, signature data.Signature) (traced, error) {
	t := m.session.NewTracer(ctx, signature.Rows)
	weights, err := m.traceEvaluationWeights(t)
	if err != nil {
		return traced{}, err
	}
	batch, mode := feedShard(t, signature.Columns), m.mode(strategies.Mode{Weights: weights})
	all, err := m.score(ctx, t, batch, mode)
	if err != nil {
		return traced{}, err
	}
	metrics, rows, err := m.traceMetrics(ctx, t, all, batch, mode)
	if err != nil {
		return traced{}, err
	}
	m.layersWithLosses = slices.Compact(slices.Clone(all.LossOwners))
	added := t.Scalar(tensor.Float32, 0)
	for _, share := range all.Losses {
		added = t.Add(added, share)
	}
	confusion := t.Scalar(tensor.Float32, 0)
	entropy, tokens := t.Scalar(tensor.Float32, 0), t.Scalar(tensor.Float32, 0)
	var byLoss, counts []*graph.Value
	for _, s := range all.losses {
		classes := s.classify(t, m.binaryThreshold(s.Output))
		sum, count := s.traceMeasure(t, classes)
		switch {
		case s.head != m.confusionHead():
		case m.isLanguageModel():
			entropy, tokens = s.sumKept(t, t.Op("softmax_cross_entropy", t.Cast(s.predictions, tensor.Float32), s.labels))
		default:
			confusion = s.countConfusion(t, classes)
		}
		byLoss = append(byLoss, sum, count, s.sum)
		counts = append(counts, s.count)
	}
	sums, err := t.AllReduce(strategies.Sum, slices.Concat([]*graph.Value{added, confusion, entropy, tokens}, byLoss, metrics)...)
	if err != nil {
		return traced{}, err
	}
	step, err := t.Finish(slices.Concat(sums, counts, rows)...)
	return traced{Step: step}, err
}

// traceMeasure adds up whether each prediction is right, or in a regression how far off it is, and notes which of them it does.
func (s scored) traceMeasure(t *trace.Tracer, pairs classPairs) (sum, count *graph.Value) {
	switch {
	case pairs.classes > 0:
		s.measure = accuracyScore
		return s.countCorrect(t, pairs)
	case s.hasFloatPairs() && s.kind == data.Values:
		s.measure = maeScore
		predictions, labels := s.floatPairs(t)
		return s.sumKept(t, t.Op("abs", s.target.inErrorUnit(t, t.Sub(predictions, labels))))
	}
	return t.Scalar(tensor.Float32, 0), t.Scalar(tensor.Float32, 0)
}

// hasFloatPairs reports whether each prediction has a float label of its own.
func (c comparison) hasFloatPairs() bool {
	return c.labels != nil && !c.labels.DType.IsInt() && squeezed(c.predictions.Shape).Equal(squeezed(c.labels.Shape))
}

func (c comparison) floatPairs(t *trace.Tracer) (predictions, labels *graph.Value) {
	return t.Reshape(t.Cast(c.predictions, tensor.Float32), c.labels.Shape), t.Cast(c.labels, tensor.Float32)
}
