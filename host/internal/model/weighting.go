package model

import (
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// labelValue returns the number that a label of the job stands for. The name of a class comes first.
func (m *Model) labelValue(key, label string) (float64, error) {
	if class := slices.Index(m.config.Classes, label); class >= 0 {
		return float64(class), nil
	}
	pos := m.config.Job.Loss.Weighting.Pos
	value, err := strconv.ParseFloat(label, 64)
	switch {
	case (err != nil || math.IsNaN(value)) && len(m.config.Classes) > 0:
		return 0, pos.Errorf("loss: %s: the data has no class %.80q%s", key, label, suggest.Hint(label, m.config.Classes))
	case err != nil || math.IsNaN(value):
		return 0, pos.Errorf("loss: %s: the data's labels are numbers, and %.80q is not one", key, label)
	case m.config.Y.DType.IsInt() && m.config.Y.DType.Convert(value) != value:
		return 0, pos.Errorf("loss: %s: the labels are whole numbers of 32 bits, and %.80s is not one", key, label)
	}
	return value, nil
}

// standIn is a label that any loss or metric can take, to put where one is ignored.
func standIn(t *trace.Tracer, labels *graph.Value) *graph.Value {
	if labels.DType.IsInt() {
		return t.Fill(labels.Type, 0)
	}
	return t.Fill(labels.Type, 1)
}

// hideIgnored returns labels that are safe to give to a plugin, and where they are the real ones, or nil for everywhere.
func (m *Model) hideIgnored(t *trace.Tracer, labels *graph.Value) (safe, kept *graph.Value, err error) {
	ignored := m.config.Job.Loss.Weighting.Ignored
	if ignored == "" {
		return labels, nil, nil
	}
	value, err := m.labelValue("ignore_label", ignored)
	if err != nil {
		return nil, nil, err
	}
	kept = t.Op("not_equal", labels, t.Like(labels, value))
	return t.Select(kept, labels, standIn(t, labels)), kept, nil
}

// leads reports whether a row of a has the first axes of a row of b, those of size 1 aside.
func leads(a, b tensor.Shape) bool {
	a, b = squeezed(a[1:]), squeezed(b[1:])
	return len(a) <= len(b) && a.Equal(b[:len(a)])
}

// byPosition reshapes v to [rows, positions, rest].
func byPosition(t *trace.Tracer, v *graph.Value, positions int) *graph.Value {
	return t.Reshape(v, tensor.Shape{t.Rows(), positions, v.Shape[1:].Size() / positions})
}

// weigh applies the class weights and the ignored label to a loss's values, and corrects s.count and s.kept to match.
func (m *Model) weigh(t *trace.Tracer, s *scored, values *graph.Value) (*graph.Value, error) {
	weighting := m.config.Job.Loss.Weighting
	if s.kept == nil && len(weighting.Weights) == 0 {
		return values, nil
	}
	// A position has one label and its loss values, or one value and its float labels, such as a one-hot vector.
	positions := min(values.Shape[1:].Size(), s.labels.Shape[1:].Size())
	if positions == 0 || !leads(s.labels.Shape, values.Shape) && (s.labels.DType.IsInt() || !leads(values.Shape, s.labels.Shape)) {
		return nil, weighting.Pos.Errorf("loss: class_weights and ignore_label need a loss value for each label, but %s returns %v for labels of shape %v",
			m.config.Job.Loss.Type, values.Shape, s.labels.Shape)
	}
	values = byPosition(t, values, positions)
	if len(weighting.Weights) > 0 {
		weights, err := m.classWeights(t, s.predictions, byPosition(t, s.labels, positions))
		if err != nil {
			return nil, err
		}
		values = t.Mul(values, byPosition(t, weights, positions))
	}
	if s.kept == nil {
		return values, nil
	}
	whole := t.Call("min", graph.Attrs{"axes": []int{2}, "keep_dims": true}, t.Cast(byPosition(t, s.kept, positions), tensor.Float32))
	s.kept = t.Op("not_equal", whole, t.Like(whole, 0))
	counts, err := t.AllReduce(strategies.Sum, t.Scale(t.Sum(whole), float64(values.Shape[2])))
	if err != nil {
		return nil, err
	}
	s.count = counts[0]
	return t.Mask(s.kept, values), nil
}

// mostClasses bounds the table of weights where the model's output does not.
const mostClasses = 1 << 24

// classWeights returns the weight of each position of labels.
func (m *Model) classWeights(t *trace.Tracer, predictions, labels *graph.Value) (*graph.Value, error) {
	weighting := m.config.Job.Loss.Weighting
	classes, known := mostClasses, true
	switch outputs := predictions.Shape[1:].Size() / labels.Shape[1]; {
	case labels.Shape[2] > 1:
		classes, labels = labels.Shape[2], t.Op("argmax", labels)
	case labels.DType.IsInt() && outputs > 1:
		classes = outputs
	case labels.DType.IsFloat():
		labels, known = t.Op("round", labels), false
	default:
		known = false
	}
	if weighting.Listed && known && len(weighting.Weights) != classes {
		return nil, weighting.Pos.Errorf("loss: class_weights lists %d weights, but the model has %d classes; a map such as {0: 2.5} can leave some out",
			len(weighting.Weights), classes)
	}
	var table []float64
	for i, w := range weighting.Weights {
		class := float64(i)
		if !weighting.Listed {
			var err error
			if class, err = m.labelValue("class_weights", w.Label); err != nil {
				return nil, err
			}
		}
		if class < 0 || class >= float64(classes) || class != math.Trunc(class) {
			return nil, weighting.Pos.Errorf("loss: class_weights: %.80q is not among the classes 0 to %d", w.Label, classes-1)
		}
		for len(table) <= int(class)+1 { // the last entry is for every other label
			table = append(table, 1)
		}
		table[int(class)] = w.Weight
	}
	other := t.Like(labels, float64(len(table)-1))
	index := t.Cast(t.Select(t.Op("less", labels, t.Like(labels, 0)), other, t.Op("minimum", labels, other)), tensor.Int32)
	return t.Op("gather", t.Literal(tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(table)}, table)), index), nil
}
