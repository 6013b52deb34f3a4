package model

import (
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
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

// TakesIntegers reports whether the model's input reaches a layer that needs
// integers, through layers that take any dtype.
func TakesIntegers(j *job.Job, plugins *plugin.Registry) bool {
	untouched := []string{job.InputName}
	for _, layer := range j.Model {
		component, _ := plugins.Find(layer.Type)
		for i, ref := range layer.Inputs {
			if len(component.Inputs) == 0 || !slices.Contains(untouched, ref.Layer) {
				continue
			}
			switch component.Inputs[min(i, len(component.Inputs)-1)].DType {
			case "int":
				return true
			case "any":
				untouched = append(untouched, layer.Name)
			}
		}
	}
	return false
}

// TakesIntegerLabels reports whether the job's loss needs class numbers.
func TakesIntegerLabels(j *job.Job, plugins *plugin.Registry) bool {
	loss, found := plugins.Find(j.Loss.Type)
	return found && len(loss.Inputs) == 2 && loss.Inputs[1].DType == "int"
}

// TakesUnitLabels reports whether the job's loss says that its labels are floats from 0 to 1.
func TakesUnitLabels(j *job.Job, plugins *plugin.Registry) bool {
	loss, found := plugins.Find(j.Loss.Type)
	return found && len(loss.Inputs) == 2 && isUnit(loss.Inputs[1])
}

// BinaryThreshold returns the output above which a binary label is predicted to be 1. It is 0 if the
// loss takes logits: if it says that its labels lie from 0 to 1, and does not say so of its predictions.
func BinaryThreshold(j *job.Job, plugins *plugin.Registry) float64 {
	if loss, _ := plugins.Find(j.Loss.Type); TakesUnitLabels(j, plugins) && !isUnit(loss.Inputs[0]) {
		return 0
	}
	return 0.5
}

func isUnit(in abi.Input) bool {
	return in.DType != "int" && in.Min != nil && in.Max != nil && *in.Min >= 0 && *in.Max <= 1
}

// Outputs returns the length of the last axis of a row's predictions, once the model is prepared.
func (m *Model) Outputs() int { return max(m.outputs, 1) }
