package cpu

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func isEmpty(v *graph.Value) bool { return v.Shape.Size() == 0 }

// simplifyEmpty settles ops whose operands or result are empty, so that kernels need not.
func simplifyEmpty(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	out := n.Outputs[0]
	hasIndices := n.Op.Indices != nil && !isEmpty(in[n.Op.Indices.Input])
	if hasIndices || n.Op.Name == "host_call" {
		return nil // it can still fail
	}
	if isEmpty(out) {
		return b.Literal(tensor.New(out.DType, out.Shape))
	}
	if !slices.ContainsFunc(in, isEmpty) {
		return nil
	}
	if n.Op.Contraction {
		return b.Fill(out.Type, 0)
	}
	switch n.Op.Name {
	case "sum":
		return b.Fill(out.Type, 0)
	case "max":
		return b.Fill(out.Type, math.Inf(-1))
	case "min":
		return b.Fill(out.Type, math.Inf(1))
	case "scatter":
		return in[0]
	case "concat":
		return b.Concat(n.Attrs.Int("axis"), slices.DeleteFunc(slices.Clone(in), isEmpty)...)
	}
	return nil
}

// simplifyLayout removes ops that move nothing, and joins those that can move at once.
func simplifyLayout(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	x, out := in[0], n.Outputs[0]
	keepsSize := x.Shape.Size() == out.Shape.Size()
	if n.Op.Reduction && keepsSize {
		return b.Reshape(x, out.Shape)
	}
	switch n.Op.Name {
	case "reshape":
		return simplifyReshape(b, x, out.Shape)
	case "broadcast_to":
		small := operandOf("broadcast_to", x)
		if small != nil {
			return b.BroadcastTo(small, out.Shape)
		}
		fallthrough
	case "slice", "concat":
		if keepsSize {
			return b.Reshape(x, out.Shape)
		}
		if n.Op.Name == "slice" {
			return joinSlices(b, n, x)
		}
		if n.Op.Name == "concat" {
			return concatBeforeReshape(b, n, in)
		}
	case "transpose":
		moved := slices.DeleteFunc(slices.Clone(n.Attrs.Ints("permutation")), func(axis int) bool { return x.Shape[axis] == 1 })
		if slices.IsSorted(moved) {
			return b.Reshape(x, out.Shape)
		}
	case "gather":
		table := operandOf("cast", x)
		if table != nil && out.Shape.Size() < x.Shape.Size() {
			return b.Cast(b.Call("gather", n.Attrs, table, in[1]), out.DType) // converts only the rows that are used
		}
	case "dot":
		return absorbTranspose(b, n, in)
	}
	return nil
}

func simplifyReshape(b *graph.Builder, x *graph.Value, shape tensor.Shape) *graph.Value {
	if x.Shape.Equal(shape) {
		return x
	}
	value, known := literalValue(x)
	if known {
		return b.Literal(tensor.FromFloat64s(x.DType, shape, []float64{value}))
	}
	original := operandOf("reshape", x)
	if original != nil {
		return b.Reshape(original, shape)
	}
	small := operandOf("broadcast_to", x)
	if small != nil && small.Shape.Size() == 1 {
		return b.BroadcastTo(b.Reshape(small, nil), shape)
	}
	return reshapeBeforeSlice(b, x, shape)
}

// joinSlices cuts a slice of a slice from the original.
func joinSlices(b *graph.Builder, n *graph.Node, x *graph.Value) *graph.Value {
	axis := n.Attrs.Int("axis")
	if x.Node.Op.Name != "slice" || x.Node.Attrs.Int("axis") != axis {
		return nil
	}
	skipped := x.Node.Attrs.Int("begin")
	attrs := graph.Attrs{"axis": axis, "begin": skipped + n.Attrs.Int("begin"), "end": skipped + n.Attrs.Int("end")}
	return b.Call("slice", attrs, x.Node.Inputs[0])
}

// reshapeBeforeSlice turns one position of a sequence, without its axis of time, into a plain slice, which loops read in place.
func reshapeBeforeSlice(b *graph.Builder, x *graph.Value, shape tensor.Shape) *graph.Value {
	whole, last := operandOf("slice", x), len(shape)-1
	if whole == nil || last < 1 {
		return nil
	}
	axis := x.Node.Attrs.Int("axis")
	if x.Shape[:axis].Size() == 1 || x.Shape[axis:].Size() != shape[last] {
		return nil
	}
	begin := x.Node.Attrs.Int("begin") * x.Shape[axis+1:].Size()
	rows := b.Reshape(whole, shape.With(last, whole.Shape[axis:].Size()))
	return b.Call("slice", graph.Attrs{"axis": last, "begin": begin, "end": begin + shape[last]}, rows)
}

// concatBeforeReshape is the reverse for positions that gain an axis of time only to be joined along it.
func concatBeforeReshape(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	axis, shape := n.Attrs.Int("axis"), n.Outputs[0].Shape
	parts := make([]*graph.Value, len(in))
	for i, v := range in {
		parts[i] = operandOf("reshape", v)
		if parts[i] == nil || len(parts[i].Shape) != axis+1 || !parts[i].Shape[:axis].Equal(shape[:axis]) {
			return nil
		}
	}
	return b.Reshape(b.Concat(axis, parts...), shape)
}

func absorbTranspose(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	for i, flag := range []string{"transpose_a", "transpose_b"} {
		original := operandOf("transpose", in[i])
		if original == nil || !swapsLastAxes(in[i].Node.Attrs.Ints("permutation")) {
			continue
		}
		attrs := graph.Attrs{"transpose_a": n.Attrs.Bool("transpose_a"), "transpose_b": n.Attrs.Bool("transpose_b")}
		attrs[flag] = !n.Attrs.Bool(flag)
		operands := slices.Clone(in)
		operands[i] = original
		return b.Call("dot", attrs, operands...)
	}
	return nil
}

func swapsLastAxes(permutation []int) bool {
	last := len(permutation) - 1
	return permutation[last] == last-1 && slices.IsSorted(permutation[:last])
}
