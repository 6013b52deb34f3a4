package model

import (
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// This file brings standardized labels, and the outputs that predict them, back to the labels' own unit.

// perColumn applies an op to v and a constant for each column of the labels.
func perColumn(t *trace.Tracer, op string, v *graph.Value, constants []float64) *graph.Value {
	columns := t.Reshape(t.Cast(v, tensor.Float32), tensor.Shape{v.Shape.Size() / len(constants), len(constants)})
	return t.Reshape(t.Op(op, columns, vector(t, constants)), v.Shape)
}

// inOwnUnit undoes the standardization of labels or predictions, if there is any.
func inOwnUnit(t *trace.Tracer, scale *data.LabelScale, v *graph.Value) *graph.Value {
	if scale == nil {
		return v
	}
	return perColumn(t, "add", perColumn(t, "mul", v, scale.Std), scale.Mean)
}

// errorUnit is the unit in which a program adds up absolute errors, so that their sum stays within float32's range.
func (y *target) errorUnit() float64 {
	if y.LabelScale == nil {
		return 1
	}
	return slices.Max(y.LabelScale.Std)
}

// inErrorUnit converts differences between predictions and labels.
func (y *target) inErrorUnit(t *trace.Tracer, differences *graph.Value) *graph.Value {
	scale := y.LabelScale
	if scale == nil {
		return differences
	}
	unit := y.errorUnit()
	factors := make([]float64, len(scale.Std))
	for i, std := range scale.Std {
		factors[i] = std / unit
	}
	return perColumn(t, "mul", differences, factors)
}

// metricCall traces a metric on predictions and labels.
type metricCall func(inputs []*graph.Value) ([]*graph.Value, error)

// measureInOwnUnit runs a metric on standardized predictions and labels, which it sees in the labels' own unit.
//
// Next to a large mean, float32 has too few bits left for the difference of the two. So where the metric subtracts
// one from the other, its graph is copied with the difference of the standardized values, in which the mean cancels.
func measureInOwnUnit(t *trace.Tracer, scale *data.LabelScale, metric metricCall, predictions, labels *graph.Value) ([]*graph.Value, error) {
	restored := []*graph.Value{inOwnUnit(t, scale, predictions), inOwnUnit(t, scale, labels)}
	standardized := map[*graph.Value]*graph.Value{graph.Underlying(restored[0]): predictions, graph.Underlying(restored[1]): labels}
	first := t.Len()
	outputs, err := metric(restored)
	if err != nil {
		return nil, err
	}
	// It is nil unless the operand is one of the two, element for element.
	standardizedOperand := func(n *graph.Node, i int) *graph.Value {
		v := standardized[graph.Underlying(n.Inputs[i])]
		if v == nil || v.Shape.Size() != n.Outputs[0].Shape.Size() || n.Inputs[i].DType != tensor.Float32 {
			return nil
		}
		return t.Reshape(t.Cast(v, tensor.Float32), n.Outputs[0].Shape)
	}
	rewriter := graph.Rewriter{Rule: func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		if n.Op.Name == "sub" {
			left, right := standardizedOperand(n, 0), standardizedOperand(n, 1)
			if left != nil && right != nil {
				return []*graph.Value{perColumn(t, "mul", t.Sub(left, right), scale.Std)}
			}
		}
		if len(n.Outputs) == 0 || slices.Equal(inputs, n.Inputs) {
			return nil
		}
		return t.Copy(n, inputs)
	}}
	rewriter.Rewrite(t.Nodes()[first:]...)
	return rewriter.Values(outputs), nil
}
