package simplify

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func empty(v *graph.Value) bool { return v.Shape.Size() == 0 }

// withoutElements settles ops whose operands or result are empty, so that kernels need not.
func withoutElements(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	out := n.Outputs[0]
	if at := slices.Index(n.Op.Inputs, "indices"); n.Op.Name == "host_call" || at >= 0 && !empty(in[at]) {
		return nil // it can still fail
	}
	if empty(out) {
		return b.Literal(tensor.New(out.DType, out.Shape))
	}
	if !slices.ContainsFunc(in, empty) {
		return nil
	}
	switch n.Op.Name {
	case "sum", "dot", "conv_kernel_grad":
		return b.Fill(out.Type, 0)
	case "max":
		return b.Fill(out.Type, math.Inf(-1))
	case "min":
		return b.Fill(out.Type, math.Inf(1))
	case "scatter":
		return in[0]
	case "concat":
		return b.Concat(n.Attrs.Int("axis"), slices.DeleteFunc(slices.Clone(in), empty)...)
	}
	return nil
}

// layout removes ops that move nothing, and joins those that can move at once.
func layout(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	x, out := in[0], n.Outputs[0]
	switch n.Op.Name {
	case "reshape":
		return reshape(b, x, out.Shape)
	case "broadcast_to":
		if small := operandOf("broadcast_to", x); small != nil {
			return b.BroadcastTo(small, out.Shape)
		}
		fallthrough
	case "sum", "max", "min", "slice", "concat":
		if x.Shape.Size() == out.Shape.Size() {
			return b.Reshape(x, out.Shape)
		}
	case "transpose":
		moved := slices.DeleteFunc(slices.Clone(n.Attrs.Ints("permutation")), func(axis int) bool { return x.Shape[axis] == 1 })
		if slices.IsSorted(moved) {
			return b.Reshape(x, out.Shape)
		}
	case "gather":
		if table := operandOf("cast", x); table != nil && out.Shape.Size() < x.Shape.Size() {
			return b.Cast(b.Call("gather", n.Attrs, table, in[1]), out.DType) // converts only the rows that are used
		}
	case "dot":
		return absorbTranspose(b, n, in)
	}
	return nil
}

func reshape(b *graph.Builder, x *graph.Value, shape tensor.Shape) *graph.Value {
	if x.Shape.Equal(shape) {
		return x
	}
	if value, known := constant(x); known {
		return b.Literal(tensor.FromFloat64s(x.DType, shape, []float64{value}))
	}
	if original := operandOf("reshape", x); original != nil {
		return b.Reshape(original, shape)
	}
	if small := operandOf("broadcast_to", x); small != nil && small.Shape.Size() == 1 {
		return b.BroadcastTo(b.Reshape(small, nil), shape)
	}
	return nil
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
