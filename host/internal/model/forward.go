package model

import (
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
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
	return result, nil
}

// scored is a batch's predictions and their loss on one replica.
type scored struct {
	predictions, labels *graph.Value
	// kept is [rows, positions, 1] and false where a label is ignored, and so replaced in labels. Nil keeps all.
	kept *graph.Value
	// sum adds up this replica's unreduced losses, and count is their number on all replicas.
	sum, count *graph.Value
}

// score traces the layers and the loss.
func (m *Model) score(t *trace.Tracer) (s scored, err error) {
	if s.predictions, err = m.forward(t); err != nil {
		return s, err
	}
	if shape := s.predictions.Shape; len(shape) > 1 {
		m.outputs = shape[len(shape)-1]
	}
	t.Origin = graph.Origin{Scope: "loss"}
	if s.labels, s.kept, err = m.hideIgnored(t, t.Input(yInput, batchOf(m.config.Y, t.Rows()), true)); err != nil {
		return s, err
	}
	loss := m.config.Job.Loss
	use := m.use("loss", loss.Component)
	outputs, err := t.Forward(use, []*graph.Value{s.predictions, s.labels})
	if err != nil {
		return s, at(loss.Pos, err)
	}
	values := outputs[0]
	if !values.DType.IsFloat() || len(values.Shape) == 0 || values.Shape[0] != t.Rows() {
		return s, loss.Pos.Errorf("loss: %v returned %v for %d rows; a loss returns float values per row, and the host reduces them",
			use.Component, values.Type, t.Rows())
	}
	s.count = t.Scale(t.Cast(t.GlobalRows(), tensor.Float32), float64(values.Shape[1:].Size()))
	if values, err = m.weigh(t, &s, t.Cast(values, tensor.Float32)); err != nil {
		return s, err
	}
	s.sum = t.Sum(values)
	return s, nil
}

// Outputs returns the length of the last axis of a row's predictions, once the model is prepared.
func (m *Model) Outputs() int { return max(m.outputs, 1) }
