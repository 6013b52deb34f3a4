package model

import (
	"fmt"
	"math"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// leads reports whether a row of a has the first axes of a row of b, those of size 1 aside.
func leads(a, b tensor.Shape) bool {
	a, b = squeezed(a[1:]), squeezed(b[1:])
	return len(a) <= len(b) && a.Equal(b[:len(a)])
}

// byPosition reshapes v to [rows, positions, rest].
func byPosition(t *trace.Tracer, v *graph.Value, positions int) *graph.Value {
	return t.Reshape(v, tensor.Shape{t.Rows(), positions, v.Shape[1:].Size() / positions})
}

// weigh sets s.sum and s.count from a loss's values, with the class weights and without the ignored labels.
// The loss's nodes begin at first.
func (m *Model) weigh(t *trace.Tracer, s *scored, values *graph.Value, first int) error {
	perRow := values.Shape[1:].Size()
	s.positions = min(perRow, s.labels.Shape[1:].Size())
	s.count = t.Scale(t.Cast(t.GlobalRows(), tensor.Float32), float64(perRow))
	kept := s.kept
	if t.Rows() > 0 && (kept != nil || len(m.config.Job.Loss.Weighting.Weights) > 0) {
		var err error
		if values, kept, err = m.weighTerms(t, s, values, first); err != nil {
			return err
		}
	}
	s.sum = t.Sum(t.Cast(values, tensor.Float32))
	if kept == nil {
		return nil
	}
	// A label is the same share of a loss value whether or not its neighbours count.
	labels := s.labels.Shape[1:].Size()
	own := t.Scale(t.Sum(t.Cast(kept, tensor.Float32)), float64(labels/kept.Shape[1:].Size()))
	counts, err := t.AllReduce(strategies.Sum, own)
	if err != nil {
		return err
	}
	s.count = t.Scale(counts[0], float64(perRow)/float64(labels))
	return nil
}

// weighTerms returns the loss's weighted terms, of which the ignored ones are 0, and which ones are kept, or nil for all.
func (m *Model) weighTerms(t *trace.Tracer, s *scored, values *graph.Value, first int) (terms, kept *graph.Value, err error) {
	loss := m.config.Job.Loss
	misfit := loss.Pos.Errorf("loss: class weights and ignored labels need a loss value for each label, "+
		"but %s returns %v for labels of shape %v",
		loss.Type, values.Shape, s.labels.Shape)
	switch {
	case s.positions == 0:
		return nil, nil, misfit
	case leads(s.labels.Shape, values.Shape):
		terms = sumByLabel(t, values, s.labels.Shape)
	default:
		terms = newTermFinder(t, first, s.lossInput, s.labels).termsOf(values)
	}
	switch {
	case terms != nil:
	case leads(values.Shape, s.labels.Shape):
		terms = t.Cast(values, tensor.Float32)
	default: // all that is known is which row a value belongs to
		terms, s.positions = sumByLabel(t, values, tensor.Shape{t.Rows()}), 1
	}
	count := terms.Shape[1:].Size()
	if len(loss.Weighting.Weights) > 0 {
		positions := m.classPositions(s)
		if count%positions != 0 {
			return nil, nil, misfit
		}
		weights, err := m.classWeights(t, s, positions)
		if err != nil {
			return nil, nil, err
		}
		terms = t.Mul(byPosition(t, terms, positions), byPosition(t, weights, positions))
	}
	if s.kept == nil {
		return terms, nil, nil
	}
	m.requireWhole(count, fmt.Sprint("loss: ", loss.Type), loss.Pos)
	kept = s.keptPositions(t, count)
	return t.Mask(kept, byPosition(t, terms, count)), kept, nil
}

// classPositions returns how many positions of a row have a class. One has a single label, or a vector with one for each class.
func (m *Model) classPositions(s *scored) int {
	x, y := m.config.X.Shape, m.config.Y.Shape
	isMask := len(y) >= 2 && len(y) < len(x) && y.Equal(x[:len(y)])
	switch {
	case s.labels.DType.IsInt(), isMask && m.config.Labels != data.OneHot:
		return y.Size()
	case m.config.Labels == data.OneHot && len(y) > 0:
		return y.Size() / y[len(y)-1]
	case y.Size()%s.positions == 0:
		return s.positions
	}
	return y.Size()
}

// mostClasses bounds the table of weights where the model's output does not.
const mostClasses = 1 << 24

// classWeights returns the weight of each of a row's positions.
func (m *Model) classWeights(t *trace.Tracer, s *scored, positions int) (*graph.Value, error) {
	labels := byPosition(t, s.labels, positions)
	if classes := labels.Shape[2]; classes > 1 {
		return m.vectorWeights(t, s, labels)
	}
	classes, known := mostClasses, false
	if outputs := s.predictions.Shape[1:].Size() / positions; labels.DType.IsInt() && outputs > 1 {
		classes, known = outputs, true
	}
	table, err := m.weightTable(classes, known)
	if err != nil {
		return nil, err
	}
	if labels.DType.IsFloat() {
		labels = t.Op("round", byPosition(t, m.inLabelUnit(t, s.labels), positions))
	}
	other := t.Like(labels, float64(len(table)-1))
	index := t.Cast(t.Select(t.Op("less", labels, t.Like(labels, 0)), other, t.Op("minimum", labels, other)), tensor.Int32)
	return t.Op("gather", vector(t, table), index), nil
}

// vectorWeights gives labels of [rows, positions, classes] the weight of the largest one's class. Several that tie, as in a row
// with several labels, have the mean of their weights. A vector with nothing above 0 has no class, and weighs 1.
func (m *Model) vectorWeights(t *trace.Tracer, s *scored, labels *graph.Value) (*graph.Value, error) {
	positions, classes := labels.Shape[1], labels.Shape[2]
	table, err := m.weightTable(classes, true)
	if err != nil {
		return nil, err
	}
	for len(table) < classes {
		table = append(table, 1)
	}
	if s.kept != nil {
		labels = t.Mask(byPosition(t, s.kept, positions), labels)
	}
	alongClasses := graph.Attrs{"axes": 2, "keep_dims": true}
	isLargest := t.Op("equal", labels, t.Call("max", alongClasses, labels))
	chosen := t.Cast(t.Op("and", isLargest, t.Op("less", t.Like(labels, 0), labels)), tensor.Float32)
	total, ties := t.Call("sum", alongClasses, t.Mul(chosen, vector(t, table[:classes]))), t.Call("sum", alongClasses, chosen)
	one := t.Like(ties, 1)
	return t.Select(t.Op("less", ties, one), one, t.Div(total, t.Op("maximum", ties, one))), nil
}

// weightTable returns the job's weights by class, and then a 1 for every other label.
func (m *Model) weightTable(classes int, known bool) ([]float64, error) {
	weighting := m.config.Job.Loss.Weighting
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
