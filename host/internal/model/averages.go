package model

import (
	"context"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// averages is the program that computes the weights which an optimizer supplies for evaluation, such as a moving average.
type averages struct {
	*strategies.Program
	// variables has the one that each output stands in for.
	variables []*strategies.Variable
}

// SuppliesWeights reports whether the optimizer or the method has other weights for evaluation than those that it trains.
func (m *Model) SuppliesWeights() bool { return len(m.averages.variables) > 0 }

// optimizerUse is the model's variables that the job's optimizer updates under one name.
type optimizerUse struct {
	name      string
	variables []*strategies.Variable
}

func (m *Model) noteOptimizer(name string, variables []*strategies.Variable) {
	at := slices.IndexFunc(m.optimizers, func(use optimizerUse) bool { return use.name == name })
	if at < 0 {
		at = len(m.optimizers)
		m.optimizers = append(m.optimizers, optimizerUse{name: name})
	}
	use := &m.optimizers[at]
	isKnown := map[*strategies.Variable]bool{}
	for _, v := range use.variables {
		isKnown[v] = true
	}
	for _, v := range variables {
		if v.Role == strategies.RoleModel && !isKnown[v] {
			use.variables = append(use.variables, v)
		}
	}
}

// traceEvaluationWeights returns the weights for a mode that evaluates. A later optimizer's replace an earlier one's, and a method's all.
func (m *Model) traceEvaluationWeights(t *trace.Tracer) (map[*strategies.Variable]*graph.Value, error) {
	all := map[*strategies.Variable]*graph.Value{}
	for _, use := range m.optimizers {
		optimizer := m.optimizer(t, use.name)
		var err error
		if m.config.Job.Method != nil {
			optimizer.Step, err = t.NewPass(trace.Mode{}).Read(m.config.Strategy.Lookup(trace.UpdateCount(use.name)))
			if err != nil {
				return nil, err
			}
		}
		weights, err := t.EvaluationWeights(optimizer, use.variables)
		if err != nil {
			return nil, at(m.config.Job.Optimizer.Pos, err)
		}
		maps.Copy(all, weights)
	}
	weights, err := m.traceMethodWeights(t)
	maps.Copy(all, weights)
	return all, err
}

// traceMethodWeights asks a method as if it were the optimizer of all that is trained.
func (m *Model) traceMethodWeights(t *trace.Tracer) (map[*strategies.Variable]*graph.Value, error) {
	spec := m.config.Job.Method
	if spec == nil {
		return nil, nil
	}
	method := m.optimizer(t, trace.MethodName)
	method.Use = m.use(trace.MethodName, spec.Component)
	method.Settings = func(*strategies.Variable) trace.Settings {
		return trace.Settings{LearningRate: t.ScalarInput(rateInput(job.NoGroup), tensor.Float32, false), Options: spec.Options}
	}
	weights, err := t.EvaluationWeights(method, m.trained)
	if err != nil {
		return nil, at(spec.Pos, err)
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
