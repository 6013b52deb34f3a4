package onnx

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// indices returns where v is padding, and v with 0 in those places. ONNX counts a negative index from
// the end, so one becomes limit, which the runtime refuses as we do.
func (w *writer) indices(v *graph.Value, limit length) (padding, safe string) {
	x, zero := w.plainOf(v), w.scalar(v.DType, 0)
	padding = w.op("Equal", x, w.scalar(v.DType, graph.Padding))
	return padding, w.op("Where", w.op("Less", x, zero), w.op("Where", padding, zero, w.length(limit, v.DType)), x)
}

// extend gives x, which has that rank, extra last axes of length 1.
func (w *writer) extend(x string, rank, extra int) string {
	if extra == 0 {
		return x
	}
	return w.op("Unsqueeze", x, w.ints(count(rank + extra)[rank:]...))
}

func gather(w *writer, n *graph.Node, in operands) string {
	x, at, axis := n.Inputs[0], n.Inputs[1], n.Attrs.Int("axis")
	padding, safe := w.indices(at, w.shape(x)[axis])
	gathered := w.call("Gather", attrs{"axis": axis}, in(x), safe)
	return w.where(x.DType, w.extend(padding, len(at.Shape), len(x.Shape)-axis-1), w.scalar(x.DType, 0), gathered)
}

// scatterAdd uses ScatterElements, since ONNX Runtime's ScatterND adds repeated indices from several threads at once.
func scatterAdd(w *writer, n *graph.Node, in operands) string {
	x, at := n.Inputs[0], n.Inputs[1]
	if at.Shape.Size() == 0 {
		return in(x)
	}
	shape, extra := w.shape(x), len(x.Shape)-1
	padding, safe := w.indices(at, shape[0])
	updates := w.op("Where", w.extend(padding, len(at.Shape), extra), w.scalar(x.DType, 0), in(n.Inputs[2]))
	spread := w.op("Expand", w.extend(safe, len(at.Shape), extra), w.lengths(w.shape(n.Inputs[2])...))
	rows := w.lengths(slices.Concat([]length{{base: -1}}, shape[1:])...)
	return w.call("ScatterElements", attrs{"axis": 0, "reduction": "add"}, in(x), w.op("Reshape", spread, rows), w.op("Reshape", updates, rows))
}

func oneHot(w *writer, n *graph.Node, in operands) string {
	at, rank := n.Inputs[0], len(n.Inputs[0].Shape)
	hits := w.op("Equal", w.extend(w.cast(in(at), tensor.Int64), rank, 1), w.positions(w.shape(n.Outputs[0])[rank]))
	return w.cast(hits, held(n.Outputs[0].DType))
}

func crossEntropy(w *writer, n *graph.Node, in operands) string {
	logits, last := n.Inputs[0], len(n.Inputs[1].Shape)
	padding, safe := w.indices(n.Inputs[1], w.shape(logits)[last])
	chosen := w.call("GatherElements", attrs{"axis": last}, w.call("LogSoftmax", attrs{"axis": last}, in(logits)), w.extend(safe, last, 1))
	return w.op("Where", padding, w.scalar(logits.DType, 0), w.op("Neg", w.op("Squeeze", chosen, w.ints(last))))
}
