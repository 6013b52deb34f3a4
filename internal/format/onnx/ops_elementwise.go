package onnx

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func choose(w *writer, n *graph.Node, in operands) string {
	return w.where(n.Outputs[0].DType, in(n.Inputs[0]), in(n.Inputs[1]), in(n.Inputs[2]))
}

// log1p uses the series x - x²/2 + x³/3 near 0, where 1 + x would round x away.
func log1p(w *writer, n *graph.Node, in operands) string {
	number := func(value float64) string { return w.Scalar(tensor.Float32, value) }
	x := in(n.Inputs[0])
	series := w.Op("Add", number(-0.5), w.Op("Mul", x, number(1.0/3)))
	series = w.Op("Mul", x, w.Op("Add", number(1), w.Op("Mul", x, series)))
	return w.Op("Where", w.Op("Less", w.Op("Abs", x), number(0.02)), series, w.Op("Log", w.Op("Add", number(1), x)))
}

func isFinite(w *writer, n *graph.Node, in operands) string {
	return w.Op("Less", w.Op("Abs", in(n.Inputs[0])), w.Scalar(tensor.Float32, math.Inf(1)))
}

// cast saturates at an integer's limits and turns NaN into 0. ONNX leaves both open.
func cast(w *writer, n *graph.Node, in operands) string {
	x, from, to := in(n.Inputs[0]), held(n.Inputs[0].DType), held(n.Outputs[0].DType)
	switch {
	case from == to:
		return x
	case from == tensor.Int64 && to == tensor.Int32:
		x = w.Op("Clip", x, w.Scalar(from, math.MinInt32), w.Scalar(from, math.MaxInt32))
	case from == tensor.Float32 && to.IsInt():
		limit := math.Ldexp(1, 8*to.Size()-1)
		inRange := w.Op("Less", w.Op("Abs", x), w.Scalar(from, limit))
		return w.Op("Where", inRange, w.Cast(x, to), w.saturated(x, from, to))
	}
	return w.Cast(x, to)
}

// saturated returns the largest integer where x is positive, the smallest where it is negative, and else 0.
func (w *writer) saturated(x string, from, to tensor.DType) string {
	zero := w.Scalar(from, 0)
	low := w.Op("Where", w.Op("Less", x, zero), w.Scalar(to, math.Inf(-1)), w.Scalar(to, 0))
	return w.Op("Where", w.Op("Less", zero, x), w.Scalar(to, math.Inf(1)), low)
}

// divide keeps an integer zero from the runtime, which would fail even in a branch that is not taken.
func divide(w *writer, n *graph.Node, in operands) string {
	x, y, dtype := in(n.Inputs[0]), in(n.Inputs[1]), n.Outputs[0].DType
	if divisor := n.Inputs[1].Node.Attrs.Literal(); dtype.IsFloat() || (divisor != nil && !slices.Contains(divisor.Float64s(), 0)) {
		return w.Op("Div", x, y)
	}
	byZero := w.Op("Equal", y, w.Scalar(dtype, 0))
	quotient := w.Op("Div", x, w.Op("Where", byZero, w.Scalar(dtype, 1), y))
	return w.Op("Where", byZero, w.saturated(x, dtype, dtype), quotient)
}
