package model

import (
	"context"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// A training step's outputs are these two, the loss of each term of the objective, the summaries, and the weight of each term that has one.
const (
	skippedOutput = iota
	// watchOutput is not finite if a gradient or an updated weight is not.
	watchOutput
	firstTermOutput
)

// term is a part of the objective.
type term struct {
	// loss is this replica's share of the batch's.
	loss *graph.Value
	// weight is what the batch counts for in the mean over a step's batches. With nil they are added up.
	weight *graph.Value
}

// traceTraining records one replica's part of a training batch.
func (m *Model) traceTraining(ctx context.Context, rows int) (traced, error) {
	if err := m.findFrozenLayers(ctx, rows); err != nil {
		return traced{}, err
	}
	t := m.session.NewTracer(ctx, rows, true)
	scored, err := m.score(ctx, t)
	if err != nil {
		return traced{}, err
	}
	m.loneStatistics[rows] = findLoneStatistic(t.Nodes())
	if err := m.checkGroups(); err != nil {
		return traced{}, err
	}
	trainable := m.trainable()
	terms, err := m.objective(t, scored, trainable)
	if err != nil {
		return traced{}, err
	}
	policy := m.updatePolicy(t)
	seed := policy.LossScale
	if seed == nil {
		seed = t.Scalar(tensor.Float32, 1)
	}
	for _, term := range terms {
		gradients, err := t.VariableGradients(term.loss, t.Op("per_replica", seed), trainable)
		if err != nil {
			return traced{}, err
		}
		policy.Terms = append(policy.Terms, strategies.Term{Gradients: gradients, Weight: term.weight})
	}
	gradients := t.AddTerms(policy.Terms)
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
	return m.finishTraining(t, terms, skipped)
}

func (m *Model) finishTraining(t *trace.Tracer, terms []term, skipped *graph.Value) (traced, error) {
	leave := t.Within(graph.Origin{Scope: "optimizer"})
	outputs := []*graph.Value{skipped, t.WatchUpdate()}
	leave()
	var shares, weights []*graph.Value
	var names []string
	for _, term := range terms {
		shares = append(shares, term.loss)
		if term.weight != nil {
			weights = append(weights, term.weight)
		}
	}
	m.weightedTerms = len(weights)
	for _, summary := range t.Summaries {
		names = append(names, summary.Name)
		shares = append(shares, summary.Share)
	}
	totals, err := t.AllReduce(strategies.Sum, shares...)
	if err != nil {
		return traced{}, err
	}
	step, err := t.Finish(slices.Concat(outputs, totals, weights)...)
	return traced{step, names}, err
}

// objective returns the terms of the step's loss, so that accumulated batches give the gradient of one large batch. That has its
// losses divided by their count, if they are not summed, and the layers' own by its rows. Where the two divisors can grow
// apart from batch to batch, the layers' losses are a second term, with a backward pass of its own.
func (m *Model) objective(t *trace.Tracer, s scored, trainable []*strategies.Variable) ([]term, error) {
	batches, isSum := max(m.config.Job.Train.Accumulate, 1), m.config.Job.Loss.Reduction == "sum"
	main := term{loss: s.sum}
	regularizerShare := 1 / float64(batches)
	if !isSum {
		count := s.count
		if s.kept != nil { // every label may be ignored
			count = t.Select(t.Op("equal", count, t.Like(count, 0)), t.Like(count, 1), count)
		}
		main.loss, regularizerShare = t.Div(s.sum, count), 1
		if batches > 1 {
			main.weight = s.count
		}
	}
	if isSum && batches > 1 && m.config.AveragesBatches {
		main.weight, regularizerShare = t.Scalar(tensor.Float32, 1), 1
	}
	var others []term
	if batches > 1 && len(t.Losses) > 0 && (isSum || s.kept != nil) {
		others = []term{{loss: addAll(t, t.Losses[0], t.Losses[1:]), weight: t.Cast(t.GlobalRows(), tensor.Float32)}}
	} else {
		main.loss = addAll(t, main.loss, t.Losses)
	}
	var err error
	main.loss, err = m.addRegularizers(t, main.loss, trainable, regularizerShare)
	return append([]term{main}, others...), err
}

func addAll(t *trace.Tracer, total *graph.Value, values []*graph.Value) *graph.Value {
	for _, value := range values {
		total = t.Add(total, value)
	}
	return total
}

// addRegularizers adds that share of them to a batch's loss.
func (m *Model) addRegularizers(t *trace.Tracer, loss *graph.Value, trainable []*strategies.Variable, share float64) (*graph.Value, error) {
	// Every replica adds an equal part of a regularizer, so that it counts once.
	part := share / float64(m.config.Strategy.Replicas())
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
		Watched: true, ClipValue: optimizer.ClipValue, ClipNorm: optimizer.ClipNorm, GlobalClipNorm: optimizer.GlobalClipNorm,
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
