package graph

import (
	"cmp"
	"errors"
	"math"
	"slices"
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
		}, nil)
	defineWindowed("avg_pool", "x", "avg_pool2d with its geometry worked out.", Traits{KeepsSign: true}, Window.OutShape,
		func(w *Window, in [][]float64, y []float64) {
			w.eachShare(func(from, out int, share float64) { y[out] += share * in[0][from] })
		},
		func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Call("avg_pool_grad", n.Attrs, g[0])) })
	defineWindowed("avg_pool_grad", "dy", "The gradient of avg_pool's x.", Traits{}, Window.InShape,
		func(w *Window, in [][]float64, dx []float64) {
			w.eachShare(func(from, out int, share float64) { dx[from] += share * in[0][out] })
		}, nil)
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
