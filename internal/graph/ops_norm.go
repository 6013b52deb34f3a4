package graph

import (
	"cmp"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	define(Op{
		Name: "moments", Inputs: names("x"), Results: names("mean variance"), Attrs: reductionAttrs,
		Doc: "Two float32 results: the mean over axes (default: all), and the variance about it, divided by n. Both are 0 over no elements.",
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			shape, err := reducedShape(in[0], a)
			t := tensor.Type{DType: tensor.Float32, Shape: shape}
			return []tensor.Type{t, t}, cmp.Or(err, floats.check(in...))
		},
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			return list(momentsGradient(b, n.Inputs[0], n.Attrs.Ints("axes"), n.Outputs[0], g[0], g[1]))
		},
		reference: func(n *Node, in, out [][]float64) error {
			referenceMoments(n.Inputs[0].Shape, n.Attrs.Ints("axes"), in[0], out[0], out[1])
			return nil
		},
		Lower: lowerMoments,
	})
	attrs := []Attr{{Name: "axis", Kind: KindInt, Default: -1}, {Name: "epsilon", Kind: KindFloat, Default: 1e-3}}
	define(Op{
		Name: "batch_norm", Inputs: names("x gamma beta"), Results: names("y mean variance"), Attrs: attrs,
		Doc: "Three results: gamma (x - mean) / sqrt(variance + epsilon) + beta, then the mean and the variance over " +
			"all axes but axis. gamma, beta and the statistics are float32 vectors.",
		infer: inferBatchNorm, gradient: batchNormGradient, reference: referenceBatchNorm, Lower: lowerBatchNorm,
	})
	define(Op{
		Name: "batch_norm_grad", Internal: true, Inputs: names("x gamma mean variance dy"), Attrs: attrs,
		Doc:       "The gradients of batch_norm's x, gamma and beta.",
		infer:     func(in []*Value, _ Attrs) ([]tensor.Type, error) { return typesOf(list(in[0], in[1], in[1])), nil },
		gradient:  batchNormGradGradient,
		reference: referenceBatchNormGrad, Lower: lowerBatchNormGrad,
	})
}

func referenceMoments(shape tensor.Shape, axes []int, x, mean, variance []float64) {
	weight := share(shape, axes)
	fold(shape, axes, x, mean, plus)
	for i := range mean {
		mean[i] *= weight
	}
	// The mean of what is left is the mean's rounding error. With that taken out, equal values are exactly their mean.
	residual := make([]float64, len(mean))
	place := broadcastCursor(KeptShape(shape, axes), shape)
	for _, value := range x {
		at := place.next()
		residual[at] += value - mean[at]
	}
	for i := range mean {
		mean[i] += weight * residual[i]
	}
	place = broadcastCursor(KeptShape(shape, axes), shape)
	for _, value := range x {
		at := place.next()
		variance[at] += weight * (value - mean[at]) * (value - mean[at])
	}
}

func lowerMoments(b *Builder, in []*Value, a Attrs) []*Value {
	x, axes := b.Cast(in[0], tensor.Float32), a.Ints("axes")
	return b.MomentsAbout(x, b.Scale(b.Call("sum", a, x), share(x.Shape, axes)), axes)
}

// MomentsAbout returns the mean and the variance of float32 x over axes, in the shape of estimate, which must lie near the mean.
// It sums x - estimate and its square. That also corrects the estimate's rounding, so equal values are exactly their mean.
func (b *Builder) MomentsAbout(x, estimate *Value, axes []int) []*Value {
	average := func(v *Value) *Value {
		return b.Reshape(b.Scale(b.Call("sum", Attrs{"axes": axes}, v), share(x.Shape, axes)), estimate.Shape)
	}
	shifted := b.Sub(x, b.Reshape(estimate, KeptShape(x.Shape, axes)))
	offset, square := average(shifted), average(b.Mul(shifted, shifted))
	// If both squares overflow, the variance is infinite and not NaN.
	excess := b.Op("minimum", b.Mul(offset, offset), b.Like(offset, math.MaxFloat32))
	return list(b.Add(estimate, offset), b.Op("relu", b.Sub(square, excess)))
}

// momentsGradient is (dMean + 2 dVariance (x - mean)) / n. One of the two gradients may be nil.
func momentsGradient(b *Builder, x *Value, axes []int, mean, dMean, dVariance *Value) *Value {
	kept, weight := KeptShape(x.Shape, axes), share(x.Shape, axes)
	var dx *Value
	if dMean != nil {
		dx = b.Reshape(b.Scale(dMean, weight), kept)
	}
	if dVariance != nil {
		centered := b.Sub(b.Cast(x, tensor.Float32), b.Reshape(mean, kept))
		dx = b.accumulate(dx, b.Mul(centered, b.Reshape(b.Scale(dVariance, 2*weight), kept)))
	}
	return b.Cast(b.BroadcastTo(dx, x.Shape), x.DType)
}

func inferBatchNorm(in []*Value, a Attrs) ([]tensor.Type, error) {
	axis, err := bindAxis(a, len(in[0].Shape))
	if err = cmp.Or(err, floats.check(in[0])); err != nil {
		return nil, err
	}
	if epsilon := a.Float("epsilon"); epsilon < 0 || math.IsNaN(epsilon) {
		return nil, fmt.Errorf("epsilon must be 0 or more, not %v", epsilon)
	}
	channels := tensor.Type{DType: tensor.Float32, Shape: in[0].Shape[axis : axis+1]}
	if !in[1].Equal(channels) || !in[2].Equal(channels) {
		return nil, fmt.Errorf("gamma and beta must be %v", channels)
	}
	return []tensor.Type{in[0].Type, channels, channels}, nil
}

func batchNormGradient(b *Builder, n *Node, g []*Value) []*Value {
	x, gamma, mean, variance := n.Inputs[0], n.Inputs[1], n.Outputs[1], n.Outputs[2]
	gradients := make([]*Value, 3)
	if g[0] != nil {
		copy(gradients, b.Calls("batch_norm_grad", n.Attrs, x, gamma, mean, variance, g[0]))
	}
	if g[1] != nil || g[2] != nil {
		axes := axesBut(len(x.Shape), n.Attrs.Int("axis"))
		gradients[0] = b.accumulate(gradients[0], momentsGradient(b, x, axes, mean, g[1], g[2]))
	}
	return gradients
}

// batchNormGradGradient differentiates batch_norm_grad. With p = 1 / sqrt(variance + epsilon), c = x - mean, and sums over n elements,
// that op's results are
//
//	dx = gamma p (dy - sum(dy) / n - c p² sum(dy c) / n),  dGamma = p sum(dy c),  dBeta = sum(dy).
//
// The mean and the variance get gradients like any other input, and batch_norm's rule passes those on to x.
func batchNormGradGradient(b *Builder, n *Node, g []*Value) []*Value {
	x := n.Inputs[0]
	axes := axesBut(len(x.Shape), n.Attrs.Int("axis"))
	weight := share(x.Shape, axes)
	perChannel := func(v *Value) *Value { return b.Reshape(v, KeptShape(x.Shape, axes)) }
	asVector := func(v *Value) *Value { return b.Reshape(v, n.Inputs[1].Shape) }
	sum := func(v *Value) *Value { return b.reduceKeeping("sum", v, axes) }
	upstream := func(result int) *Value {
		if g[result] == nil {
			return b.Fill(tensor.Type{DType: tensor.Float32, Shape: n.Outputs[result].Shape}, 0)
		}
		return b.Cast(g[result], tensor.Float32)
	}
	gamma := perChannel(n.Inputs[1])
	variance := perChannel(n.Inputs[3])
	p := b.Op("rsqrt", b.Add(variance, b.Like(variance, n.Attrs.Float("epsilon"))))
	c := b.Sub(b.Cast(x, tensor.Float32), perChannel(n.Inputs[2]))
	dy := b.Cast(n.Inputs[4], tensor.Float32)
	u := upstream(0) // the gradient of dx
	uGamma := perChannel(upstream(1))
	uBeta := perChannel(upstream(2))

	sumDy, sumDyC := sum(dy), sum(b.Mul(dy, c))
	sumU, sumUC := sum(u), sum(b.Mul(u, c))
	scale := b.Mul(gamma, p)
	curvature := b.Scale(b.Mul(p, p), weight)
	// sum(u dx) is scale (linear - cubic).
	linear := b.Sub(sum(b.Mul(u, dy)), b.Scale(b.Mul(sumDy, sumU), weight))
	cubic := b.Mul(b.Mul(curvature, sumDyC), sumUC)

	ofSumDy := b.Sub(uBeta, b.Scale(b.Mul(scale, sumU), weight))
	ofSumDyC := b.Sub(b.Mul(uGamma, p), b.Mul(scale, b.Mul(curvature, sumUC)))
	ofSumUC := b.Op("neg", b.Mul(scale, b.Mul(curvature, sumDyC)))
	ofP := b.Add(b.Mul(gamma, b.Sub(linear, b.Scale(cubic, 3))), b.Mul(uGamma, sumDyC))

	ofX := b.Add(b.Mul(ofSumDyC, dy), b.Mul(ofSumUC, u))
	ofGamma := b.Mul(p, b.Sub(linear, cubic))
	ofMean := b.Op("neg", b.Add(b.Mul(ofSumDyC, sumDy), b.Mul(ofSumUC, sumU)))
	ofVariance := b.Mul(b.Scale(ofP, -0.5), b.Mul(p, b.Mul(p, p)))
	ofDy := b.Add(b.Add(b.Mul(scale, u), ofSumDy), b.Mul(ofSumDyC, c))
	return list(b.Cast(ofX, x.DType), asVector(ofGamma), asVector(ofMean), asVector(ofVariance), b.Cast(ofDy, x.DType))
}

func referenceBatchNorm(n *Node, in, out [][]float64) error {
	x, gamma, beta, y, mean, variance := in[0], in[1], in[2], out[0], out[1], out[2]
	shape, axis := n.Inputs[0].Shape, n.Attrs.Int("axis")
	referenceMoments(shape, axesBut(len(shape), axis), x, mean, variance)
	_, channels, inner := split(shape, axis)
	epsilon := n.Attrs.Float("epsilon")
	for i := range x {
		c := i / inner % channels
		y[i] = gamma[c]*(x[i]-mean[c])/math.Sqrt(variance[c]+epsilon) + beta[c]
	}
	return nil
}

func referenceBatchNormGrad(n *Node, in, out [][]float64) error {
	x, gamma, mean, variance, dy := in[0], in[1], in[2], in[3], in[4]
	dx, dGamma, dBeta := out[0], out[1], out[2]
	outer, channels, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	epsilon := n.Attrs.Float("epsilon")
	for i := range x {
		c := i / inner % channels
		dGamma[c] += dy[i] * (x[i] - mean[c]) / math.Sqrt(variance[c]+epsilon)
		dBeta[c] += dy[i]
	}
	for i := range x {
		c := i / inner % channels
		deviation := math.Sqrt(variance[c] + epsilon)
		dx[i] = gamma[c] / deviation * (dy[i] - (dBeta[c]+dGamma[c]*(x[i]-mean[c])/deviation)/float64(outer*inner))
	}
	return nil
}

func lowerBatchNorm(b *Builder, in []*Value, a Attrs) []*Value {
	x, gamma, beta := in[0], in[1], in[2]
	axes := axesBut(len(x.Shape), a.Int("axis"))
	kept := KeptShape(x.Shape, axes)
	moments := b.Calls("moments", Attrs{"axes": axes}, x)
	mean, variance := moments[0], moments[1]
	scale := b.Mul(gamma, b.Op("rsqrt", b.Add(variance, b.Like(variance, a.Float("epsilon")))))
	centered := b.Sub(b.Cast(x, tensor.Float32), b.Reshape(mean, kept))
	y := b.Add(b.Mul(centered, b.Reshape(scale, kept)), b.Reshape(beta, kept))
	return list(b.Cast(y, x.DType), mean, variance)
}

func lowerBatchNormGrad(b *Builder, in []*Value, a Attrs) []*Value {
	x, gamma, mean, variance, dy := in[0], in[1], in[2], in[3], b.Cast(in[4], tensor.Float32)
	axes := axesBut(len(x.Shape), a.Int("axis"))
	kept, weight := KeptShape(x.Shape, axes), share(x.Shape, axes)
	precision := b.Op("rsqrt", b.Add(variance, b.Like(variance, a.Float("epsilon"))))
	centered := b.Sub(b.Cast(x, tensor.Float32), b.Reshape(mean, kept))
	dBeta := b.Call("sum", Attrs{"axes": axes}, dy)
	if x.Shape.Size() == 0 { // without an epsilon its precision is infinite, and would turn the empty sums into NaN
		return list(x, dBeta, dBeta)
	}
	dGamma := b.Mul(b.Call("sum", Attrs{"axes": axes}, b.Mul(dy, centered)), precision)
	offset, slope := b.Scale(dBeta, weight), b.Scale(b.Mul(dGamma, precision), weight)
	residual := b.Sub(b.Sub(dy, b.Reshape(offset, kept)), b.Mul(centered, b.Reshape(slope, kept)))
	dx := b.Mul(residual, b.Reshape(b.Mul(gamma, precision), kept))
	return list(b.Cast(dx, x.DType), dGamma, dBeta)
}
