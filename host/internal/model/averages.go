package model

import (
	"context"
	"maps"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// averages is the program that computes the weights which an optimizer supplies for evaluation, such as a moving average.
type averages struct {
	*strategies.Program
	// variables has the one that each output stands in for.
	variables []*strategies.Variable
}

// SuppliesWeights reports whether the optimizer has other weights for evaluation than those that it trains.
func (m *Model) SuppliesWeights() bool { return len(m.averages.variables) > 0 }

// traceEvaluationWeights returns the weights for a mode that evaluates.
func (m *Model) traceEvaluationWeights(t *trace.Tracer) (map[*strategies.Variable]*graph.Value, error) {
	weights, err := t.EvaluationWeights(m.optimizer(t), m.trained)
	if err != nil {
		return nil, at(m.config.Job.Optimizer.Pos, err)
	}
	return weights, nil
}

func (m *Model) prepareAverages(ctx context.Context) error {
	if m.averages != nil {
		return nil
	}
	t := m.session.NewTracer(ctx, 0)
	weights, err := m.traceEvaluationWeights(t)
	if err != nil {
		return err
	}
	a := &averages{}
	var outputs []*graph.Value
	for _, v := range m.trained {
		if weights[v] != nil {
			a.variables = append(a.variables, v)
			outputs = append(outputs, weights[v])
		}
	}
	step, err := t.Finish(outputs...)
	if err != nil {
		return err
	}
	if err := m.admit(&programSize{shards: m.config.Strategy.OwnShards(0)}, 0, step.Graph()); err != nil {
		return err
	}
	a.Program, err = m.config.Strategy.Compile(0, func(int) (*strategies.Step, error) { return step, nil })
	if err != nil {
		return err
	}
	for _, feed := range a.Feeds {
		maps.Copy(feed, m.inputs.byName)
	}
	m.averages = a
	return nil
}

// evaluationWeights computes those that the optimizer supplies, by variable name.
func (m *Model) evaluationWeights(ctx context.Context) (map[string]*tensor.Tensor, error) {
	if err := m.prepareAverages(ctx); err != nil {
		return nil, err
	}
	m.feedState()
	outputs, err := m.averages.Run(ctx, m.state.Batches)
	if err != nil {
		return nil, err
	}
	weights := map[string]*tensor.Tensor{}
	for i, v := range m.averages.variables {
		weights[v.Name] = outputs[0][i].Clone()
	}
	return weights, nil
}
