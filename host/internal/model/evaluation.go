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

// Totals are sums over the rows of a batch, or over their positions.
type Totals struct {
	// Loss is the sum of Count unreduced losses, without regularizers.
	Loss, Count float64
	// LayerLoss is the sum over Rows of the losses that layers add.
	LayerLoss, Rows float64
	// Correct counts the right ones among Classified predictions. Both are 0 unless the labels are classes.
	Correct, Classified float64
	// AbsoluteError is the sum over Estimated values. Both are 0 unless the labels are those of a regression.
	AbsoluteError, Estimated float64
	// Metrics follows the order of the job's.
	Metrics []Ratio
	// Confusion leaves out ignored labels, as the others do.
	Confusion Confusion
}

// Add adds the totals of another batch.
func (t *Totals) Add(other Totals) {
	t.Loss += other.Loss
	t.Count += other.Count
	t.LayerLoss += other.LayerLoss
	t.Rows += other.Rows
	t.Correct += other.Correct
	t.Classified += other.Classified
	t.AbsoluteError += other.AbsoluteError
	t.Estimated += other.Estimated
	t.Confusion.add(other.Confusion)
	if t.Metrics == nil {
		t.Metrics = make([]Ratio, len(other.Metrics))
	}
	for i, ratio := range other.Metrics {
		t.Metrics[i].Sum += ratio.Sum
		t.Metrics[i].Count += ratio.Count
	}
}

// MeanLoss is the mean of the losses that count, plus that of the layers' own over the rows.
func (t *Totals) MeanLoss() float64 { return t.Loss/t.Count + t.LayerLoss/t.Rows }

// Evaluate runs one batch in inference mode, with the optimizer's evaluation weights.
func (m *Model) Evaluate(ctx context.Context, x, y *tensor.Tensor) (Totals, error) {
	_, outputs, err := m.run(ctx, m.evaluation, x, y)
	if err != nil {
		return Totals{}, err
	}
	if err := m.CheckLabels(y); err != nil {
		return Totals{}, err
	}
	sums, rows := outputs[0], float64(x.Shape[0])
	totals := Totals{Count: sums[0].At(0), Loss: sums[1].At(0), Confusion: confusionOf(sums[4]), LayerLoss: sums[5].At(0) * rows, Rows: rows}
	if m.config.Labels == data.Values {
		totals.AbsoluteError, totals.Estimated = sums[2].At(0)*m.errorUnit(), sums[3].At(0)
	} else {
		totals.Correct, totals.Classified = sums[2].At(0), sums[3].At(0)
	}
	for pair := range slices.Chunk(sums[len(sums)-2*len(m.config.Job.Metrics):], 2) {
		totals.Metrics = append(totals.Metrics, Ratio{Sum: pair[0].At(0), Count: pair[1].At(0)})
	}
	return totals, nil
}

func (m *Model) traceEvaluation(ctx context.Context, rows int) (traced, error) {
	t := m.session.NewTracer(ctx, rows, false)
	if _, err := m.useEvaluationWeights(t); err != nil {
		return traced{}, err
	}
	s, err := m.score(ctx, t)
	if err != nil {
		return traced{}, err
	}
	layerLoss := addAll(t, t.Scalar(tensor.Float32, 0), t.Losses)
	metrics, err := m.metrics(ctx, t, s)
	if err != nil {
		return traced{}, err
	}
	measured, count, pairs := t.Scalar(tensor.Float32, 0), t.Scalar(tensor.Float32, 0), m.classify(t, s)
	if each := m.compare(t, s, pairs); each != nil {
		measured, count = s.sumKept(t, each)
	}
	own := []*graph.Value{s.sum, measured, count, s.countConfusion(t, pairs), layerLoss}
	sums, err := t.AllReduce(strategies.Sum, append(own, metrics...)...)
	if err != nil {
		return traced{}, err
	}
	step, err := t.Finish(append([]*graph.Value{s.count}, sums...)...)
	return traced{Step: step}, err
}

// compare returns whether each prediction is right, or in a regression how far off it is, or nil.
func (m *Model) compare(t *trace.Tracer, s scored, pairs classPairs) *graph.Value {
	switch {
	case pairs.classes > 0:
		return t.Op("equal", pairs.predicted, pairs.actual)
	case m.config.Labels == data.Values && s.hasFloatPairs():
		predictions, labels := s.floatPairs(t)
		return t.Op("abs", m.inErrorUnit(t, t.Sub(predictions, labels)))
	}
	return nil
}

// hasFloatPairs reports whether each prediction has a float label of its own.
func (s scored) hasFloatPairs() bool {
	return !s.labels.DType.IsInt() && squeezed(s.predictions.Shape).Equal(squeezed(s.labels.Shape))
}

func (s scored) floatPairs(t *trace.Tracer) (predictions, labels *graph.Value) {
	return t.Reshape(t.Cast(s.predictions, tensor.Float32), s.labels.Shape), t.Cast(s.labels, tensor.Float32)
}

// useEvaluationWeights makes the trace read the optimizer's evaluation weights, and
// returns them in the order of m.trained, with nil where there is none.
func (m *Model) useEvaluationWeights(t *trace.Tracer) ([]*graph.Value, error) {
	if len(m.trained) == 0 {
		return nil, nil
	}
	targets := make([]trace.Target, len(m.trained))
	for i, v := range m.trained {
		targets[i] = m.target(t, strategies.Gradient{Variable: v})
	}
	optimizer := m.config.Job.Optimizer
	weights, err := t.EvaluationWeights(m.use("optimizer", optimizer.Component), targets, t.ScalarInput(stepInput, tensor.Int64, false))
	if err != nil {
		return nil, at(optimizer.Pos, err)
	}
	return weights, nil
}
