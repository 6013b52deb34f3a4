package hlo

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func (w *writer) reshape(x value, shape tensor.Shape) value {
	if x.Shape.Equal(shape) {
		return x
	}
	return w.emit("reshape", typed(x.DType, shape), "", x)
}

func (w *writer) flatten(x value) value { return w.reshape(x, tensor.Shape{x.Shape.Size()}) }

// broadcast follows NumPy's rules.
func (w *writer) broadcast(x value, shape tensor.Shape) value {
	return w.spread(x, shape, len(shape)-len(x.Shape))
}

// spread broadcasts x, whose axes become those of shape from first on.
func (w *writer) spread(x value, shape tensor.Shape, first int) value {
	if x.Shape.Equal(shape) {
		return x
	}
	return w.emit("broadcast_in_dim", typed(x.DType, shape), "broadcast_dimensions = "+array(span(first, first+len(x.Shape))...), x)
}

func (w *writer) transpose(x value, permutation ...int) value {
	var shape tensor.Shape
	for _, from := range permutation {
		shape = append(shape, x.Shape[from])
	}
	return w.emit("transpose", typed(x.DType, shape), "permutation = "+array(permutation...), x)
}

func (w *writer) slice(x value, axis, begin, end int) value {
	rank := len(x.Shape)
	attrs := fmt.Sprintf("start_indices = %s, limit_indices = %s, strides = %s",
		array(make(tensor.Shape, rank).With(axis, begin)...), array(x.Shape.With(axis, end)...), array(slices.Repeat([]int{1}, rank)...))
	return w.emit("slice", typed(x.DType, x.Shape.With(axis, end-begin)), attrs, x)
}

func (w *writer) concat(axis int, parts ...value) value {
	length := 0
	for _, part := range parts {
		length += part.Shape[axis]
	}
	parts = slices.DeleteFunc(slices.Clone(parts), func(part value) bool { return part.Shape[axis] == 0 })
	if len(parts) == 1 {
		return parts[0]
	}
	return w.emit("concatenate", typed(parts[0].DType, parts[0].Shape.With(axis, length)), fmt.Sprintf("dimension = %d : i64", axis), parts...)
}
