package model

import (
	"context"
	"strings"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// A training step's outputs are these two, and then the summaries.
const (
	skippedOutput = iota
	lossOutput
	firstSummaryOutput
)

// traceTraining records one replica's part of a training batch.
func (m *Model) traceTraining(ctx context.Context, rows int) (traced, error) {
	t := m.session.NewTracer(ctx, rows, true)
	scored, err := m.score(t)
	if err != nil {
		return traced{}, err
	}
	if err := m.checkGroups(); err != nil {
		return traced{}, err
	}
	trainable := m.trainable()
	loss, err := m.objective(t, scored, trainable)
	if err != nil {
		return traced{}, err
	}
	policy := m.updatePolicy(t)
	seed := policy.LossScale
	if seed == nil {
		seed = t.Scalar(tensor.Float32, 1)
	}
	gradients, err := t.VariableGradients(loss, t.Op("per_replica", seed), trainable)
	if err != nil {
		return traced{}, err
	}
	if len(gradients) == 0 {
		return traced{}, m.noGradients(trainable)
	}
	targets, trained := make([]trace.Target, len(gradients)), make([]*strategies.Variable, len(gradients))
	for i, gradient := range gradients {
		targets[i], trained[i] = m.target(t, gradient), gradient.Variable
	}
	if m.trained == nil {
		m.trained = trained
	}
	optimizer := m.config.Job.Optimizer
	skipped, err := t.Update(m.use("optimizer", optimizer.Component), targets, t.ScalarInput(stepInput, tensor.Int64, false), policy)
	if err != nil {
		return traced{}, at(optimizer.Pos, err)
	}
	if skipped == nil {
		skipped = t.Scalar(tensor.Bool, 0)
	}
	names, shares := []string{"skipped", "loss"}, []*graph.Value{loss}
	for _, summary := range t.Summaries {
		names, shares = append(names, summary.Name), append(shares, summary.Share)
	}
	totals, err := t.AllReduce(strategies.Sum, shares...)
	if err != nil {
		return traced{}, err
	}
	step, err := t.Finish(append([]*graph.Value{skipped}, totals...)...)
	return traced{step, names}, err
}

// objective returns this replica's share of the step's loss.
func (m *Model) objective(t *trace.Tracer, s scored, trainable []*strategies.Variable) (*graph.Value, error) {
	loss := s.sum
	if m.config.Job.Loss.Reduction != "sum" {
		count := s.count
		if s.kept != nil { // every label may be ignored
			count = t.Op("maximum", count, t.Like(count, 1))
		}
		loss = t.Div(loss, count)
	}
	for _, auxiliary := range t.Losses {
		loss = t.Add(loss, auxiliary)
	}
	// Every replica adds an equal part of a regularizer, so that it counts once.
	part := 1 / float64(m.config.Strategy.Replicas())
	for _, v := range trainable {
		if v.L1 == 0 && v.L2 == 0 {
			continue
		}
		w, err := t.Read(v)
		if err != nil {
			return nil, err
		}
		if w = t.Cast(w, tensor.Float32); v.L1 > 0 {
			loss = t.Add(loss, t.Scale(t.Sum(t.Op("abs", w)), v.L1*part))
		}
		if v.L2 > 0 {
			loss = t.Add(loss, t.Scale(t.Sum(t.Mul(w, w)), v.L2*part))
		}
	}
	return loss, t.Err()
}

func (m *Model) updatePolicy(t *trace.Tracer) strategies.UpdatePolicy {
	optimizer := m.config.Job.Optimizer
	policy := strategies.UpdatePolicy{
		Accumulate: m.config.Job.Train.Accumulate, Batch: t.ScalarInput(batchInput, tensor.Int32, false),
		ClipValue: optimizer.ClipValue, ClipNorm: optimizer.ClipNorm, GlobalClipNorm: optimizer.GlobalClipNorm,
	}
	if m.scalesLoss() {
		policy.LossScale = t.ScalarInput(lossScaleInput, tensor.Float32, false)
	}
	return policy
}

func (m *Model) noGradients(trainable []*strategies.Variable) error {
	pos := m.config.Job.Optimizer.Pos
	if len(trainable) == 0 {
		return pos.Errorf("the model has no trainable variable, so there is nothing to optimize")
	}
	var names []string
	for _, v := range trainable {
		names = append(names, v.Name)
	}
	return pos.Errorf("the loss depends on none of the trainable variables: %s", listOf(names))
}

func listOf(names []string) string {
	const mostListed = 20
	if len(names) > mostListed {
		return strings.Join(names[:mostListed], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}
