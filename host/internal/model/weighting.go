package model

import (
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Masks, ignored labels, class weights and row weights all come down to one weight for each loss value, and one count.
// A weight multiplies its value and leaves the count alone, as in Keras. What is masked leaves both the sum and the count.

// leads reports whether a row of a has the first axes of a row of b, those of size 1 aside.
func leads(a, b tensor.Shape) bool {
	a, b = squeezed(a[1:]), squeezed(b[1:])
	return len(a) <= len(b) && a.Equal(b[:len(a)])
}

// alignWeights returns the shape in which weights broadcast against values from the first axis on, as in Keras, or nil.
func alignWeights(weights, values tensor.Shape) tensor.Shape {
	aligned := slices.Repeat(tensor.Shape{1}, len(values))
	for axis, length := range weights {
		switch {
		case length == 1:
		case axis < len(values) && length == values[axis]:
			aligned[axis] = length
		default:
			return nil
		}
	}
	return aligned
}

// byPosition reshapes v to [rows, positions, rest].
func byPosition(t *trace.Tracer, v *graph.Value, positions int) *graph.Value {
	return t.Reshape(v, tensor.Shape{t.Rows(), positions, v.Shape[1:].Size() / positions})
}

// weigher reduces the values of one loss.
type weigher struct {
	t *trace.Tracer
	*scored
	// rowWeights is the column of sample_weight, or nil.
	rowWeights *graph.Value
	inputTypes map[string]tensor.Type
}

// reduce sets the sum and the count. findTerms returns a term for each label, or nil, where the loss has added those up itself.
func (w weigher) reduce(values *graph.Value, findTerms func() *graph.Value) (err error) {
	t := w.t
	perRow := values.Shape[1:].Size()
	w.positions = perRow
	if w.labels != nil {
		w.positions = min(perRow, w.labels.Shape[1:].Size())
	}
	if w.maskPositions == 0 {
		isDone, err := w.reduceMaskedValues(values)
		if isDone || err != nil {
			return err
		}
	}
	w.count = t.Scale(t.Cast(t.GlobalRows(), tensor.Float32), float64(perRow))
	kept := w.kept
	if t.Rows() > 0 {
		values, kept, err = w.weigh(values, findTerms)
		if err != nil {
			return err
		}
	}
	w.sum = t.Sum(t.Cast(values, tensor.Float32))
	if kept == nil {
		return nil
	}
	// A label is the same share of a loss value whether or not its neighbours count.
	labels := w.labels.Shape[1:].Size()
	own := t.Scale(t.Sum(t.Cast(kept, tensor.Float32)), float64(labels/kept.Shape[1:].Size()))
	counts, err := t.AllReduce(strategies.Sum, own)
	if err != nil {
		return err
	}
	w.count = t.Scale(counts[0], float64(perRow)/float64(labels))
	return nil
}

// weigh returns the loss's weighted terms, of which the masked ones are 0, and which ones are kept, or nil for all.
func (w weigher) weigh(values *graph.Value, findTerms func() *graph.Value) (terms, kept *graph.Value, err error) {
	t := w.t
	terms = values
	if w.needsTermsByLabel(values) {
		if w.positions == 0 {
			return nil, nil, w.misfit(values)
		}
		terms = w.termsByLabel(values, findTerms)
	}
	count := terms.Shape[1:].Size()
	terms, err = w.timesRowWeights(terms)
	if err != nil {
		return nil, nil, err
	}
	if len(w.Weighting.Weights) > 0 {
		positions := w.classPositions()
		if count%positions != 0 {
			return nil, nil, w.misfit(values)
		}
		classWeights, err := w.classWeights(positions)
		if err != nil {
			return nil, nil, err
		}
		terms = t.Mul(byPosition(t, terms, positions), byPosition(t, classWeights, positions))
	}
	if w.kept == nil {
		return terms, nil, nil
	}
	if w.cutsAcrossPadding(count) {
		return nil, nil, w.Pos.Errorf(mixesPadding, w.Owner(), w.Type, w.Output)
	}
	w.requireWhole(count, w.Owner()+": "+w.Type, w.Pos)
	kept = w.keptPositions(t, count)
	return t.Mask(kept, byPosition(t, terms, count)), kept, nil
}

func (w weigher) timesRowWeights(terms *graph.Value) (*graph.Value, error) {
	if w.rowWeights == nil {
		return terms, nil
	}
	aligned := alignWeights(w.rowWeights.Shape, terms.Shape)
	if aligned == nil {
		return nil, w.HostPos.Errorf("%s: sample_weight: a row of %.80q has the shape %v, but the loss of a row has %v; "+
			"give one weight for each row, or one for each of those values", w.Owner(), w.SampleWeight, w.rowWeights.Shape[1:], terms.Shape[1:])
	}
	t := w.t
	return t.Mul(t.Cast(terms, tensor.Float32), t.Reshape(t.Cast(w.rowWeights, tensor.Float32), aligned)), nil
}

func (w weigher) needsTermsByLabel(values *graph.Value) bool {
	if w.labels == nil {
		return false
	}
	hasFinerWeights := w.rowWeights != nil && alignWeights(w.rowWeights.Shape, values.Shape) == nil
	return w.kept != nil || len(w.Weighting.Weights) > 0 || hasFinerWeights
}

// termsByLabel returns float32 values that add up to the loss's, each from as few labels as can be told.
func (w weigher) termsByLabel(values *graph.Value, findTerms func() *graph.Value) *graph.Value {
	t := w.t
	if leads(w.labels.Shape, values.Shape) {
		return sumByLabel(t, values, w.labels.Shape)
	}
	terms := findTerms()
	switch {
	case terms != nil:
		return terms
	case leads(values.Shape, w.labels.Shape):
		return t.Cast(values, tensor.Float32)
	}
	w.positions = 1 // all that is known is which row a value belongs to
	return sumByLabel(t, values, tensor.Shape{t.Rows()})
}

func (w weigher) misfit(values *graph.Value) error {
	return w.Pos.Errorf("%s: class weights and ignored labels need a loss value for each label, but %s returns %v for labels of shape %v",
		w.Owner(), w.Type, values.Shape, w.labels.Shape)
}
