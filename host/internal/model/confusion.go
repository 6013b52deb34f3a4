package model

import (
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostPairedClasses bounds a whole matrix, which every batch of an evaluation sums over the replicas.
const mostPairedClasses = 128

// Confusion counts labels by their class and the predicted one. It is zero unless the labels are classes.
type Confusion struct {
	Classes int
	// Counts has a row for each true class: of a count for each predicted class if HasPairs, else of its ClassTotals.
	Counts []float64
}

// ClassTotals counts the labels of a class, the predictions of it, and those that are both.
type ClassTotals struct {
	Actual, Predicted, Correct float64
}

// The columns of Counts without pairs.
const (
	actualColumn = iota
	predictedColumn
	correctColumn
	totalsColumns
)

// HasPairs reports whether the classes are few enough for Pair.
func (c Confusion) HasPairs() bool { return c.Classes <= mostPairedClasses }

// IsWhole reports whether Counts has the length that goes with Classes.
func (c Confusion) IsWhole() bool {
	if c.HasPairs() {
		return c.Classes >= 0 && len(c.Counts) == c.Classes*c.Classes
	}
	return c.Classes < len(c.Counts) && len(c.Counts) == c.Classes*totalsColumns
}

// Pair counts the labels of one class for which another, or the same, was predicted.
func (c Confusion) Pair(actual, predicted int) float64 { return c.Counts[actual*c.Classes+predicted] }

// Totals returns those of each class.
func (c Confusion) Totals() []ClassTotals {
	totals := make([]ClassTotals, c.Classes)
	for class := range totals {
		if !c.HasPairs() {
			row := c.Counts[class*totalsColumns:]
			totals[class] = ClassTotals{row[actualColumn], row[predictedColumn], row[correctColumn]}
			continue
		}
		totals[class].Correct = c.Pair(class, class)
		for other := range totals {
			totals[class].Actual += c.Pair(class, other)
			totals[class].Predicted += c.Pair(other, class)
		}
	}
	return totals
}

func (c *Confusion) add(other Confusion) {
	if c.Counts == nil && other.Classes > 0 {
		*c = Confusion{other.Classes, make([]float64, len(other.Counts))}
	}
	for i, count := range other.Counts {
		c.Counts[i] += count
	}
}

// confusionOf reads a result of countConfusion.
func confusionOf(counts *tensor.Tensor) Confusion {
	if len(counts.Shape) == 0 {
		return Confusion{}
	}
	return Confusion{Classes: counts.Shape[0], Counts: counts.Float64s()}
}

// classPairs holds two tensors of class numbers, of one type.
type classPairs struct {
	actual, predicted *graph.Value
	classes           int
}

// classify returns no classes unless the labels stand for some.
func (m *Model) classify(t *trace.Tracer, s scored) classPairs {
	shape := s.predictions.Shape
	switch last := len(shape) - 1; {
	case last > 0 && s.labels.DType.IsInt() && squeezed(s.labels.Shape[1:]).Equal(squeezed(shape[1:last])):
		predicted := t.Cast(t.Op("argmax", s.predictions), s.labels.DType)
		return classPairs{t.Reshape(s.labels, predicted.Shape), predicted, shape[last]}
	case m.config.Labels == data.OneHot && s.hasFloatPairs():
		predictions, labels := s.floatPairs(t)
		return classPairs{t.Op("argmax", labels), t.Op("argmax", predictions), labels.Shape[len(labels.Shape)-1]}
	case m.config.Labels == data.Binary && s.hasFloatPairs():
		predictions, labels := s.floatPairs(t)
		threshold := t.Scalar(tensor.Float32, m.BinaryThreshold())
		return classPairs{labels, t.Cast(t.Op("greater", predictions, threshold), tensor.Float32), 2}
	}
	return classPairs{}
}

// countConfusion returns this replica's Counts, or a scalar if there are none.
func (s scored) countConfusion(t *trace.Tracer, c classPairs) *graph.Value {
	if c.classes < 2 {
		return t.Scalar(tensor.Float32, 0)
	}
	flat := tensor.Shape{c.actual.Shape.Size()}
	actual, predicted := t.Reshape(t.Cast(c.actual, tensor.Int32), flat), t.Reshape(t.Cast(c.predicted, tensor.Int32), flat)
	// A third party's loss may give a meaning to labels that are not classes.
	class := t.Op("maximum", t.Op("minimum", actual, t.Like(actual, float64(c.classes-1))), t.Like(actual, 0))
	counted := t.Op("equal", class, actual)
	if s.kept != nil {
		counted = t.Op("and", counted, t.Reshape(s.keptPositions(t, c.actual.Shape[1:].Size()), flat))
	}
	count := func(length int, indices, where *graph.Value) *graph.Value {
		zeros := t.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{length}}, 0)
		return t.Reshape(t.Op("index_add", zeros, indices, t.Cast(where, tensor.Float32)), tensor.Shape{c.classes, length / c.classes})
	}
	if c.classes <= mostPairedClasses {
		return count(c.classes*c.classes, t.Add(t.Mul(class, t.Like(class, float64(c.classes))), predicted), counted)
	}
	correct := t.Op("and", counted, t.Op("equal", class, predicted))
	return t.Concat(1, count(c.classes, class, counted), count(c.classes, predicted, counted), count(c.classes, class, correct))
}
