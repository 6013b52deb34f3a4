package hlo

// On a GPU, a scatter adds at repeated indices with atomics, in any order. Asked for the same bits in every run, XLA rewrites it:
// as a loop of one index a turn, or in some versions as a sort of every single element and a scan that takes any op for associative.
// The forms here combine what goes to one place first, in a fixed order, so that a scatter's indices are distinct and XLA leaves it alone.

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// needsOrder reports whether a scatter must avoid repeated indices.
func (w *writer) needsOrder(op string, dtype tensor.DType) bool {
	return w.OrdersSums && (op == "divide" || dtype.IsFloat() && (op == "add" || op == "multiply"))
}

// sortIndices returns a vector of indices in ascending order, and the position that each had. Equal ones keep their order.
func (w *writer) sortIndices(indices value) (sorted, positions value) {
	positions = w.iota(typed(indexType(indices.Shape[0]), indices.Shape), 0)
	ascending := region{
		[]tensor.DType{indices.DType, indices.DType, positions.DType, positions.DType},
		func(in []value) value { return w.compare(in[0], "LT", in[1]) },
	}
	both := []value{indices, positions}
	both = w.emitAll("sort", typesOf(both), "dimension = 0 : i64, is_stable = true", both, ascending)
	return both[0], both[1]
}

// putRuns is put for indices of which equal ones lie side by side.
func (w *writer) putRuns(op string, x, indices, rows value) value {
	if !w.needsOrder(op, x.DType) {
		return w.putInAnyOrder(op, x, indices, rows, false)
	}
	count := indices.Shape[0]
	rows = w.widen(rows)
	combine := op
	if op == "divide" {
		combine = "multiply"
	}
	// After the step of each distance, a row holds the result of up to twice that many, which end with itself.
	for distance := 1; distance < count; distance *= 2 {
		earlier := func(v value) value { return w.slice(v, 0, 0, count-distance) }
		later := func(v value) value { return w.slice(v, 0, distance, count) }
		own := later(rows)
		isInRun := w.spread(w.compare(earlier(indices), "EQ", later(indices)), own.Shape, 0)
		rows = w.concat(0, w.slice(rows, 0, 0, distance), w.apply("select", isInRun, w.apply(combine, earlier(rows), own), own))
	}
	next := w.slice(w.concat(0, indices, w.fill(typed(indices.DType, tensor.Shape{1}), skipped)), 0, 1, count+1)
	return w.putDistinct(op, x, w.where(w.compare(indices, "NE", next), indices, skipped), w.convert(rows, x.DType))
}

// putDistinct is put for indices of which only negative ones repeat. It makes those differ too, to keep its promise to XLA.
func (w *writer) putDistinct(op string, x, indices, rows value) value {
	if !w.OrdersSums {
		return w.putInAnyOrder(op, x, indices, rows, false)
	}
	indices = w.narrow(indices, max(x.Shape[0], indices.Shape[0]))
	strays := w.apply("subtract", w.like(indices, skipped), w.iota(indices.Type, 0))
	return w.putInAnyOrder(op, x, w.apply("select", w.inRange(indices, x.Shape[0]), indices, strays), rows, true)
}

// winners returns the pixel that each window of a max pool takes, counted row by row: the first of its largest, or its last NaN.
func (w *writer) winners(g graph.Window, x value) (winners, pixels value) {
	pixelType := indexType(g.In[0] * g.In[1])
	pixels = w.reshape(w.iota(typed(pixelType, tensor.Shape{g.Batch, g.In[0] * g.In[1], g.InChannels}), 1), x.Shape)
	scalars := []tensor.Type{typed(x.DType, nil), typed(pixelType, nil)}
	choose := block{slices.Concat(scalars, scalars), func(in []value) []value {
		a, aPixel, b, bPixel := in[0], in[1], in[2], in[3]
		isEarlier := w.compare(aPixel, "LT", bPixel)
		beatsNumber := w.apply("or", w.compare(a, "GT", b), w.apply("and", w.compare(a, "EQ", b), isEarlier))
		beatsAsNaN := w.apply("and", w.compare(a, "NE", a), w.apply("or", w.compare(b, "EQ", b), w.apply("not", isEarlier)))
		wins := w.apply("or", beatsNumber, beatsAsNaN)
		return []value{w.apply("select", wins, a, b), w.apply("select", wins, aPixel, bPixel)}
	}}
	operands := []value{x, pixels, w.identity("maximum", x.DType), w.fill(scalars[1], math.Inf(1))}
	results := []tensor.Type{typed(x.DType, g.OutShape()), typed(pixelType, g.OutShape())}
	return w.emitBlocks("reduce_window", results, poolAttrs(g), operands, choose)[1], pixels
}

// orderedMaxPoolGradient has each pixel ask the windows that it lies in whether it won there.
func (w *writer) orderedMaxPoolGradient(g graph.Window, x, dy value) value {
	const mostWindows = 32 // of one pixel, above which sorting makes the smaller program
	winners, pixels := w.winners(g, x)
	overlap := pairOf(func(i int) int { return min((g.Size[i]+g.Stride[i]-1)/g.Stride[i], g.Out[i]) })
	if overlap[0]*overlap[1] > mostWindows {
		lines := tensor.Shape{g.Batch, g.Out[0] * g.Out[1], g.InChannels}
		return w.scatterAlong(w.reshape(dy, lines), w.reshape(winners, lines), lines.With(1, g.In[0]*g.In[1]), 1)
	}
	// window gives each position of an axis the window that many before the last one that starts by then.
	window := func(axis, back int) value {
		windows := tensor.New(tensor.Int64, tensor.Shape{g.In[axis]})
		for at := range g.In[axis] {
			windows.Set(at, float64(min((at+g.Before[axis])/g.Stride[axis], g.Out[axis]-1)-back))
		}
		return w.literal(windows)
	}
	dx := w.like(x, 0)
	for up := range overlap[0] {
		for left := range overlap[1] {
			// A window before the first gives a gradient of 0.
			ofWindow := func(v value) value { return w.gather(w.gather(v, window(0, up), 1), window(1, left), 2) }
			dx = w.apply("add", dx, w.where(w.compare(ofWindow(winners), "EQ", pixels), ofWindow(dy), 0))
		}
	}
	return dx
}
