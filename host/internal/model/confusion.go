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

// classify returns no classes unless the labels stand for some. A binary label is predicted to be 1 above the threshold.
func (c comparison) classify(t *trace.Tracer, threshold float64) classPairs {
	shape := c.predictions.Shape
	last := len(shape) - 1
	switch {
	case c.labels == nil:
	case last > 0 && c.labels.DType.IsInt() && squeezed(c.labels.Shape[1:]).Equal(squeezed(shape[1:last])):
		predicted := t.Cast(t.Op("argmax", c.predictions), c.labels.DType)
		if c.kept != nil { // a wide head then need not compute the positions that do not count
			positions := predicted.Shape[1:].Size()
			predicted = t.Reshape(t.Mask(c.keptPositions(t, positions), byPosition(t, predicted, positions)), predicted.Shape)
		}
		return classPairs{t.Reshape(c.labels, predicted.Shape), predicted, shape[last]}
	case c.kind == data.OneHot && c.hasFloatPairs():
		predictions, labels := c.floatPairs(t)
		return classPairs{t.Op("argmax", labels), t.Op("argmax", predictions), labels.Shape[len(labels.Shape)-1]}
	case c.kind == data.Binary && c.hasFloatPairs():
		predictions, labels := c.floatPairs(t)
		isYes := t.Op("greater", predictions, t.Scalar(tensor.Float32, threshold))
		return classPairs{labels, t.Cast(isYes, tensor.Float32), 2}
	}
	return classPairs{}
}

// countCorrect returns this replica's right predictions, and all that count.
func (c comparison) countCorrect(t *trace.Tracer, pairs classPairs) (correct, count *graph.Value) {
	return c.sumKept(t, t.Op("equal", pairs.predicted, pairs.actual))
}

// countConfusion returns this replica's Counts, or a scalar if there are none.
func (c comparison) countConfusion(t *trace.Tracer, pairs classPairs) *graph.Value {
	classes := pairs.classes
	if classes < 2 {
		return t.Scalar(tensor.Float32, 0)
	}
	flat := tensor.Shape{pairs.actual.Shape.Size()}
	actual := t.Reshape(t.Cast(pairs.actual, tensor.Int32), flat)
	predicted := t.Reshape(t.Cast(pairs.predicted, tensor.Int32), flat)
	// A third party's loss may give a meaning to labels that are not classes.
	class := t.Op("maximum", t.Op("minimum", actual, t.Like(actual, float64(classes-1))), t.Like(actual, 0))
	counted := t.Op("equal", class, actual)
	if c.kept != nil {
		counted = t.Op("and", counted, t.Reshape(c.keptPositions(t, pairs.actual.Shape[1:].Size()), flat))
	}
	count := func(length int, indices, where *graph.Value) *graph.Value {
		zeros := t.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{length}}, 0)
		return t.Reshape(t.Op("index_add", zeros, indices, t.Cast(where, tensor.Float32)), tensor.Shape{classes, length / classes})
	}
	if classes <= mostPairedClasses {
		return count(classes*classes, t.Add(t.Mul(class, t.Like(class, float64(classes))), predicted), counted)
	}
	correct := t.Op("and", counted, t.Op("equal", class, predicted))
	return t.Concat(1, count(classes, class, counted), count(classes, predicted, counted), count(classes, class, correct))
}
