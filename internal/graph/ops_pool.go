package graph

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	definePool("max_pool2d", "max_pool", "The largest pixel in each window of NHWC images. The first one gets the gradient.")
	definePool("avg_pool2d", "avg_pool", "The mean of each window of NHWC images, padding left out.")

	defineWindowed("max_pool", "x", "max_pool2d with its geometry worked out.", Traits{Exact: true, KeepsSign: true}, Window.OutShape,
		func(w *Window, in [][]float64, y []float64) {
			w.eachMaximum(in[0], func(from, out int) { y[out] = in[0][from] })
		},
		func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.Call("max_pool_grad", n.Attrs, n.Inputs[0], g[0]))
		})
	defineWindowed("max_pool_grad", "x dy", "The gradient of max_pool's x.", Traits{}, Window.InShape,
		func(w *Window, in [][]float64, dx []float64) {
			w.eachMaximum(in[0], func(from, out int) { dx[from] += in[1][out] })
		},
		func(b *Builder, n *Node, g []*Value) []*Value {
			// A small change of x leaves the winners as they are, so x gets no gradient.
			return list(nil, atMaxima(b, WindowOf(n), n.Inputs[0], g[0]))
		})
	defineWindowed("avg_pool", "x", "avg_pool2d with its geometry worked out.", Traits{KeepsSign: true}, Window.OutShape,
		func(w *Window, in [][]float64, y []float64) {
			w.eachShare(func(from, out int, share float64) { y[out] += share * in[0][from] })
		},
		func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Call("avg_pool_grad", n.Attrs, g[0])) })
	defineWindowed("avg_pool_grad", "dy", "The gradient of avg_pool's x.", Traits{}, Window.InShape,
		func(w *Window, in [][]float64, dx []float64) {
			w.eachShare(func(from, out int, share float64) { dx[from] += share * in[0][out] })
		},
		func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Call("avg_pool", n.Attrs, g[0])) })
}

func definePool(name, primitive, doc string) {
	define(Op{
		Name: name, Inputs: names("x"), Doc: doc + " strides defaults to size; padding and pads are as in conv2d.",
		Attrs: slices.Concat([]Attr{{Name: "size", Kind: KindInts}, {Name: "strides", Kind: KindInts, Optional: true}}, paddingAttrs),
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			if _, given := a["strides"]; !given {
				a["strides"] = a.Ints("size")
			}
			w, err := newWindow(in[0].Shape, a.Ints("size"), a.Ints("strides"), []int{1}, a)
			if err = cmp.Or(err, floats.check(in...)); err != nil {
				return nil, err
			}
			if max(w.Before[0], w.After[0]) >= w.Size[0] || max(w.Before[1], w.After[1]) >= w.Size[1] {
				return nil, errors.New("pads must be smaller than the window, or a window would hold no pixel")
			}
			return b.apply(ops[primitive], in, Attrs{"window": w}, nil)
		},
	})
}

// atMaxima returns, for each window of a pool, the element of values at the pixel where x is largest.
func atMaxima(b *Builder, w Window, x, values *Value) *Value {
	const tapAxis = 3
	candidates := windowsOf(b, w, x)
	if b.err != nil {
		return values
	}
	taps := candidates.Shape[tapAxis]
	winner := b.Reshape(b.Call("argmax", Attrs{"axis": tapAxis}, candidates), candidates.Shape.With(tapAxis, 1))
	tap := b.Reshape(b.Call("iota", Attrs{"length": taps}), tensor.Shape{taps, 1})
	return b.Call("sum", Attrs{"axes": tapAxis}, b.Mask(b.Op("equal", tap, winner), windowsOf(b, w, values)))
}

// windowsOf returns the pixels under each window of a pool, as [batch, out height, out width, taps, channels].
func windowsOf(b *Builder, w Window, images *Value) *Value {
	rows := b.Call("gather", Attrs{"axis": 1}, images, tapPositions(b, w, 0))
	patches := b.Call("gather", Attrs{"axis": 3}, rows, tapPositions(b, w, 1))
	taps := min(w.Size[0], w.In[0]) * min(w.Size[1], w.In[1])
	return b.Reshape(b.transpose(patches, []int{0, 1, 3, 2, 4, 5}), tensor.Shape{w.Batch, w.Out[0], w.Out[1], taps, w.InChannels})
}

// tapPositions returns the positions that each window covers along one axis of an image, as [windows, taps].
// A window that reaches into the padding repeats its last position, which cannot change where its first maximum is.
func tapPositions(b *Builder, w Window, axis int) *Value {
	number := func(x int) *Value { return b.Scalar(tensor.Int64, float64(x)) }
	count := func(length int) *Value { return b.Call("iota", Attrs{"length": length, "dtype": tensor.Int64}) }
	window := b.Reshape(count(w.Out[axis]), tensor.Shape{w.Out[axis], 1})
	start := b.Sub(b.Mul(window, number(w.Stride[axis])), number(w.Before[axis]))
	first := b.Op("maximum", start, number(0))
	last := b.Op("minimum", b.Add(start, number(w.Size[axis]-1)), number(w.In[axis]-1))
	return b.Op("minimum", b.Add(first, count(min(w.Size[axis], w.In[axis]))), last)
}

// eachMaximum visits each output element with the input element that wins its window. NaN wins.
func (w *Window) eachMaximum(x []float64, visit func(from, out int)) {
	for out := range w.outPixels() {
		for c := range w.InChannels {
			best := -1
			w.eachTap(out, func(in, _ int) {
				if at := in*w.InChannels + c; best < 0 || x[at] > x[best] || math.IsNaN(x[at]) {
					best = at
				}
			})
			visit(best, out*w.InChannels+c)
		}
	}
}

// eachShare visits each pair of input and output element, with the input's weight in that mean.
func (w *Window) eachShare(visit func(from, out int, share float64)) {
	for out := range w.outPixels() {
		count := 0.0
		w.eachTap(out, func(int, int) { count++ })
		w.eachTap(out, func(in, _ int) {
			for c := range w.InChannels {
				visit(in*w.InChannels+c, out*w.InChannels+c, 1/count)
			}
		})
	}
}
