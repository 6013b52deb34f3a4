package graph

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

var reductionAttrs = []Attr{{Name: "axes", Kind: KindInts, Optional: true}, {Name: "keep_dims", Kind: KindBool, Default: false}}

// KeptShape returns shape with length 1 on each of axes.
func KeptShape(shape tensor.Shape, axes []int) tensor.Shape {
	kept := slices.Clone(shape)
	for _, axis := range axes {
		kept[axis] = 1
	}
	return kept
}

// reducedShape binds a reduction's axes and returns the shape of its result.
func reducedShape(x *Value, a Attrs) (tensor.Shape, error) {
	axes, err := bindAxes(a, len(x.Shape))
	if err != nil || a.Bool("keep_dims") {
		return KeptShape(x.Shape, axes), err
	}
	var shape tensor.Shape
	for axis, dim := range x.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, dim)
		}
	}
	return shape, nil
}

// share returns what one element weighs in a mean over axes. A mean of nothing is
// 0, not NaN, so that a replica with no rows poisons no sum.
func share(shape tensor.Shape, axes []int) float64 {
	count := 1
	for _, axis := range axes {
		count *= shape[axis]
	}
	return 1 / float64(max(count, 1))
}

// restoreAxes reshapes a result of reduction n, or its gradient, to broadcast against n's input.
func restoreAxes(b *Builder, n *Node, v *Value) *Value {
	return b.Reshape(v, KeptShape(n.Inputs[0].Shape, n.Attrs.Ints("axes")))
}

// fold combines each element of x into its place in out.
func fold(shape tensor.Shape, axes []int, x, out []float64, combine func(total, x float64) float64) {
	place := broadcastCursor(KeptShape(shape, axes), shape)
	for _, value := range x {
		at := place.next()
		out[at] = combine(out[at], value)
	}
}

func plus(x, y float64) float64 { return x + y }

func defineReduction(name, doc string, traits Traits, identity float64, combine func(x, y float64) float64,
	gradient func(*Builder, *Node, []*Value) []*Value,
) {
	traits.Reduction = true
	define(Op{
		Name: name, Doc: doc, Inputs: names("x"), Attrs: reductionAttrs, Traits: traits, gradient: gradient,
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			shape, err := reducedShape(in[0], a)
			return []tensor.Type{{DType: in[0].DType, Shape: shape}}, cmp.Or(err, numbers.check(in...))
		},
		reference: func(n *Node, in, out [][]float64) error {
			for i := range out[0] {
				out[0][i] = identity
			}
			fold(n.Inputs[0].Shape, n.Attrs.Ints("axes"), in[0], out[0], combine)
			return nil
		},
	})
}

// extremeGradient shares the gradient evenly among the elements that tie.
func extremeGradient(b *Builder, n *Node, g []*Value) []*Value {
	x := n.Inputs[0]
	hit := b.Op("equal", x, restoreAxes(b, n, n.Outputs[0]))
	ties := b.reduceKeeping("sum", b.Cast(hit, tensor.Float32), n.Attrs.Ints("axes"))
	each := b.Div(b.Cast(restoreAxes(b, n, g[0]), tensor.Float32), ties)
	return list(b.Mask(hit, b.Cast(each, x.DType)))
}

func init() {
	defineReduction("sum", "The sum over axes (default: all), accumulated in at least float32.", Traits{KeepsSign: true}, 0, plus,
		func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.BroadcastTo(restoreAxes(b, n, g[0]), n.Inputs[0].Shape))
		})
	defineReduction("max", "The largest element over axes (default: all).", Traits{Exact: true, KeepsSign: true}, math.Inf(-1),
		func(x, y float64) float64 { return max(x, y) }, extremeGradient)
	defineReduction("min", "The smallest element over axes (default: all).", Traits{Exact: true, KeepsSign: true}, math.Inf(1),
		func(x, y float64) float64 { return min(x, y) }, extremeGradient)
	define(Op{
		Name: "mean", Doc: "The mean over axes (default: all), and 0 over no elements.",
		Inputs: names("x"), Attrs: reductionAttrs,
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			axes, err := bindAxes(a, len(in[0].Shape))
			if err = cmp.Or(err, floats.check(in...)); err != nil {
				return nil, err
			}
			sum := b.Call("sum", a, b.Cast(in[0], tensor.Float32))
			return list(b.Cast(b.Scale(sum, share(in[0].Shape, axes)), in[0].DType)), nil
		},
	})
	define(Op{
		Name: "logsumexp", Inputs: names("x"), Attrs: reductionAttrs, expand: expandLogSumExp,
		Doc: "log(sum(exp(x))) over axes (default: all), without overflow. Over nothing but -inf it is -inf, with gradient 0.",
	})
	define(Op{
		Name: "argmax", Doc: "The int32 position of the first largest element along axis, which is removed. A NaN is passed over, unless it comes first: then the result is 0.",
		Inputs: names("x"), Attrs: []Attr{{Name: "axis", Kind: KindInt, Default: -1}},
		Traits: Traits{AlongAxis: true, NoGradient: true}, infer: inferArgmax, reference: referenceArgmax,
	})
}

func expandLogSumExp(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
	shape, err := reducedShape(in[0], a)
	if err = cmp.Or(err, floats.check(in...)); err != nil {
		return nil, err
	}
	x, axes := b.Cast(in[0], tensor.Float32), a.Ints("axes")
	// The result does not depend on the shift, so no gradient need pass through it. An infinite one would give NaN.
	largest := b.Op("stop_gradient", b.reduceKeeping("max", x, axes))
	shift := b.Mask(b.Op("is_finite", largest), largest)
	total := b.reduceKeeping("sum", b.Op("exp", b.Sub(x, shift)), axes)
	// The logarithm of 0 would have the right value, but NaN for a gradient.
	isZero := b.Op("equal", total, b.Like(x, 0))
	result := b.Add(b.Op("log", b.Select(isZero, b.Like(x, 1), total)), shift)
	result = b.Select(isZero, b.Like(x, math.Inf(-1)), result)
	return list(b.Cast(b.Reshape(result, shape), in[0].DType)), nil
}

func inferArgmax(in []*Value, a Attrs) ([]tensor.Type, error) {
	shape := in[0].Shape
	axis, err := bindNumberedAxis(in[0], a)
	if err = cmp.Or(err, numbers.check(in...)); err != nil {
		return nil, err
	}
	if shape[axis] == 0 {
		return nil, errors.New("the axis is empty")
	}
	return one(tensor.Int32, slices.Concat(shape[:axis], shape[axis+1:]))
}

func referenceArgmax(n *Node, in, out [][]float64) error {
	_, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	for at := range out[0] {
		line, best := in[0][at/inner*length*inner+at%inner:], 0
		for i := range length {
			if line[i*inner] > line[best*inner] {
				best = i
			}
		}
		out[0][at] = float64(best)
	}
	return nil
}
