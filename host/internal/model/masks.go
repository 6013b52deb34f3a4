package model

// An output's mask reaches its losses and metrics as one more reason for a label not to count, so they need no code for it.

import (
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// maskedInput returns a masked column as a layer takes it: with zeros where it has no value, and with a mask of its positions.
// Each id is a position. So is each vector of features that has any value, but a row that is one vector has no positions.
func maskedInput(t *trace.Tracer, c column) *graph.Value {
	values, rank := t.Mask(c.mask, c.values), len(c.values.Shape)
	switch {
	case values.DType.IsInt() && rank > 1:
		return t.WithMask(values, c.mask)
	case rank > 2:
		most := t.Call("max", graph.Attrs{"axes": rank - 1}, t.Cast(c.mask, tensor.Float32))
		return t.WithMask(values, t.Op("not_equal", most, t.Like(most, 0)))
	}
	return values
}

// leaveOutPadding masks the labels at the predictions' padding, if there are labels for each of the mask's positions.
func (c *comparison) leaveOutPadding(t *trace.Tracer) error {
	mask, err := t.MaskOf(c.predictions)
	if mask == nil || c.labels == nil || !leads(mask.Shape, c.labels.Shape) {
		return err
	}
	c.maskPositions = mask.Shape[1:].Size()
	byLabel := byPosition(t, c.labels, c.maskPositions).Shape
	isReal := t.Reshape(t.BroadcastTo(byPosition(t, mask, c.maskPositions), byLabel), c.labels.Shape)
	c.labels = t.Select(isReal, c.labels, standIn(t, c.labels))
	if c.kept != nil {
		isReal = t.Op("and", c.kept, isReal)
	}
	c.kept = isReal
	return nil
}

// cutsAcrossPadding reports whether a row's labels, in that many equal parts, have parts that may be only partly padding.
func (c comparison) cutsAcrossPadding(parts int) bool {
	return c.maskPositions > 0 && parts%c.maskPositions != 0
}

const mixesPadding = "%s: %s takes several positions as one, so it cannot leave out the padding of the output %q; " +
	"use one that gives a value for each position, or end the mask with {type: drop_mask}"

// reduceMaskedValues serves a loss whose labels, if it has any, are not by position. If its values have a mask,
// it leaves their padding out of the sum and the count, and reports that it did.
func (w weigher) reduceMaskedValues(values *graph.Value) (bool, error) {
	t := w.t
	mask, err := t.MaskOf(values)
	switch {
	case err != nil:
		return false, w.Pos.Errorf("%s: %s: %w", w.Owner(), w.Type, err)
	case mask == nil:
		return false, nil
	case w.kept != nil || len(w.Weighting.Weights) > 0:
		return false, w.misfit(values)
	}
	if t.Rows() > 0 {
		values, err = w.timesRowWeights(values)
		if err != nil {
			return false, err
		}
	}
	positions := mask.Shape[1:].Size()
	terms := byPosition(t, t.Cast(values, tensor.Float32), positions)
	w.kept = byPosition(t, mask, positions)
	w.keptIsOfValues = true
	w.sum = t.Sum(t.Mask(w.kept, terms))
	counts, err := t.AllReduce(strategies.Sum, t.Sum(t.Cast(w.kept, tensor.Float32)))
	if err != nil {
		return false, err
	}
	w.count = t.Scale(counts[0], float64(terms.Shape[2]))
	return true, nil
}

// checkUnmasked refuses a metric's results if padding that the labels do not account for has gone into them.
func (m meter) checkUnmasked(results []*graph.Value) error {
	if m.maskPositions > 0 {
		return nil
	}
	for _, result := range results {
		mask, err := m.t.MaskOf(result)
		if mask != nil || err != nil {
			return m.Pos.Errorf("%s: the output %q has a mask, but %v has no label for each position and would count the padding; "+
				"use another metric, or end the mask with {type: drop_mask}", m.Owner(), m.Output, m.use.Component)
		}
	}
	return nil
}
