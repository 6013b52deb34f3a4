package onnx

import (
	"math"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// flag is a bool attribute as ONNX spells it.
func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func reverse(w *writer, n *graph.Node, in operands) string {
	return w.reversed(in(n.Inputs[0]), n.Attrs.Int("axis"))
}

func cumsum(w *writer, n *graph.Node, in operands) string {
	a := Attrs{"exclusive": flag(n.Attrs.Bool("exclusive")), "reverse": flag(n.Attrs.Bool("reverse"))}
	return w.Call("CumSum", a, in(n.Inputs[0]), w.Scalar(tensor.Int64, float64(n.Attrs.Int("axis"))))
}

// sortOrder uses TopK, which is stable but leaves the place of NaN open. float64 has room for it above float32's infinity.
func sortOrder(w *writer, n *graph.Node, in operands) string {
	keys := in(n.Inputs[0])
	if n.Inputs[0].DType.IsFloat() {
		finite := w.Op("Min", w.Cast(keys, tensor.Float64), w.Doubles(2*math.MaxFloat32))
		keys = w.Op("Where", w.Op("IsNaN", keys), w.Doubles(4*math.MaxFloat32), finite)
	}
	values, positions := w.newName(w.Scope+"/TopK"), w.newName(w.Scope+"/positions")
	a := Attrs{"axis": n.Attrs.Int("axis"), "largest": flag(n.Attrs.Bool("descending"))}
	w.nodes.embed(graphNodes, nodeProto("TopK", a, []string{keys, w.lengths(w.attr(n, "length"))}, values, positions))
	return w.Cast(positions, tensor.Int32)
}

func gatherAlong(w *writer, n *graph.Node, in operands) string {
	x, axis := n.Inputs[0], n.Attrs.Int("axis")
	padding, safe := w.indices(n.Inputs[1], w.shape(x)[axis])
	return w.where(x.DType, padding, w.Scalar(x.DType, 0), w.Call("GatherElements", Attrs{"axis": axis}, in(x), safe))
}

func scatterAlong(w *writer, n *graph.Node, in operands) string {
	x, zeros := n.Inputs[0], w.zeros(n.Outputs[0])
	if x.Shape.Size() == 0 {
		return zeros
	}
	padding, safe := w.indices(n.Inputs[1], w.attr(n, "length"))
	updates := w.Op("Where", padding, w.Scalar(x.DType, 0), in(x))
	return w.Call("ScatterElements", Attrs{"axis": n.Attrs.Int("axis"), "reduction": "add"}, zeros, safe, updates)
}

// partPositions returns whether a dynamic slice's offset is padding, and the positions of the part along its axis.
// Slice would clamp them. The ops that take positions refuse those out of range, as we do.
func (w *writer) partPositions(n *graph.Node) (padding, positions string) {
	axis := n.Attrs.Int("axis")
	padding, safe := w.indices(n.Indices(), w.shape(n.Inputs[0])[axis])
	return padding, w.Op("Add", w.Cast(safe, tensor.Int64), w.positions(w.shape(graph.PartOf(n))[axis]))
}

func dynamicSlice(w *writer, n *graph.Node, in operands) string {
	x := n.Inputs[0]
	padding, positions := w.partPositions(n)
	return w.where(x.DType, padding, w.Scalar(x.DType, 0), w.Call("Gather", Attrs{"axis": n.Attrs.Int("axis")}, in(x), positions))
}

func dynamicUpdateSlice(w *writer, n *graph.Node, in operands) string {
	x, update, axis := n.Inputs[0], n.Inputs[1], n.Attrs.Int("axis")
	if update.Shape.Size() == 0 {
		return in(x)
	}
	padding, positions := w.partPositions(n)
	written := w.where(x.DType, padding, w.Call("Gather", Attrs{"axis": axis}, in(x), positions), in(update))
	spread := w.Op("Expand", w.Extend(positions, 1, len(x.Shape)-axis-1), w.lengths(w.shape(update)...))
	return w.Call("ScatterElements", Attrs{"axis": axis}, in(x), spread, written)
}
