package cpu

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// minImagePixels keeps the moments of all images small beside the images.
	minImagePixels = 32
	// sampledImageShare is the inverse of the share of an image's rows that estimate its mean; see momentsInOnePass.
	sampledImageShare = 16
)

// momentsByImage lowers the moments of a convolution's channels so that its pipeline can take them, an image at a time.
// The variance is then the mean of the images' variances plus the variance of their means.
func (s *simplifier) momentsByImage(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value {
	if n.Op.Name != "moments" || len(in[0].Shape) != 4 || !slices.Equal(n.Attrs.Ints("axes"), []int{0, 1, 2}) {
		return nil
	}
	rows, pixels, channels := in[0].Shape[0], in[0].Shape[1:3].Size(), in[0].Shape[3]
	if pixels < minImagePixels || !s.followsBandedConv(in[0], maxOpsAfterConv) {
		return nil
	}
	x, within := in[0], []int{1, 2}
	if narrow := operandOf("cast", x); narrow != nil && fitsIn(narrow.DType, x.DType) {
		x = narrow // slicing needs x in memory
	}
	sample := b.Call("slice", graph.Attrs{"axis": 1, "end": (x.Shape[1] + sampledImageShare - 1) / sampledImageShare}, x)
	sums := b.Call("sum", graph.Attrs{"axes": within, "keep_dims": true}, b.Cast(sample, tensor.Float32))
	images := b.MomentsAbout(b.Cast(x, tensor.Float32), b.Scale(sums, 1/float64(sample.Shape[1:3].Size())), within)
	means, variances := b.Reshape(images[0], tensor.Shape{rows, channels}), b.Reshape(images[1], tensor.Shape{rows, channels})
	between := b.Calls("moments", graph.Attrs{"axes": []int{0}}, means)
	variance := b.Add(between[1], b.Call("mean", graph.Attrs{"axes": []int{0}}, variances))
	return []*graph.Value{b.Reshape(between[0], n.Outputs[0].Shape), b.Reshape(variance, n.Outputs[1].Shape)}
}

// maxOpsAfterConv leaves room for a bias, an activation and a cast.
const maxOpsAfterConv = 3

// followsBandedConv reports whether at most so many element-wise ops lead from a convolution in a pipeline to v.
func (s *simplifier) followsBandedConv(v *graph.Value, ops int) bool {
	if !v.Node.Op.Elementwise {
		return s.machine.Bands(v.Node)
	}
	return ops > 0 && slices.ContainsFunc(v.Node.Inputs, func(input *graph.Value) bool {
		return input.Shape.Equal(v.Shape) && s.followsBandedConv(input, ops-1)
	})
}
