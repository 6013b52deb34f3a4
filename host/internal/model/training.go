package model

import (
	"context"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// traceTraining gives the step to the job's method. Without one it is a call of the model, its gradients and an update.
func (m *Model) traceTraining(ctx context.Context, signature data.Signature) (traced, error) {
	if m.config.Job.Method != nil {
		return m.traceMethod(ctx, signature)
	}
	if err := m.findFrozenLayers(ctx, signature); err != nil {
		return traced{}, err
	}
	t := m.session.NewTracer(ctx, signature.Rows)
	policy := m.stepPolicy(t)
	batch := feedShard(t, signature.Columns)
	s := &plainStep{t: t, model: m, transaction: t.Begin(policy)}
	all, err := m.scoreTraining(ctx, t, batch)
	if err != nil {
		return traced{}, err
	}
	objective, err := m.objective(t, all, m.mode(strategies.Mode{Training: true}))
	if err != nil {
		return traced{}, err
	}
	gradients, err := s.gradients(objective, policy.LossScale)
	if err != nil {
		return traced{}, err
	}
	if err := m.checkRules(m.trainable()); err != nil {
		return traced{}, err
	}
	if err := s.transaction.Update(m.optimizer(t, trace.LoneOptimizer), gradients); err != nil {
		return traced{}, at(m.config.Job.Optimizer.Pos, err)
	}
	if m.trained == nil {
		m.trained = s.transaction.Updated
		m.noteOptimizer(trace.LoneOptimizer, m.trained)
	}
	return s.finish(objective)
}

func (m *Model) stepPolicy(t *trace.Tracer) strategies.StepPolicy {
	policy := strategies.StepPolicy{
		Accumulate: m.config.Job.Train.Accumulate, Batch: t.ScalarInput(strategies.BatchInput, tensor.Int32, false), Watch: true,
	}
	if m.scalesLoss() {
		policy.LossScale = t.ScalarInput(lossScaleInput, tensor.Float32, false)
	}
	if m.runsInRounds() {
		policy.StepRows = t.ScalarInput(stepRowsInput, tensor.Int32, false)
	}
	return policy
}

// scoreTraining applies all the layers and the job's losses to a batch, in training mode.
func (m *Model) scoreTraining(ctx context.Context, t *trace.Tracer, batch shard) (scoredBatch, error) {
	first := t.Len()
	all, err := m.score(ctx, t, batch, m.mode(strategies.Mode{Training: true}))
	if err != nil {
		return scoredBatch{}, err
	}
	if m.loneStatistics[t.Rows()] == nil {
		m.loneStatistics[t.Rows()] = findLoneStatistic(t.Nodes()[first:])
	}
	return all, m.checkGroups()
}

// plainStep is one replica's part of a training batch without a method, while it is traced.
type plainStep struct {
	t           *trace.Tracer
	model       *Model
	transaction *trace.Transaction
}

// gradients returns this replica's gradients of an objective, times the loss scale unless that is nil.
func (s *plainStep) gradients(objective *objective, lossScale *graph.Value) ([]strategies.Term, error) {
	t, variables := s.t, s.model.trainable()
	seed := lossScale
	if seed == nil {
		seed = t.Scalar(tensor.Float32, 1)
	}
	var terms []strategies.Term
	found := 0
	for _, part := range objective.parts {
		gradients, err := t.VariableGradients(part.share, t.Op("per_replica", seed), variables)
		if err != nil {
			return nil, err
		}
		terms = append(terms, strategies.Term{Gradients: gradients, Weight: part.weight})
		found += len(gradients)
	}
	if found == 0 {
		return nil, s.model.noGradients(variables)
	}
	return terms, nil
}

// A training step's outputs are these two, the value of each figure, and then the weight of each that has one.
const (
	skippedOutput = iota
	// poisonOutput is not finite if a gradient or an updated weight is not.
	poisonOutput
	firstFigureOutput
)

// figure is a number that a training batch reports, and that the host averages over the step's batches.
type figure struct {
	// name is empty for a part of the loss.
	name string
	part
}

func (s *plainStep) finish(objective *objective) (traced, error) {
	t := s.t
	leave := t.Within(graph.Origin{Scope: trace.LoneOptimizer})
	outcome, err := s.transaction.Commit()
	leave()
	if err != nil {
		return traced{}, err
	}
	var shares, weights []*graph.Value
	var reported []reportedFigure
	figures := s.figures(objective)
	for _, f := range figures {
		own := reportedFigure{name: f.name}
		if f.weight != nil {
			own.weightOutput = firstFigureOutput + len(figures) + len(weights)
			weights = append(weights, f.weight)
		}
		shares = append(shares, f.share)
		reported = append(reported, own)
	}
	totals, err := t.AllReduce(strategies.Sum, shares...)
	if err != nil {
		return traced{}, err
	}
	step, err := t.Finish(slices.Concat([]*graph.Value{outcome.Skipped, outcome.Poison}, totals, weights)...)
	if err != nil {
		return traced{}, err
	}
	return s.model.withPlots(t, traced{Step: step, figures: reported})
}

// figures starts with the parts of the loss.
func (s *plainStep) figures(objective *objective) []figure {
	t := s.t
	var figures []figure
	for _, p := range objective.parts {
		figures = append(figures, figure{part: p})
	}
	figures = append(figures, objective.terms...)
	var rows, isLast *graph.Value
	if s.model.accumulates() {
		rows = t.Cast(t.GlobalRows(), tensor.Float32)
	}
	for _, summary := range objective.Summaries {
		figures = append(figures, figure{name: summary.Name, part: part{summary.Share, rows}})
	}
	for _, summary := range s.transaction.Summaries {
		if s.model.accumulates() && isLast == nil { // an optimizer runs only on the step's last batch
			isLast = t.Cast(s.transaction.IsLastBatch(), tensor.Float32)
		}
		figures = append(figures, figure{name: summary.Name, part: part{summary.Share, isLast}})
	}
	return figures
}

func (m *Model) noGradients(trainable []*strategies.Variable) error {
	pos := m.config.Job.Optimizer.Pos
	if len(trainable) == 0 {
		return pos.Errorf("the model has no trainable variable, so there is nothing to optimize")
	}
	return pos.Errorf("the loss depends on none of the trainable variables: %s", listOf(namesOf(trainable)))
}

func namesOf(variables []*strategies.Variable) []string {
	names := make([]string, len(variables))
	for i, v := range variables {
		names[i] = v.Name
	}
	return names
}

func listOf(names []string) string {
	const mostListed = 20
	if len(names) > mostListed {
		return strings.Join(names[:mostListed], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}
