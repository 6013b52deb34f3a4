package graph

import (
	"cmp"
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	define(Op{
		Name: "dynamic_slice", Inputs: names("x offset"), Attrs: []Attr{axisAttr, {Name: "length", Kind: KindInt}},
		Doc: "Positions [offset, offset + length) of one axis. The offset is an integer scalar, known only at run time. " +
			"It is an error if they do not lie within x.",
		Traits: Traits{AlongAxis: true, Indices: &Indices{Input: 1, Limit: offsetLimit, IsOffset: true}, Exact: true},
		infer:  inferDynamicSlice,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			zeros := b.Fill(n.Inputs[0].Type, 0)
			return list(b.Call("dynamic_update_slice", Attrs{"axis": n.Attrs.Int("axis")}, zeros, g[0], n.Inputs[1]), nil)
		},
		reference: func(n *Node, in, out [][]float64) error {
			return eachRun(n, in[1], in[0], out[0], func(whole, part []float64) { copy(part, whole) })
		},
	})
	define(Op{
		Name: "dynamic_update_slice", Inputs: names("x update offset"), Attrs: []Attr{axisAttr},
		Doc: "x with update in place of the positions from offset on along axis. Their other axes are equal. " +
			"The offset is an integer scalar, known only at run time. It is an error if the update does not lie within x.",
		Traits: Traits{AlongAxis: true, Indices: &Indices{Input: 2, Limit: offsetLimit, IsOffset: true}, Exact: true},
		infer:  inferDynamicUpdate,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			update, offset, axis := n.Inputs[1], n.Inputs[2], n.Attrs.Int("axis")
			dx := b.Call("dynamic_update_slice", n.Attrs, g[0], b.Fill(update.Type, 0), offset)
			dUpdate := b.Call("dynamic_slice", Attrs{"axis": axis, "length": update.Shape[axis]}, g[0], offset)
			return list(dx, dUpdate, nil)
		},
		reference: func(n *Node, in, out [][]float64) error {
			copy(out[0], in[0])
			return eachRun(n, in[2], out[0], in[1], func(whole, part []float64) { copy(whole, part) })
		},
	})
}

// PartOf returns what a dynamic_slice node reads of its x, or what a dynamic_update_slice node writes into it.
func PartOf(n *Node) *Value {
	if n.Op.Name == "dynamic_slice" {
		return n.Outputs[0]
	}
	return n.Inputs[1]
}

// offsetLimit counts the offsets at which the part lies within x.
func offsetLimit(n *Node) int { return lengthOfAxis(n) - PartOf(n).Shape[n.Attrs.Int("axis")] + 1 }

func checkOffset(offset *Value) error {
	if !offset.DType.IsInt() || len(offset.Shape) != 0 {
		return fmt.Errorf("the offset must be an integer scalar, not %v", offset.Type)
	}
	return nil
}

func inferDynamicSlice(in []*Value, a Attrs) ([]tensor.Type, error) {
	shape, length := in[0].Shape, a.Int("length")
	axis, err := bindAxis(a, len(shape))
	if err = cmp.Or(err, checkOffset(in[1])); err != nil {
		return nil, err
	}
	if length < 0 || length > shape[axis] {
		return nil, fmt.Errorf("the length is %d, but must be from 0 to %d, that of axis %d", length, shape[axis], axis)
	}
	return one(in[0].DType, shape.With(axis, length))
}

func inferDynamicUpdate(in []*Value, a Attrs) ([]tensor.Type, error) {
	x, update := in[0], in[1]
	axis, err := bindAxis(a, len(x.Shape))
	if err = cmp.Or(err, anything.check(x, update), checkOffset(in[2])); err != nil {
		return nil, err
	}
	if len(update.Shape) != len(x.Shape) || !update.Shape.With(axis, 0).Equal(x.Shape.With(axis, 0)) {
		return nil, fmt.Errorf("shapes %v and %v may differ only on axis %d", x.Shape, update.Shape, axis)
	}
	if update.Shape[axis] > x.Shape[axis] {
		return nil, fmt.Errorf("the update is longer than x on axis %d", axis)
	}
	return typesOf(in[:1]), nil
}

// eachRun visits each stretch of the part that is contiguous in the whole as well, unless the offset is padding.
func eachRun(n *Node, offset, whole, part []float64, visit func(whole, part []float64)) error {
	axis := n.Attrs.Int("axis")
	outer, length, inner := split(n.Inputs[0].Shape, axis)
	run := PartOf(n).Shape[axis] * inner
	return eachIndex(n, offset, offsetLimit(n), func(_, begin int) {
		for o := 0; o < outer && run > 0; o++ {
			visit(whole[(o*length+begin)*inner:][:run], part[o*run:][:run])
		}
	})
}
