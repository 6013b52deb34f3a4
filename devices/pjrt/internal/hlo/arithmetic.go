package hlo

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// elementwiseOps are the ops that have a twin in StableHLO.
var elementwiseOps = map[string]string{
	"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power", "maximum": "maximum", "minimum": "minimum",
	"and": "and", "or": "or", "not": "not", "select": "select", "neg": "negate", "abs": "abs", "sign": "sign",
	"floor": "floor", "ceil": "ceil", "round": "round_nearest_even", "sqrt": "sqrt", "rsqrt": "rsqrt", "exp": "exponential",
	"log": "log", "log1p": "log_plus_one", "sin": "sine", "cos": "cosine", "tanh": "tanh", "sigmoid": "logistic", "erf": "chlo.erf",
}

var comparisons = map[string]string{"equal": "EQ", "not_equal": "NE", "less": "LT", "less_equal": "LE"}

// elementwise computes 16-bit floats in float32, and leaves the rounding to its caller.
func (w *writer) elementwise(n *graph.Node, in []value) (value, bool) {
	name := n.Op.Name
	if name == "cast" {
		return in[0], true
	}
	for i := range in {
		in[i] = w.broadcast(w.widen(in[i]), n.Outputs[0].Shape)
	}
	switch {
	case elementwiseOps[name] != "":
		return w.apply(elementwiseOps[name], in...), true
	case comparisons[name] != "":
		return w.compare(in[0], comparisons[name], in[1]), true
	case name == "relu":
		return w.apply("maximum", in[0], w.like(in[0], 0)), true
	case name == "is_finite":
		return w.emit(name, n.Outputs[0].Type, "", in[0]), true
	}
	return value{}, false
}

func (w *writer) widen(x value) value {
	if x.DType.IsHalf() {
		return w.convert(x, tensor.Float32)
	}
	return x
}

func (w *writer) convert(x value, dtype tensor.DType) value {
	if x.DType == dtype {
		return x
	}
	return w.emit("convert", typed(dtype, x.Shape), "", x)
}

// cast converts as tensor.DType.Convert does. XLA saturates floats by itself, but would wrap integers.
func (w *writer) cast(x value, dtype tensor.DType) value {
	switch {
	case x.DType == dtype:
		return x
	case dtype == tensor.Bool:
		return w.compare(x, "NE", w.like(x, 0))
	case x.DType == tensor.Int64 && dtype == tensor.Int32:
		x = w.apply("clamp", w.like(x, math.MinInt32), x, w.like(x, math.MaxInt32))
	case x.DType.IsHalf() || dtype.IsHalf():
		x = w.convert(x, tensor.Float32)
	}
	return w.convert(x, dtype)
}

var identities = map[string]float64{"add": 0, "maximum": math.Inf(-1), "minimum": math.Inf(1)}

func (w *writer) identity(op string, dtype tensor.DType) value {
	return w.fill(typed(dtype, nil), identities[op])
}

// reduce removes axes with add, maximum or minimum.
func (w *writer) reduce(op string, x value, axes ...int) value {
	var shape tensor.Shape
	for axis, dim := range x.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, dim)
		}
	}
	if x.Shape.Size() == 0 {
		return w.broadcast(w.identity(op, x.DType), shape)
	}
	x = w.widen(x)
	return w.emitWith("reduce", typed(x.DType, shape), "dimensions = "+array(axes...), []value{x, w.identity(op, x.DType)}, w.combiner(op, x.DType))
}

// restore broadcasts the result of a reduction over one axis back to shape.
func (w *writer) restore(reduced value, shape tensor.Shape, axis int) value {
	return w.broadcast(w.reshape(reduced, shape.With(axis, 1)), shape)
}

func (w *writer) argmax(x value, axis int) value {
	x = w.widen(x)
	position := w.iota(typed(tensor.Int32, x.Shape), axis)
	if x.DType.IsFloat() { // nothing beats a NaN in first place, and a later one beats nothing
		standIn := w.where(w.compare(position, "EQ", w.like(position, 0)), w.like(x, math.Inf(1)), math.Inf(-1))
		x = w.apply("select", w.compare(x, "EQ", x), x, standIn)
	}
	largest := w.compare(x, "EQ", w.restore(w.reduce("maximum", x, axis), x.Shape, axis))
	return w.reduce("minimum", w.where(largest, position, math.MaxInt32), axis)
}

// precision keeps an accelerator from multiplying float32 in fewer bits.
func precision(dtype tensor.DType) string {
	level := "HIGHEST"
	if dtype == tensor.BFloat16 {
		level = "DEFAULT"
	}
	return fmt.Sprintf("precision_config = [#stablehlo<precision %s>, #stablehlo<precision %[1]s>]", level)
}

func (w *writer) dot(n *graph.Node, a, b value) value {
	p, row := graph.ProductOf(n), len(a.Shape)-2
	innerA, innerB := row+1, row
	if p.TransposeA {
		innerA = row
	}
	if p.TransposeB {
		innerB = row + 1
	}
	attrs := fmt.Sprintf("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = %s, rhs_batching_dimensions = %[1]s, "+
		"lhs_contracting_dimensions = [%d], rhs_contracting_dimensions = [%d]>, %s", list(span(0, row)), innerA, innerB, precision(a.DType))
	return w.emit("dot_general", typed(tensor.Float32, n.Outputs[0].Shape), attrs, a, b)
}

// noise is graph.Noise.
func (w *writer) noise(key value, stream int, shape tensor.Shape) value {
	word := func(shape tensor.Shape, bits uint64) value {
		return w.broadcast(w.constant(typed(tensor.Uint64, nil), fmt.Sprint(bits)), shape)
	}
	shift := func(z value, by uint64) value { return w.apply("shift_right_logical", z, word(z.Shape, by)) }
	mix := func(z value) value {
		z = w.apply("multiply", w.apply("xor", z, shift(z, 30)), word(z.Shape, 0xbf58476d1ce4e5b9))
		z = w.apply("multiply", w.apply("xor", z, shift(z, 27)), word(z.Shape, 0x94d049bb133111eb))
		return w.apply("xor", z, shift(z, 31))
	}
	key = w.emit("bitcast_convert", typed(tensor.Uint64, nil), "", key)
	base := mix(w.apply("add", key, word(nil, graph.Mix(uint64(stream)+graph.NoiseStep))))
	flat := tensor.Shape{shape.Size()}
	offsets := w.apply("multiply", w.iota(typed(tensor.Uint64, flat), 0), word(flat, graph.NoiseStep))
	bits := shift(mix(w.apply("add", w.broadcast(base, flat), offsets)), 40)
	steps := w.convert(w.convert(bits, tensor.Int32), tensor.Float32)
	return w.apply("multiply", steps, w.like(steps, 0x1p-24))
}
