package model

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// methodStep is one replica's part of a batch while the job's method traces it. It is the method's trace.Model.
type methodStep struct {
	*Model
	ctx         context.Context
	t           *trace.Tracer
	transaction *trace.Transaction
	batch       shard
	// reports holds what the calls reported. A name keeps the value of the first call that has it.
	reports trace.Reports
	terms   []trace.Summary
}

// traceMethod returns the whole step. Under accumulation, rounds.go runs parts of it.
func (m *Model) traceMethod(ctx context.Context, signature data.Signature) (traced, error) {
	if err := m.findFrozenLayers(ctx, signature); err != nil {
		return traced{}, err
	}
	// The method may ask for variables before it calls the model, or never call some layers.
	if _, err := m.traceForward(ctx, signature); err != nil {
		return traced{}, err
	}
	t := m.session.NewTracer(ctx, signature.Rows)
	s := &methodStep{Model: m, ctx: ctx, t: t, transaction: t.Begin(m.stepPolicy(t)), batch: feedShard(t, signature.Columns)}
	spec := m.config.Job.Method
	method := trace.Method{
		Use: m.use(trace.MethodName, spec.Component), Model: s, Compute: m.compute,
		Columns: map[string]*graph.Value{}, Masks: map[string]*graph.Value{},
	}
	for _, name := range slices.Sorted(maps.Keys(s.batch)) {
		c := s.batch[name]
		if c.mask != nil { // padding may hold anything
			c.values = t.Mask(c.mask, c.values)
			method.Masks[name] = c.mask
		}
		if _, isInput := m.function.Inputs[name]; isInput && c.mask != nil {
			c.values = maskedInput(t, c)
		}
		s.batch[name] = c
		method.Columns[name] = c.values
	}
	loss, err := s.transaction.RunMethod(method)
	if err != nil {
		return traced{}, at(spec.Pos, err)
	}
	if m.trained == nil {
		m.trained = s.transaction.Updated
	}
	return s.finish(loss)
}

// traceForward traces one training pass of the layers and the losses, which creates their variables.
func (m *Model) traceForward(ctx context.Context, signature data.Signature) (*trace.Tracer, error) {
	t := m.session.NewTracer(ctx, signature.Rows)
	_, err := m.scoreTraining(ctx, t, feedShard(t, signature.Columns))
	return t, err
}

// forwardUpdates returns what one training pass writes. A method's own step may hold any number of passes.
func (m *Model) forwardUpdates(ctx context.Context, signature data.Signature) ([]graph.Update, error) {
	if m.config.Job.Method == nil {
		p, err := m.TrainingProgram(ctx, signature)
		if err != nil {
			return nil, err
		}
		return p.Steps[0].Graph().Updates, nil
	}
	defer m.config.Plugins.Release()
	signature.Rows = m.config.Strategy.Shards(signature.Rows)[0]
	t, err := m.traceForward(ctx, signature)
	if err != nil {
		return nil, err
	}
	step, err := t.Finish()
	if err != nil {
		return nil, err
	}
	return step.Graph().Updates, nil
}

// finish gives the outputs of a plain step. Its figures are those of all the step's batches, so they have no weights.
func (s *methodStep) finish(loss *graph.Value) (traced, error) {
	t, tx := s.t, s.transaction
	defer t.Within(graph.Origin{Scope: trace.MethodName})()
	figures := []reportedFigure{{}}
	var shares []*graph.Value
	add := func(name string, share *graph.Value) {
		if !slices.Contains(figures, reportedFigure{name: name}) {
			figures = append(figures, reportedFigure{name: name})
			shares = append(shares, share)
		}
	}
	for _, term := range s.terms {
		add(term.Name, term.Share)
	}
	for _, summary := range slices.Concat(s.reports.Summaries, tx.Summaries) {
		add(summary.Name, s.ofStep(summary.Share))
	}
	totals, err := tx.Total(shares...)
	if err != nil {
		return traced{}, at(s.config.Job.Method.Pos, err)
	}
	outcome, err := tx.Commit()
	if err != nil {
		return traced{}, at(s.config.Job.Method.Pos, err)
	}
	step, err := t.Finish(slices.Concat([]*graph.Value{outcome.Skipped, outcome.Poison, loss}, totals)...)
	if err != nil {
		return traced{}, err
	}
	return s.withPlots(t, traced{Step: step, figures: figures})
}

// ofStep turns a share of a mean over the batch's rows into one of the mean over the step's.
func (s *methodStep) ofStep(share *graph.Value) *graph.Value {
	t := s.t
	if !s.accumulates() {
		return share
	}
	return t.Mul(share, t.Div(t.Cast(t.GlobalRows(), tensor.Float32), t.Cast(s.transaction.StepRows(), tensor.Float32)))
}

func (s *methodStep) Optimizer(name string, variables []*strategies.Variable) (trace.Optimizer, error) {
	if err := s.checkRules(variables); err != nil {
		return trace.Optimizer{}, err
	}
	s.noteOptimizer(name, variables)
	return s.optimizer(s.t, name), nil
}

func (s *methodStep) Select(globs, collections []string) ([]*strategies.Variable, error) {
	variables := s.modelVariables()
	for _, glob := range globs {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, misfit("%.80q is not a valid glob", glob)
		}
		if len(matching(job.Group{Variables: []string{glob}}, variables)) == 0 {
			return nil, misfit("%.80q matches no variable; the model has %s", glob, listOf(namesOf(variables)))
		}
	}
	return matching(job.Group{Variables: globs, Collections: collections}, variables), nil
}

func misfit(format string, args ...any) error {
	return &plugin.MisfitError{Err: fmt.Errorf(format, args...)}
}

// variablesOf returns the trainable variables of the layers that computed some of values, and of the losses if those ran.
func (s *methodStep) variablesOf(values, given map[job.Ref]*graph.Value, withLosses bool) []*strategies.Variable {
	ran := map[string]bool{}
	for ref := range values {
		ran[ref.Layer] = ran[ref.Layer] || given[ref] == nil
	}
	isUsed := func(name string) bool {
		if strings.Contains(name, ":") {
			return withLosses
		}
		return ran[s.layerOf(name)]
	}
	tied := map[*strategies.Variable]bool{}
	for name, v := range s.session.Ties() {
		tied[v] = tied[v] || isUsed(name)
	}
	return slices.DeleteFunc(s.trainable(), func(v *strategies.Variable) bool { return !isUsed(v.Name) && !tied[v] })
}

func (s *methodStep) noColumn(name string) error {
	return misfit("the batch has no column %.80q%s", name, suggest.Choices(name, slices.Sorted(maps.Keys(s.batch))))
}
