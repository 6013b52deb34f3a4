package hlo

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func (w *writer) reverseAxis(x value, axis int) value {
	return w.emit("reverse", x.Type, "dimensions = "+array(axis), x)
}

// cumsum is a window as long as the axis, a form that XLA turns into a scan.
func (w *writer) cumsum(x value, axis int, exclusive, reverse bool) value {
	rank, length := len(x.Shape), x.Shape[axis]
	pads := slices.Repeat([][]int{{0, 0}}, rank)
	pads[axis] = []int{length - 1, 0}
	if reverse {
		pads[axis] = []int{0, length - 1}
	}
	window := slices.Repeat(tensor.Shape{1}, rank).With(axis, length)
	attrs := fmt.Sprintf("window_dimensions = %s, padding = dense<[%s]> : tensor<%dx2xi64>", array(window...), join(pads, list), rank)
	sums := w.reduceWindow("add", x, x.Shape, attrs)
	if !exclusive {
		return sums
	}
	zero := w.fill(typed(sums.DType, x.Shape.With(axis, 1)), 0)
	if reverse {
		return w.slice(w.concat(axis, sums, zero), axis, 1, length+1)
	}
	return w.slice(w.concat(axis, zero, sums), axis, 0, length)
}

// sortOrder returns the first positions of the stable order along axis.
func (w *writer) sortOrder(x value, axis, length int, descending bool) value {
	keys := w.sortKeys(x)
	direction := "LT"
	if descending {
		direction = "GT"
	}
	positions := w.iota(typed(tensor.Int32, x.Shape), axis)
	precedes := region{
		[]tensor.DType{keys.DType, keys.DType, tensor.Int32, tensor.Int32},
		func(in []value) value { return w.compare(in[0], direction, in[1]) },
	}
	attrs := fmt.Sprintf("dimension = %d : i64, is_stable = true", axis)
	sorted := w.emitAll("sort", []tensor.Type{keys.Type, positions.Type}, attrs, []value{keys, positions}, precedes)
	return w.slice(sorted[1], axis, 0, length)
}

// sortKeys returns integers that order as x does. They are the same for 0 and -0, and largest for any NaN.
func (w *writer) sortKeys(x value) value {
	if !x.DType.IsFloat() {
		return x
	}
	const infinity = 0x7f800000
	pattern := w.emit("bitcast_convert", typed(tensor.Int32, x.Shape), "", w.widen(x))
	size := w.apply("and", pattern, w.like(pattern, math.MaxInt32))
	keys := w.apply("select", w.compare(pattern, "LT", w.like(pattern, 0)), w.apply("negate", size), size)
	return w.where(w.compare(size, "LE", w.like(size, infinity)), keys, math.MaxInt32)
}

// flatIndices turns indices along one axis of shape into positions among all of its elements. Those out of range are skipped.
func (w *writer) flatIndices(indices value, shape tensor.Shape, axis int) value {
	inner := shape[axis+1:].Size()
	lines := typed(indexType(shape.Size()), tensor.Shape{shape[:axis].Size(), indices.Shape[axis], inner})
	indices = w.reshape(indices, lines.Shape)
	row := w.apply("add", w.apply("multiply", w.iota(lines, 0), w.fill(lines, float64(shape[axis]))), w.cast(indices, lines.DType))
	flat := w.apply("add", w.apply("multiply", row, w.fill(lines, float64(inner))), w.iota(lines, 2))
	return w.flatten(w.where(w.inRange(indices, shape[axis]), flat, skipped))
}

func (w *writer) gatherAlong(x, indices value, axis int) value {
	return w.gather(w.flatten(x), w.flatIndices(indices, x.Shape, axis), 0)
}

func (w *writer) scatterAlong(x, indices value, shape tensor.Shape, axis int) value {
	x = w.flatten(w.widen(x))
	zeros := w.fill(typed(x.DType, tensor.Shape{shape.Size()}), 0)
	return w.put("add", zeros, w.flatIndices(indices, shape, axis), x)
}

// corner returns the start of a dynamic slice on each axis of x. XLA clamps it.
func (w *writer) corner(x, offset value, axis int) []value {
	offset = w.narrow(offset, x.Shape[axis])
	starts := slices.Repeat([]value{w.like(offset, 0)}, len(x.Shape))
	starts[axis] = offset
	return starts
}

// fits says, for each element of a part of x, whether the part lies within x at that offset.
func (w *writer) fits(x, offset value, part tensor.Shape, axis int) value {
	return w.broadcast(w.inRange(offset, x.Shape[axis]-part[axis]+1), part)
}

func (w *writer) clampedSlice(x, offset value, part tensor.Shape, axis int) value {
	operands := slices.Concat([]value{x}, w.corner(x, offset, axis))
	return w.emit("dynamic_slice", typed(x.DType, part), "slice_sizes = "+array(part...), operands...)
}

func (w *writer) dynamicSlice(x, offset value, part tensor.Shape, axis int) value {
	return w.where(w.fits(x, offset, part, axis), w.clampedSlice(x, offset, part, axis), 0)
}

// dynamicUpdateSlice writes back what is there if the offset is out of range, so that it never touches the rest of x.
func (w *writer) dynamicUpdateSlice(x, update, offset value, axis int) value {
	if update.Shape.Size() == 0 {
		return x
	}
	update = w.apply("select", w.fits(x, offset, update.Shape, axis), update, w.clampedSlice(x, offset, update.Shape, axis))
	return w.emit("dynamic_update_slice", x.Type, "", slices.Concat([]value{x, update}, w.corner(x, offset, axis))...)
}
