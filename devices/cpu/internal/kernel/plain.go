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

// plainRun is the most neighbouring elements that plainElementwise converts at a time.
const plainRun = 64

// plainElementwise runs an op on integers in float64, which is exact up to 2^53.
func (t Target) plainElementwise(n *graph.Node) (*Kernel, error) {
	shape, scalar := n.Outputs[0].Shape, n.Op.Scalar
	if n.Op.Name == "broadcast_to" {
		scalar = func(x, _, _ float64) float64 { return x }
	}
	if len(shape) == 0 {
		shape = tensor.Shape{1}
	}
	last := len(shape) - 1
	var strides [][]int
	for _, input := range n.Inputs {
		strides = append(strides, input.Shape.BroadcastStrides(shape))
	}
	return &Kernel{
		Name:    "integer " + n.Op.Name,
		InPlace: func(_, input int) bool { return n.Inputs[input].Shape.Size() == shape.Size() },
		Run: t.spread(shape.Size(), 2*scalarWork, func(c *Call, p part) {
			var lines [3]walk
			var runs [3][plainRun]float64
			for i := range strides {
				lines[i].start(shape[:last], strides[i], p.begin/shape[last])
			}
			out, column := typed(n.Outputs[0], c.Out[0]), p.begin%shape[last]
			for at := p.begin; at < p.end; {
				count := min(plainRun, shape[last]-column, p.end-at)
				for i, input := range n.Inputs {
					in := typed(input, c.In[i])
					readRun(runs[i][:count], &in, lines[i].offset+column*strides[i][last], strides[i][last])
				}
				for i := range count {
					runs[0][i] = scalar(runs[0][i], runs[1][i], runs[2][i])
				}
				writeRun(&out, at, runs[0][:count])
				at += count
				column += count
				if column == shape[last] {
					column = 0
					for i := range strides {
						lines[i].next()
					}
				}
			}
		}),
	}, nil
}

// readRun is At for several elements, with a short way for the usual dtype.
func readRun(run []float64, x *tensor.Tensor, first, stride int) {
	switch {
	case stride == 0:
		value := x.At(first)
		for i := range run {
			run[i] = value
		}
	case x.DType == tensor.Int32:
		for i, value := range tensor.View[int32](x.Data)[first:][:len(run)] {
			run[i] = float64(value)
		}
	default:
		for i := range run {
			run[i] = x.At(first + i)
		}
	}
}

// writeRun is Set for several elements, with a short way for the usual dtypes.
func writeRun(x *tensor.Tensor, first int, run []float64) {
	switch x.DType {
	case tensor.Int32:
		values := tensor.View[int32](x.Data)[first:]
		for i, value := range run {
			values[i] = int32(value)
			if float64(values[i]) != value { // it must be truncated or clamped
				x.Set(first+i, value)
			}
		}
	case tensor.Float32:
		values := tensor.View[float32](x.Data)[first:]
		for i, value := range run {
			values[i] = float32(value)
		}
	case tensor.Bool:
		for i, value := range run {
			var truth byte
			if value != 0 {
				truth = 1
			}
			x.Data[first+i] = truth
		}
	default:
		for i, value := range run {
			x.Set(first+i, value)
		}
	}
}

// plainReduction reduces integers in float64.
func (t Target) plainReduction(n *graph.Node) (*Kernel, error) {
	shape, results := n.Inputs[0].Shape, n.Outputs[0].Shape.Size()
	strides := graph.KeptShape(shape, n.Attrs.Ints("axes")).BroadcastStrides(shape)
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
