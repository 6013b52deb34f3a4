package cpu

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// sampledShare is the inverse of the share of rows that estimate a mean.
	sampledShare = 32
	// Below these sizes a second pass costs less than the estimate.
	minSampledRows     = 8
	minSampledElements = 1 << 14
)

// lower replaces an op that has no kernel with simpler ones.
func lower(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value {
	if n.Op.Lower == nil {
		return nil
	}
	x, axes := in[0], n.Attrs.Ints("axes")
	isOverRows := len(axes) > 0 && axes[0] == 0
	if n.Op.Name == "moments" && isOverRows && x.Shape[0] >= minSampledRows && x.Shape.Size() >= minSampledElements {
		return momentsInOnePass(b, x, axes, n.Outputs[0].Shape)
	}
	return n.Op.Lower(b, in, n.Attrs)
}

// momentsInOnePass sums x - shift and its square, where shift is the mean of the first rows. The
// mean of a share f of any data lies within 1/sqrt(f) deviations of the whole's, so the final
// subtraction cancels at most 5 bits, however large the mean is.
func momentsInOnePass(b *graph.Builder, x *graph.Value, axes []int, shape tensor.Shape) []*graph.Value {
	narrow := operandOf("cast", x)
	if narrow != nil && fitsIn(narrow.DType, x.DType) {
		x = narrow // slicing needs x in memory
	}
	sample := b.Call("slice", graph.Attrs{"axis": 0, "end": (x.Shape[0] + sampledShare - 1) / sampledShare}, x)
	shift := b.Call("mean", graph.Attrs{"axes": axes}, b.Cast(sample, tensor.Float32))
	return b.MomentsAbout(b.Cast(x, tensor.Float32), b.Reshape(shift, shape), axes)
}
