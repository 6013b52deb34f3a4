package graph

// The ops of this file treat a tensor as lines along one axis, and each line on its own.

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
)

var axisAttr = Attr{Name: "axis", Kind: KindInt}

func init() {
	define(Op{
		Name: "reverse", Doc: "x with the positions along axis in the opposite order.",
		Inputs: names("x"), Attrs: []Attr{axisAttr}, Traits: Traits{AlongAxis: true, Exact: true, KeepsSign: true},
		infer: anything.sameAlongAxis, reference: referenceReverse,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Call("reverse", n.Attrs, g[0])) },
	})
	define(Op{
		Name: "cumsum", Inputs: names("x"), Traits: Traits{AlongAxis: true, KeepsSign: true},
		Doc: "The running sum along axis, accumulated in at least float32. With exclusive, an element is left out of its own sum. " +
			"With reverse, the sum runs from the end.",
		Attrs: []Attr{lastAxisAttr, {Name: "exclusive", Kind: KindBool, Default: false}, {Name: "reverse", Kind: KindBool, Default: false}},
		infer: numbers.sameAlongAxis, reference: referenceCumsum,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			backward := Attrs{"axis": n.Attrs.Int("axis"), "exclusive": n.Attrs.Bool("exclusive"), "reverse": !n.Attrs.Bool("reverse")}
			return list(b.Call("cumsum", backward, g[0]))
		},
	})
	define(Op{
		Name: "take_along_axis", Inputs: names("x indices"), Attrs: []Attr{lastAxisAttr}, expand: expandTakeAlongAxis,
		Doc: "From each line of x along axis, the elements at that line's indices. Both have the same rank, and their other axes " +
			"broadcast. An index that is negative or past the end is an error.",
	})
	define(Op{
		Name: "gather_along", Internal: true, Inputs: names("x indices"), Attrs: []Attr{axisAttr},
		Doc:    "take_along_axis of operands whose other axes are equal.",
		Traits: Traits{AlongAxis: true, Indices: &Indices{Input: 1, Limit: lengthOfAxis}, Exact: true},
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			_, err := bindAxis(a, len(in[0].Shape))
			return []tensor.Type{{DType: in[0].DType, Shape: in[1].Shape}}, err
		},
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.Call("scatter_along", Attrs{"axis": n.Attrs.Int("axis"), "length": lengthOfAxis(n)}, g[0], n.Inputs[1]), nil)
		},
		reference: func(n *Node, in, out [][]float64) error {
			return eachAlong(n, in[1], func(position, target int) { out[0][position] = in[0][target] })
		},
	})
	define(Op{
		Name: "scatter_along", Internal: true, Inputs: names("x indices"), Attrs: []Attr{axisAttr, {Name: "length", Kind: KindInt}},
		Doc:    "Lines of length zeros, with each element of x added at its index. It is the gradient of gather_along.",
		Traits: Traits{Indices: &Indices{Input: 1, Limit: intAttr("length")}},
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			return one(in[0].DType, in[0].Shape.With(a.Int("axis"), a.Int("length")))
		},
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.gatherAlong(g[0], n.Inputs[1], n.Attrs.Int("axis")), nil)
		},
		reference: func(n *Node, in, out [][]float64) error {
			return eachAlong(n, in[1], func(position, target int) { out[0][target] += in[0][position] })
		},
	})
}

// sameAlongAxis is the shape rule of an op whose result has the type of its input.
func (d domain) sameAlongAxis(in []*Value, a Attrs) ([]tensor.Type, error) {
	_, err := bindAxis(a, len(in[0].Shape))
	return typesOf(in), cmp.Or(err, d.check(in...))
}

// lineStart returns the offset of a line in a tensor that is split as [outer, length, inner]. Its elements lie inner apart.
func lineStart(line, length, inner int) int { return line/inner*length*inner + line%inner }

func referenceReverse(n *Node, in, out [][]float64) error {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	for o := range outer {
		for i := range length {
			copy(out[0][(o*length+i)*inner:][:inner], in[0][(o*length+length-1-i)*inner:])
		}
	}
	return nil
}

func referenceCumsum(n *Node, in, out [][]float64) error {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	exclusive := n.Attrs.Bool("exclusive")
	first, step := 0, inner
	if n.Attrs.Bool("reverse") {
		first, step = (length-1)*inner, -inner
	}
	for line := range outer * inner {
		total := 0.0
		for i := range length {
			at := lineStart(line, length, inner) + first + i*step
			out[0][at] = total
			total += in[0][at]
			if !exclusive {
				out[0][at] = total
			}
		}
	}
	return nil
}

func (b *Builder) gatherAlong(x, indices *Value, axis int) *Value {
	return b.Call("gather_along", Attrs{"axis": axis}, x, indices)
}

func expandTakeAlongAxis(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
	x, indices := in[0], in[1]
	axis, err := bindAxis(a, len(x.Shape))
	if err = cmp.Or(err, integers.check(indices)); err != nil {
		return nil, err
	}
	if len(indices.Shape) != len(x.Shape) {
		return nil, errors.New("the indices need as many axes as x; reshape them, or use gather to take the same ones from every line")
	}
	lines, ok := tensor.Broadcast(x.Shape.With(axis, 1), indices.Shape.With(axis, 1))
	if !ok {
		return nil, fmt.Errorf("the axes other than %d do not broadcast", axis)
	}
	spread := func(v *Value) *Value { return b.BroadcastTo(v, lines.With(axis, v.Shape[axis])) }
	return list(b.gatherAlong(spread(x), spread(indices), axis)), nil
}

// eachAlong visits the position of each of n's indices that is not padding, with the offset that it stands for in the indexed tensor.
func eachAlong(n *Node, indices []float64, visit func(position, target int)) error {
	_, count, inner := split(n.Indices().Shape, n.Attrs.Int("axis"))
	length := n.Op.Indices.Limit(n)
	return eachIndex(n, indices, length, func(position, index int) {
		outer := position / inner / count
		visit(position, (outer*length+index)*inner+position%inner)
	})
}
