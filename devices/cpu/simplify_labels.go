package cpu

// The ops that take labels become loops, so that a loss and its gradient share their passes over the logits.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// minComparedElements is the size from which a one_hot costs more to store than the list of its classes does to make.
	minComparedElements = 1 << 16
	// maxComparedClasses is the last of the whole numbers that float32 holds without a gap.
	maxComparedClasses = 1 << 24
)

// gatherLabel is gather_along with the error of a label that is out of range.
var gatherLabel = func() *graph.Op {
	op := *graph.Lookup("gather_along")
	indices := *op.Indices
	indices.AreLabels = true
	op.Indices = &indices
	return &op
}()

func lowerLabels(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	switch out := n.Outputs[0]; n.Op.Name {
	case "softmax_cross_entropy":
		return lowerCrossEntropy(b, in[0], in[1])
	case "one_hot":
		depth := n.Attrs.Int("depth")
		if out.DType.IsFloat() && out.Shape.Size() >= max(minComparedElements, 2*depth) && depth <= maxComparedClasses {
			return b.Cast(compareWithClasses(b, in[0], depth), out.DType)
		}
	}
	return nil
}

// lowerCrossEntropy spells the maximum and the sum of exponentials as softmax does, so that those of the gradient are the same nodes.
func lowerCrossEntropy(b *graph.Builder, logits, labels *graph.Value) *graph.Value {
	last := len(logits.Shape) - 1
	column := logits.Shape.With(last, 1)
	stored := logits
	if narrow := operandOf("cast", logits); narrow != nil && fitsIn(narrow.DType, logits.DType) {
		stored = narrow // or the gather would need a wide copy in memory
	}
	pick := &graph.Node{
		Op: gatherLabel, Attrs: graph.Attrs{"axis": last}, Origin: b.Origin,
		Outputs: []*graph.Value{{Type: tensor.Type{DType: stored.DType, Shape: column}}},
	}
	picked := b.Cast(b.Copy(pick, []*graph.Value{stored, b.Reshape(labels, column)})[0], tensor.Float32)

	alongRow := func(op string, x *graph.Value) *graph.Value {
		return b.Call(op, graph.Attrs{"axes": []int{last}, "keep_dims": true}, x)
	}
	x := b.Cast(logits, tensor.Float32)
	largest := alongRow("max", x)
	total := alongRow("sum", b.Op("exp", b.Sub(x, largest)))
	loss := b.Add(b.Sub(largest, picked), b.Op("log", total))
	counts := b.Op("not_equal", labels, b.Like(labels, graph.Padding))
	return b.Reshape(b.Cast(b.Mask(b.Reshape(counts, column), loss), logits.DType), labels.Shape)
}

// compareWithClasses is a one_hot of bools that a loop can compute where it needs it. The gather checks
// the indices. The classes are numbered from 1, since it gives 0 for Padding.
func compareWithClasses(b *graph.Builder, indices *graph.Value, depth int) *graph.Value {
	fromZero := b.Call("iota", graph.Attrs{"length": depth, "dtype": tensor.Float32})
	classes := b.Add(fromZero, b.Like(fromZero, 1))
	own := b.Reshape(b.Op("gather", classes, indices), slices.Concat(indices.Shape, tensor.Shape{1}))
	return b.Op("equal", own, classes)
}
