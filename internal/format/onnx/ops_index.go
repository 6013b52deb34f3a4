package onnx

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// indices returns where v is padding, and v with 0 in those places. ONNX counts a negative index from
// the end, so one becomes limit, which the runtime refuses as we do.
func (w *writer) indices(v *graph.Value, limit length) (padding, safe string) {
	x, zero := w.plainOf(v), w.Scalar(v.DType, 0)
	padding = w.Op("Equal", x, w.Scalar(v.DType, graph.Padding))
	return padding, w.Op("Where", w.Op("Less", x, zero), w.Op("Where", padding, zero, w.length(limit, v.DType)), x)
}

func gather(w *writer, n *graph.Node, in operands) string {
	x, at, axis := n.Inputs[0], n.Inputs[1], n.Attrs.Int("axis")
	padding, safe := w.indices(at, w.shape(x)[axis])
	gathered := w.Call("Gather", Attrs{"axis": axis}, in(x), safe)
	return w.where(x.DType, w.Extend(padding, len(at.Shape), len(x.Shape)-axis-1), w.Scalar(x.DType, 0), gathered)
}

// scatterAdd uses ScatterElements, since ONNX Runtime's ScatterND adds repeated indices from several threads at once.
func scatterAdd(w *writer, n *graph.Node, in operands) string {
	x, at := n.Inputs[0], n.Inputs[1]
	if at.Shape.Size() == 0 {
		return in(x)
	}
	shape, extra := w.shape(x), len(x.Shape)-1
	padding, safe := w.indices(at, shape[0])
	updates := w.Op("Where", w.Extend(padding, len(at.Shape), extra), w.Scalar(x.DType, 0), in(n.Inputs[2]))
	spread := w.Op("Expand", w.Extend(safe, len(at.Shape), extra), w.lengths(w.shape(n.Inputs[2])...))
	rows := w.lengths(slices.Concat([]length{{base: -1}}, shape[1:])...)
	adding := Attrs{"axis": 0, "reduction": "add"}
	return w.Call("ScatterElements", adding, in(x), w.Op("Reshape", spread, rows), w.Op("Reshape", updates, rows))
}

func oneHot(w *writer, n *graph.Node, in operands) string {
	at, rank := n.Inputs[0], len(n.Inputs[0].Shape)
	hits := w.Op("Equal", w.Extend(w.Cast(in(at), tensor.Int64), rank, 1), w.positions(w.shape(n.Outputs[0])[rank]))
	return w.Cast(hits, held(n.Outputs[0].DType))
}

func crossEntropy(w *writer, n *graph.Node, in operands) string {
	logits, last := n.Inputs[0], len(n.Inputs[1].Shape)
	padding, safe := w.indices(n.Inputs[1], w.shape(logits)[last])
	chosen := w.Call("GatherElements", Attrs{"axis": last}, w.Call("LogSoftmax", Attrs{"axis": last}, in(logits)), w.Extend(safe, last, 1))
	return w.Op("Where", padding, w.Scalar(logits.DType, 0), w.Op("Neg", w.Op("Squeeze", chosen, w.Ints(last))))
}
