package model

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// forward traces the layers, and returns the last one's first output.
func (m *Model) forward(t *trace.Tracer) (*graph.Value, error) {
	return m.applyLayers(t, t.Input(xInput, batchOf(m.config.X, t.Rows()), true))
}

func (m *Model) applyLayers(t *trace.Tracer, result *graph.Value) (*graph.Value, error) {
	values := map[job.Ref]*graph.Value{{Layer: job.InputName}: result}
	for index, layer := range m.config.Job.Model {
		use := m.use(layer.Name, layer.Component)
		use.Frozen, use.Partitions, use.Variables = !layer.Trainable, layer.Partitions, layer.Variables
		var inputs []*graph.Value
		for _, ref := range layer.Inputs {
			inputs = append(inputs, values[ref])
		}
		outputs, err := t.Forward(use, inputs)
		if err != nil {
			return nil, at(layer.Pos, err)
		}
		for i, name := range use.Component.Outputs {
			values[job.Ref{Layer: layer.Name, Output: name}] = outputs[i]
		}
		result = outputs[0]
		m.noteOutput(index, result.Shape, t.Rows())
		values[job.Ref{Layer: layer.Name}] = result
	}
	m.positiveOutputs = isPositive(t.Nodes(), result)
	return result, nil
}

// scored is a batch's predictions and their loss on one replica.
type scored struct {
	predictions, labels *graph.Value
	// lossInput is what the loss takes: the predictions, or their logits.
	lossInput *graph.Value
	// kept is false where a label is ignored, and so replaced in labels. Nil keeps all.
	kept *graph.Value
	// positions is into how many parts the loss's values divide a row's labels.
	positions int
	// sum adds up this replica's weighted losses, and count is how many of them count on all replicas.
	sum, count *graph.Value
}

// score traces the layers and the loss.
func (m *Model) score(ctx context.Context, t *trace.Tracer) (s scored, err error) {
	if s.predictions, err = m.forward(t); err != nil {
		return s, err
	}
	if shape := s.predictions.Shape; len(shape) > 1 {
		m.outputs = shape[len(shape)-1]
	}
	t.Origin = graph.Origin{Scope: "loss"}
	ignored, err := m.ignoring()
	if err != nil {
		return s, err
	}
	s.labels = t.Input(yInput, batchOf(m.config.Y, t.Rows()), true)
	if s.kept = ignored.kept(t, s.labels); s.kept != nil {
		s.labels = t.Select(s.kept, s.labels, standIn(t, s.labels))
	}
	loss := m.config.Job.Loss
	use := m.use("loss", loss.Component)
	s.lossInput, m.predictsAllYes = m.inputFor(ctx, t, use, s.predictions, s.labels)
	first := t.Len()
	outputs, err := t.Forward(use, []*graph.Value{s.lossInput, s.labels})
	if err != nil {
		return s, at(loss.Pos, err)
	}
	values := outputs[0]
	if !values.DType.IsFloat() || len(values.Shape) == 0 || values.Shape[0] != t.Rows() {
		return s, loss.Pos.Errorf("loss: %v returned %v for %d rows; a loss returns float values per row, and the host reduces them",
			use.Component, values.Type, t.Rows())
	}
	err = m.weigh(t, &s, values, first)
	return s, err
}

// Outputs returns the length of the last axis of a row's predictions, once the model is prepared.
func (m *Model) Outputs() int { return max(m.outputs, 1) }
