package trace

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// methodMoves are those that only a method can make.
var methodMoves = []move{
	{"call_model", (*player).callModel},
	{"find_variables", func(p *player) error {
		found, err := p.FindVariables(0)
		if err != nil {
			return err
		}
		return p.keep(p.GetHandle(found, oneOf(p, "variables", "state"), 0))
	}},
	{"batch_mean", func(p *player) error { return p.keep(p.BatchMean(p.tensor())) }},
	{"weight_gradients", func(p *player) error {
		loss := p.float()
		weights := p.some(oneOf(p, p.variable, p.variable, p.float))
		return p.keepAll(weights, func(weights []Handle) error { return p.WeightGradients(loss, weights) })
	}},
	{"input_gradients", func(p *player) error {
		loss := p.float()
		return p.keepAll(p.some(p.float), func(inputs []Handle) error { return p.InputGradients(loss, inputs) })
	}},
	{"apply_gradients", func(p *player) error {
		v := p.variable()
		return p.ApplyGradients(oneOf(p, "", "a"), []Handle{v}, []Handle{p.like(p.kind(v))})
	}},
}

// callModel keeps an output, and then the loss.
func (p *player) callModel() error {
	spec := []any{"outputs", "layer", "loss", 1, "training", 1 - p.below(4)/3, "discard_writes", p.below(2)}
	if p.below(2) == 1 {
		v := p.variable()
		spec = append(spec, "variables", v, "weights", p.like(p.kind(v)))
	}
	result, err := p.CallModel(p.recordWith(spec...))
	if err != nil {
		return err
	}
	return errors.Join(
		p.keep(p.GetHandle(result, "variables", 0)), p.keep(p.GetHandle(result, "outputs", 0)), p.keep(p.GetHandle(result, "loss", 0)))
}

// playedModel is the script's layer as a method's model.
type playedModel struct {
	script *script
	tx     *Transaction
	batch  playedBatch
}

func (m *playedModel) Call(call ModelCall) (ModelResult, error) {
	shown, loss, err := m.script.playLayer(m.tx.tracer, Mode{Mode: call.Mode}, m.batch)
	if err != nil {
		return ModelResult{}, err
	}
	totals, err := m.tx.Total(loss)
	if err != nil {
		return ModelResult{}, err
	}
	return ModelResult{Outputs: append(shown, loss), Loss: totals[0], Variables: trainableOf(m.tx.tracer)}, nil
}

func (m *playedModel) Select(_, _ []string) ([]*strategies.Variable, error) {
	all := slices.Clone(m.tx.tracer.Strategy().Variables())
	return slices.DeleteFunc(all, func(v *strategies.Variable) bool { return v.Role != strategies.RoleModel }), nil
}

func (*playedModel) Trainable(v *strategies.Variable) bool { return v.Trainable }

func (m *playedModel) Optimizer(name string, _ []*strategies.Variable) (Optimizer, error) {
	component, _ := m.script.plugins.Find("plain_sgd")
	rate := m.tx.tracer.Scalar(tensor.Float32, 0.1)
	settings := func(*strategies.Variable) Settings { return Settings{LearningRate: rate} }
	return Optimizer{Use: Use{Component: component, Name: name}, Settings: settings}, nil
}

// playMethod starts with a call of the model and its gradient, so that the moves have something to work on.
func (s *script) playMethod(t *Tracer, batch playedBatch) ([]*graph.Value, error) {
	tx := t.Begin(strategies.StepPolicy{Batch: t.Scalar(tensor.Int32, 0)})
	p := s.newPlayer(t.wrap(tx.OpenOwn().Pass, training), abi.KindMethod, MethodName)
	p.method = &methodCall{
		Method: Method{Model: &playedModel{script: s, tx: tx, batch: batch}}, transaction: tx,
		gradients: map[*graph.Value]strategies.Gradient{},
	}
	restore := tx.SpanBatches(true)
	if err := errors.Join(p.keep(p.handOutOne(batch.x, nil)), p.callModel()); err != nil {
		return nil, err
	}
	loss := p.tensors[len(p.tensors)-1]
	// The layer's moves may have left the loss without a gradient.
	_ = p.keepAll(slices.Clone(p.variables), func(weights []Handle) error { return p.WeightGradients(loss, weights) })
	p.shown = slices.Clone(p.tensors)
	shown, err := s.playAll(p, s.laterMoves())
	if err != nil {
		return nil, err
	}
	restore()
	_, err = tx.Commit()
	return shown, err
}
