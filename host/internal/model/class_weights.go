package model

import (
	"math"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// classPositions returns how many positions of a row have a class. One has a single label, or a vector with one for each class.
func (w weigher) classPositions() int {
	y := w.labels.Shape[1:]
	isOneHot := w.target.Labels == data.OneHot
	switch {
	case w.labels.DType.IsInt(), w.labelsPixels() && !isOneHot:
		return y.Size()
	case isOneHot && len(y) > 0:
		return y.Size() / y[len(y)-1]
	case y.Size()%w.positions == 0:
		return w.positions
	}
	return y.Size()
}

// labelsPixels reports whether the labels have the axes of an input but for its channels, as a segmentation mask has.
func (w weigher) labelsPixels() bool {
	y := w.labels.Shape[1:]
	for _, x := range w.inputTypes {
		if len(y) >= 2 && len(y) < len(x.Shape) && y.Equal(x.Shape[:len(y)]) {
			return true
		}
	}
	return false
}

// mostClasses bounds the table of weights where the model's output does not.
const mostClasses = 1 << 24

// classWeights returns the weight of each of a row's positions.
func (w weigher) classWeights(positions int) (*graph.Value, error) {
	t := w.t
	labels := byPosition(t, w.labels, positions)
	if labels.Shape[2] > 1 {
		return w.vectorWeights(labels)
	}
	classes := w.predictions.Shape[1:].Size() / positions
	known := labels.DType.IsInt() && classes > 1
	if !known {
		classes = mostClasses
	}
	table, err := w.weightTable(classes, known)
	if err != nil {
		return nil, err
	}
	if labels.DType.IsFloat() {
		labels = t.Op("round", byPosition(t, inOwnUnit(t, w.target.LabelScale, w.labels), positions))
	}
	other := t.Like(labels, float64(len(table)-1))
	isNegative := t.Op("less", labels, t.Like(labels, 0))
	index := t.Cast(t.Select(isNegative, other, t.Op("minimum", labels, other)), tensor.Int32)
	return t.Op("gather", vector(t, table), index), nil
}

// vectorWeights gives labels of [rows, positions, classes] the weight of the largest one's class. Several that tie, as in a row
// with several labels, have the mean of their weights. A vector with nothing above 0 has no class, and weighs 1.
func (w weigher) vectorWeights(labels *graph.Value) (*graph.Value, error) {
	t := w.t
	positions, classes := labels.Shape[1], labels.Shape[2]
	table, err := w.weightTable(classes, true)
	if err != nil {
		return nil, err
	}
	for len(table) < classes {
		table = append(table, 1)
	}
	if w.kept != nil {
		labels = t.Mask(byPosition(t, w.kept, positions), labels)
	}
	alongClasses := graph.Attrs{"axes": 2, "keep_dims": true}
	isLargest := t.Op("equal", labels, t.Call("max", alongClasses, labels))
	isPositive := t.Op("less", t.Like(labels, 0), labels)
	chosen := t.Cast(t.Op("and", isLargest, isPositive), tensor.Float32)
	total := t.Call("sum", alongClasses, t.Mul(chosen, vector(t, table[:classes])))
	ties := t.Call("sum", alongClasses, chosen)
	one := t.Like(ties, 1)
	return t.Select(t.Op("less", ties, one), one, t.Div(total, t.Op("maximum", ties, one))), nil
}

// weightTable returns the job's weights by class, and then a 1 for every other label.
func (h *head) weightTable(classes int, known bool) ([]float64, error) {
	weighting := h.Weighting
	if weighting.Listed && known && len(weighting.Weights) != classes {
		return nil, h.HostPos.Errorf("%s: class_weights lists %d weights, but the model has %d classes; "+
			"a map such as {0: 2.5} can leave some out", h.Owner(), len(weighting.Weights), classes)
	}
	var table []float64
	for i, w := range weighting.Weights {
		class := float64(i)
		if !weighting.Listed {
			var err error
			class, err = h.column.labelValue(h.Loss, "class_weights", w.Label)
			if err != nil {
				return nil, err
			}
		}
		if class < 0 || class >= float64(classes) || class != math.Trunc(class) {
			return nil, h.HostPos.Errorf("%s: class_weights: %.80q is not among the classes 0 to %d", h.Owner(), w.Label, classes-1)
		}
		for len(table) <= int(class)+1 {
			table = append(table, 1)
		}
		table[int(class)] = w.Weight
	}
	return table, nil
}

func vector(t *trace.Tracer, values []float64) *graph.Value {
	return t.Literal(tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(values)}, values))
}
