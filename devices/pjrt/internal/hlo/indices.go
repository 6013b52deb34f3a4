package hlo

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// skipped is an index that scatters drop, as they do any that is out of range.
const skipped = -1

// indexType returns the narrowest dtype that holds limit.
func indexType(limit int) tensor.DType {
	if limit > math.MaxInt32 {
		return tensor.Int64
	}
	return tensor.Int32
}

// narrow gives indices the dtype for limit. Those out of range stay so.
func (w *writer) narrow(indices value, limit int) value { return w.cast(indices, indexType(limit)) }

func (w *writer) inRange(indices value, limit int) value {
	indices = w.narrow(indices, limit)
	return w.apply("and", w.compare(indices, "GE", w.like(indices, 0)), w.compare(indices, "LT", w.like(indices, float64(limit))))
}

// firstStray returns an int64 vector with the first index that is out of range, or Padding if there is none.
func (w *writer) firstStray(indices value, limit int) value {
	indices = w.flatten(indices)
	count := indices.Shape[0]
	fine := w.apply("or", w.inRange(indices, limit), w.compare(indices, "EQ", w.like(indices, graph.Padding)))
	first := w.reduce("minimum", w.where(w.apply("not", fine), w.iota(typed(indexType(count), indices.Shape), 0), float64(count)), 0)
	one := typed(indices.DType, tensor.Shape{1})
	return w.convert(w.emit("dynamic_slice", one, "slice_sizes = "+array(1), w.concat(0, indices, w.fill(one, graph.Padding)), first), tensor.Int64)
}

// take gathers along axis, and clamps the indices.
func (w *writer) take(x, indices value, axis int) value {
	rank := len(indices.Shape)
	shape := slices.Concat(x.Shape[:axis], indices.Shape, x.Shape[axis+1:])
	attrs := fmt.Sprintf("dimension_numbers = #stablehlo.gather<offset_dims = %s, collapsed_slice_dims = [%d], start_index_map = [%[2]d], index_vector_dim = %d>, "+
		"slice_sizes = %s", list(append(span(0, axis), span(axis+rank, len(shape))...)), axis, rank, array(x.Shape.With(axis, 1)...))
	return w.emit("gather", typed(x.DType, shape), attrs, x, indices)
}

func (w *writer) gather(x, indices value, axis int) value {
	taken := w.take(x, w.narrow(indices, x.Shape[axis]), axis)
	return w.where(w.spread(w.inRange(indices, x.Shape[axis]), taken.Shape, axis), taken, 0)
}

// put combines rows into x at a vector of indices.
func (w *writer) put(op string, x, indices, rows value) value {
	if !w.needsOrder(op, x.DType) {
		return w.putInAnyOrder(op, x, indices, rows, false)
	}
	sorted, positions := w.sortIndices(indices)
	return w.putRuns(op, x, sorted, w.take(rows, positions, 0))
}

func (w *writer) putInAnyOrder(op string, x, indices, rows value, areUnique bool) value {
	attrs := fmt.Sprintf("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = %s, inserted_window_dims = [0], "+
		"scatter_dims_to_operand_dims = [0], index_vector_dim = 1>", list(span(1, len(x.Shape))))
	if areUnique {
		attrs += ", unique_indices = true"
	}
	return w.emitWith("scatter", x.Type, attrs, []value{x, indices, rows}, w.combiner(op, x.DType))
}

var scatterOps = map[string]string{"update": "update", "add": "add", "sub": "add", "mul": "multiply", "div": "divide", "min": "minimum", "max": "maximum"}

func (w *writer) scatter(mode string, x, indices, updates value, areDistinct bool) value {
	if updates.Shape.Size() == 0 {
		return x
	}
	indices = w.narrow(w.flatten(indices), x.Shape[0])
	updates = w.reshape(updates, x.Shape.With(0, indices.Shape[0]))
	switch mode {
	case "sub":
		updates = w.apply("negate", updates)
	case "update": // the one mode in which order changes more than rounding: keep each index's last row
		position := w.iota(typed(indexType(indices.Shape[0]), indices.Shape), 0)
		last := w.put("maximum", w.fill(typed(position.DType, x.Shape[:1]), 0), indices, position)
		indices = w.where(w.compare(w.take(last, indices, 0), "EQ", position), indices, skipped)
		areDistinct = true
	}
	if areDistinct {
		return w.putDistinct(scatterOps[mode], x, indices, updates)
	}
	return w.put(scatterOps[mode], x, indices, updates)
}

// oneHot adds a last axis that is true at each index.
func (w *writer) oneHot(indices value, depth int) value {
	shape := slices.Concat(indices.Shape, tensor.Shape{depth})
	wanted := w.spread(w.narrow(indices, depth), shape, 0)
	return w.compare(wanted, "EQ", w.iota(wanted.Type, len(shape)-1))
}

func (w *writer) crossEntropy(logits, labels value) value {
	x, axis := w.widen(logits), len(labels.Shape)
	shifted := w.apply("subtract", x, w.restore(w.reduce("maximum", x, axis), x.Shape, axis))
	excess := w.apply("log", w.reduce("add", w.apply("exponential", shifted), axis))
	chosen := w.reduce("add", w.where(w.oneHot(labels, x.Shape[axis]), shifted, 0), axis)
	return w.where(w.inRange(labels, x.Shape[axis]), w.apply("subtract", excess, chosen), 0)
}

// mergeRows sorts the indices, and numbers the runs of equal ones.
func (w *writer) mergeRows(indices, rows value, limit int) []value {
	count := indices.Shape[0]
	keys := w.where(w.inRange(indices, limit), w.narrow(indices, limit), float64(limit))
	keys, position := w.sortIndices(keys)
	previous := w.slice(w.concat(0, w.fill(typed(keys.DType, tensor.Shape{1}), skipped), keys), 0, 0, count)
	starts := w.convert(w.compare(keys, "NE", previous), position.DType)
	runs := w.cumsum(starts, 0, false, false)
	place := w.where(w.inRange(keys, limit), w.apply("subtract", runs, w.like(runs, 1)), skipped)
	distinct := w.put("maximum", w.like(keys, graph.Padding), place, keys)
	if rows.Shape.Size() == 0 {
		return []value{distinct, rows}
	}
	rows = w.widen(w.take(rows, position, 0))
	return []value{distinct, w.putRuns("add", w.like(rows, 0), place, rows)}
}
