package data

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// spans returns what the values of a table's row become, or nil if they all stay numbers as they are.
func (c *Column) spans() []table.Span {
	if !c.Input || c.isInteger() {
		return nil
	}
	spans := table.Spans(c.Fields)
	if !slices.ContainsFunc(spans, func(s table.Span) bool { return !s.IsNumber() || s.IsFlagged }) {
		return nil
	}
	return spans
}

// quantityMask reports for each value of a batch's row whether it may be scaled and standardized. One-hot values, flags and cycles
// may not: they are in range already, and a rare category would become an outlier.
func quantityMask(spans []table.Span) (areQuantities []bool) {
	for _, span := range spans {
		for i := range span.Width() {
			areQuantities = append(areQuantities, i == 0 && span.IsNumber())
		}
	}
	return areQuantities
}

// spread converts a stored row that has spans.
func spread[To float32 | float64](out []To, c *splitColumn, stored []byte) {
	switch c.stored.DType {
	case tensor.Float32:
		spreadValues(out, c, tensor.View[float32](stored))
	case tensor.Float64:
		spreadValues(out, c, tensor.View[float64](stored))
	default: // the numbers of classes
		spreadValues(out, c, tensor.View[int32](stored))
	}
}

func spreadValues[To float32 | float64, From float32 | float64 | int32](out []To, c *splitColumn, row []From) {
	clear(out)
	for i := range c.spans {
		span, value := &c.spans[i], float64(row[i])
		switch {
		case span.OneHot > 0:
			if int(value) < span.OneHot {
				out[int(value)] = 1
			}
		case span.IsCycle:
			out[0] = To(value)
		case math.IsNaN(value):
			out[0] = To(span.Fill * c.scale)
			out[1] = 1
		default:
			out[0] = To(value * c.scale)
		}
		out = out[span.Width():]
	}
}
