package kernel

import (
	"math"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// walk follows the row-major positions of a shape with an offset into another tensor.
type walk struct {
	shape, strides []int
	index          [tensor.MaxRank]int
	offset         int
}

// broadcastStrides returns the strides over whole of a tensor that broadcasts to it.
func broadcastStrides(part, whole tensor.Shape) []int {
	strides := make([]int, len(whole))
	for axis, stride := range part.Strides() {
		if part[axis] != 1 {
			strides[len(whole)-len(part)+axis] = stride
		}
	}
	return strides
}

func (w *walk) start(shape, strides []int, position int) {
	w.shape, w.strides, w.offset = shape, strides, 0
	for axis := len(shape) - 1; axis >= 0; axis-- {
		w.index[axis], position = position%shape[axis], position/shape[axis]
		w.offset += w.index[axis] * strides[axis]
	}
}

// next returns the current offset and moves on.
func (w *walk) next() int {
	offset := w.offset
	for axis := len(w.shape) - 1; axis >= 0; axis-- {
		w.offset += w.strides[axis]
		if w.index[axis]++; w.index[axis] < w.shape[axis] {
			break
		}
		w.offset -= w.strides[axis] * w.shape[axis]
		w.index[axis] = 0
	}
	return offset
}

// plainElementwise runs an op on integers one element at a time, in float64, which is exact up to 2^53.
func (t Target) plainElementwise(n *graph.Node) (*Kernel, error) {
	shape, scalar := n.Outputs[0].Shape, n.Op.Scalar
	if n.Op.Name == "broadcast_to" {
		scalar = func(x, _, _ float64) float64 { return x }
	}
	var strides [][]int
	for _, input := range n.Inputs {
		strides = append(strides, broadcastStrides(input.Shape, shape))
	}
	return &Kernel{
		Name:    "integer " + n.Op.Name,
		InPlace: func(_, input int) bool { return n.Inputs[input].Shape.Size() == shape.Size() },
		Run: t.spread(shape.Size(), typedWork, func(c *Call, p part) {
			var walks [3]walk
			var inputs [3]tensor.Tensor
			var operands [3]float64
			for i, input := range n.Inputs {
				walks[i].start(shape, strides[i], p.begin)
				inputs[i] = typed(input, c.In[i])
			}
			out := typed(n.Outputs[0], c.Out[0])
			for at := p.begin; at < p.end; at++ {
				for i := range strides {
					operands[i] = inputs[i].At(walks[i].next())
				}
				out.Set(at, scalar(operands[0], operands[1], operands[2]))
			}
		}),
	}, nil
}

// plainReduction reduces integers in float64.
func (t Target) plainReduction(n *graph.Node) (*Kernel, error) {
	shape, results := n.Inputs[0].Shape, n.Outputs[0].Shape.Size()
	strides := broadcastStrides(graph.KeptShape(shape, n.Attrs.Ints("axes")), shape)
	identity, combine := 0.0, func(x, y float64) float64 { return x + y }
	switch n.Op.Name {
	case "max":
		identity, combine = math.Inf(-1), math.Max
	case "min":
		identity, combine = math.Inf(1), math.Min
	}
	return &Kernel{Name: "integer " + n.Op.Name, ScratchBytes: 8 * results, Run: func(c *Call) error {
		totals := tensor.View[float64](c.Scratch)[:results]
		for i := range totals {
			totals[i] = identity
		}
		var place walk
		place.start(shape, strides, 0)
		x, out := typed(n.Inputs[0], c.In[0]), typed(n.Outputs[0], c.Out[0])
		for i := range shape.Size() {
			at := place.next()
			totals[at] = combine(totals[at], x.At(i))
		}
		for i, total := range totals {
			out.Set(i, total)
		}
		return nil
	}}, nil
}
