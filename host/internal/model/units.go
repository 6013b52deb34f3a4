package model

import (
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// This file brings standardized labels, and the outputs that predict them, back to the labels' own unit.

// perColumn applies an op to v and a constant for each column of the labels.
func perColumn(t *trace.Tracer, op string, v *graph.Value, constants []float64) *graph.Value {
	columns := t.Reshape(t.Cast(v, tensor.Float32), tensor.Shape{v.Shape.Size() / len(constants), len(constants)})
	return t.Reshape(t.Op(op, columns, vector(t, constants)), v.Shape)
}

// inLabelUnit undoes the standardization of labels or predictions, if there is any.
func (m *Model) inLabelUnit(t *trace.Tracer, v *graph.Value) *graph.Value {
	scale := m.config.LabelScale
	if scale == nil {
		return v
	}
	return perColumn(t, "add", perColumn(t, "mul", v, scale.Std), scale.Mean)
}

// errorUnit is the unit in which a program adds up absolute errors, so that their sum stays within float32's range.
func (m *Model) errorUnit() float64 {
	if scale := m.config.LabelScale; scale != nil {
		return slices.Max(scale.Std)
	}
	return 1
}

// inErrorUnit converts differences between predictions and labels.
func (m *Model) inErrorUnit(t *trace.Tracer, differences *graph.Value) *graph.Value {
	scale := m.config.LabelScale
	if scale == nil {
		return differences
	}
	unit := m.errorUnit()
	factors := make([]float64, len(scale.Std))
	for i, std := range scale.Std {
		factors[i] = std / unit
	}
	return perColumn(t, "mul", differences, factors)
}

// measureInLabelUnit runs a metric on standardized predictions and labels, which it sees in the labels' own unit.
//
// Next to a large mean, float32 has too few bits left for the difference of the two. So where the metric subtracts
// one from the other, its graph is copied with the difference of the standardized values, in which the mean cancels.
func (m *Model) measureInLabelUnit(t *trace.Tracer, use trace.Use, predictions, labels *graph.Value) ([]*graph.Value, error) {
	restored := []*graph.Value{m.inLabelUnit(t, predictions), m.inLabelUnit(t, labels)}
	standardized := map[*graph.Value]*graph.Value{source(restored[0]): predictions, source(restored[1]): labels}
	first := t.Len()
	outputs, err := t.Forward(use, restored)
	if err != nil {
		return nil, err
	}
	copies := map[*graph.Value]*graph.Value{}
	copied := func(values []*graph.Value) []*graph.Value {
		values = slices.Clone(values)
		for i, v := range values {
			if copies[v] != nil {
				values[i] = copies[v]
			}
		}
		return values
	}
	// Each is nil unless it is one of the two, element for element.
	operand := func(n *graph.Node, i int) *graph.Value {
		v := standardized[source(n.Inputs[i])]
		if v == nil || v.Shape.Size() != n.Outputs[0].Shape.Size() || n.Inputs[i].DType != tensor.Float32 {
			return nil
		}
		return t.Reshape(t.Cast(v, tensor.Float32), n.Outputs[0].Shape)
	}
	for _, n := range t.Nodes()[first:] {
		if n.Op.Name == "sub" {
			left, right := operand(n, 0), operand(n, 1)
			if left != nil && right != nil {
				copies[n.Outputs[0]] = perColumn(t, "mul", t.Sub(left, right), m.config.LabelScale.Std)
				continue
			}
		}
		inputs := copied(n.Inputs)
		if len(n.Outputs) == 0 || slices.Equal(inputs, n.Inputs) {
			continue
		}
		for i, output := range t.Copy(n, inputs) {
			copies[n.Outputs[i]] = output
		}
	}
	return copied(outputs), nil
}
