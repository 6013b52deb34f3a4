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

// Method traces a training step: it calls the model, takes gradients and applies updates, as often as it likes.
// It returns the objective that is logged. The host makes the step all or nothing, and right over replicas and batches.
type Method func(s *TrainingStep) (*Objective, error)

// plainStep is the default method: one call, one gradient and one update.
func plainStep(s *TrainingStep) (*Objective, error) {
	objective, err := s.Call(strategies.Mode{Training: true})
	if err != nil {
		return nil, err
	}
	gradients, err := s.Gradients(objective, s.Trainable())
	if err != nil {
		return nil, err
	}
	return objective, s.Update(s.Optimizer(), gradients)
}

// TrainingStep is one replica's part of a training batch while a Method traces it.
type TrainingStep struct {
	Tracer *trace.Tracer

	ctx         context.Context
	model       *Model
	batch       shard
	transaction *trace.Transaction
	// lossScale is nil unless the loss is scaled.
	lossScale *graph.Value
}

// Call applies the model and the job's losses to the batch.
func (s *TrainingStep) Call(mode strategies.Mode) (*Objective, error) {
	m, t := s.model, s.Tracer
	traced := m.mode(mode)
	first := t.Len()
	all, err := m.score(s.ctx, t, s.batch, traced)
	if err != nil {
		return nil, err
	}
	if m.loneStatistics[t.Rows()] == nil {
		m.loneStatistics[t.Rows()] = findLoneStatistic(t.Nodes()[first:])
	}
	if err := m.checkGroups(); err != nil {
		return nil, err
	}
	return m.objective(t, all, traced)
}

// Trainable returns the variables that the job lets an optimizer train. The first Call creates them.
func (s *TrainingStep) Trainable() []*strategies.Variable { return s.model.trainable() }

// Optimizer returns the job's.
func (s *TrainingStep) Optimizer() trace.Optimizer { return s.model.optimizer(s.Tracer) }

// Gradients returns this replica's gradients of an objective, times the loss scale if there is one.
func (s *TrainingStep) Gradients(objective *Objective, variables []*strategies.Variable) ([]strategies.Term, error) {
	t := s.Tracer
	seed := s.lossScale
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

// Update adds an optimizer's update to the step's transaction. Later calls see its result.
func (s *TrainingStep) Update(optimizer trace.Optimizer, gradients []strategies.Term) error {
	if err := s.transaction.Update(optimizer, gradients); err != nil {
		return at(s.model.config.Job.Optimizer.Pos, err)
	}
	return nil
}

func (m *Model) traceTraining(ctx context.Context, signature data.Signature) (traced, error) {
	if err := m.findFrozenLayers(ctx, signature); err != nil {
		return traced{}, err
	}
	t := m.session.NewTracer(ctx, signature.Rows)
	policy := strategies.StepPolicy{
		Accumulate: m.config.Job.Train.Accumulate, Batch: t.ScalarInput(batchInput, tensor.Int32, false), Watch: true,
	}
	if m.scalesLoss() {
		policy.LossScale = t.ScalarInput(lossScaleInput, tensor.Float32, false)
	}
	s := &TrainingStep{
		Tracer: t, ctx: ctx, model: m, batch: feedShard(t, signature.Columns), transaction: t.Begin(policy), lossScale: policy.LossScale,
	}
	objective, err := m.config.Method(s)
	if err != nil {
		return traced{}, err
	}
	if m.trained == nil {
		m.trained = s.transaction.Updated
	}
	return s.finish(objective)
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

func (s *TrainingStep) finish(objective *Objective) (traced, error) {
	t := s.Tracer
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
	return traced{Step: step, figures: reported}, err
}

// figures starts with the parts of the loss.
func (s *TrainingStep) figures(objective *Objective) []figure {
	t := s.Tracer
	var figures []figure
	for _, p := range objective.parts {
		figures = append(figures, figure{part: p})
	}
	figures = append(figures, objective.terms...)
	var rows *graph.Value
	if s.model.accumulates() {
		rows = t.Cast(t.GlobalRows(), tensor.Float32)
	}
	for _, summary := range slices.Concat(objective.Summaries, s.transaction.Summaries) {
		figures = append(figures, figure{name: summary.Name, part: part{summary.Share, rows}})
	}
	return figures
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
