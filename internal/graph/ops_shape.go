package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	define(Op{
		Name: "reshape", Doc: "The same elements in another shape. One dimension may be -1, for what is left.",
		Traits: Traits{KeepsElements: true, Exact: true, KeepsSign: true},
		Inputs: names("x"), Attrs: []Attr{shapeAttr}, infer: inferReshape,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Reshape(g[0], n.Inputs[0].Shape)) },
		reference: func(_ *Node, in, out [][]float64) error {
			copy(out[0], in[0])
			return nil
		},
	})
	define(Op{
		Name: "broadcast_to", Doc: "Repeats x to fill shape, by NumPy's rules.",
		Traits: Traits{Exact: true, KeepsSign: true},
		Inputs: names("x"), Attrs: []Attr{shapeAttr},
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			shape := tensor.Shape(a.Ints("shape"))
			if joint, ok := tensor.Broadcast(in[0].Shape, shape); !ok || !joint.Equal(shape) {
				return nil, fmt.Errorf("it does not broadcast to %v", shape)
			}
			return one(in[0].DType, shape)
		},
		gradient: func(b *Builder, n *Node, g []*Value) []*Value { return list(b.sumTo(g[0], n.Inputs[0].Shape)) },
		reference: func(n *Node, in, out [][]float64) error {
			return copyAlong(broadcastCursor(n.Inputs[0].Shape, n.Outputs[0].Shape), in[0], out[0])
		},
	})
	define(Op{
		Name: "transpose", Doc: "Reorders axes: axis i of the result is axis permutation[i] of x.",
		Traits: Traits{Exact: true, KeepsSign: true},
		Inputs: names("x"), Attrs: []Attr{{Name: "permutation", Kind: KindInts}}, infer: inferTranspose,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.transpose(g[0], inverse(n.Attrs.Ints("permutation"))))
		},
		reference: func(n *Node, in, out [][]float64) error {
			strides := permuted(n.Inputs[0].Shape.Strides(), n.Attrs.Ints("permutation"))
			return copyAlong(newCursor(n.Outputs[0].Shape, strides), in[0], out[0])
		},
	})
	define(Op{
		Name: "slice", Doc: "Positions [begin, end) of one axis. Negative ones count from the end.",
		Traits: Traits{AlongAxis: true, Exact: true, KeepsSign: true},
		Inputs: names("x"), infer: inferSlice, gradient: sliceGradient, reference: referenceSlice,
		Attrs: []Attr{{Name: "axis", Kind: KindInt}, {Name: "begin", Kind: KindInt, Default: 0}, {Name: "end", Kind: KindInt, Optional: true}},
	})
	define(Op{
		Name: "concat", Doc: "Joins tensors along one axis.",
		Traits: Traits{AlongAxis: true, Exact: true, KeepsSign: true},
		Inputs: names("x..."), Attrs: []Attr{{Name: "axis", Kind: KindInt}},
		infer: inferConcat, gradient: concatGradient, reference: referenceConcat,
	})
	define(Op{
		Name: "pad", Doc: "Surrounds x with value. pads holds the count before and the count after, for each axis in turn.",
		Inputs: names("x"), Attrs: []Attr{{Name: "pads", Kind: KindInts}, {Name: "value", Kind: KindFloat, Default: 0.0}},
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			x, pads := in[0], a.Ints("pads")
			if len(pads) != 2*len(x.Shape) || slices.ContainsFunc(pads, func(n int) bool { return n < 0 }) {
				return nil, fmt.Errorf("pads must be %d counts, none negative, not %v", 2*len(x.Shape), pads)
			}
			for axis := 0; axis < len(pads)/2 && b.err == nil; axis++ {
				x = b.Pad(x, axis, pads[2*axis], pads[2*axis+1], a.Float("value"))
			}
			return list(x), nil
		},
	})
}

// Pad puts value before and after x along one axis.
func (b *Builder) Pad(x *Value, axis, before, after int, value float64) *Value {
	border := func(length int) []*Value {
		if length == 0 {
			return nil
		}
		return list(b.Fill(tensor.Type{DType: x.DType, Shape: x.Shape.With(axis, length)}, value))
	}
	return b.Concat(axis, slices.Concat(border(before), list(x), border(after))...)
}

func (b *Builder) transpose(x *Value, permutation []int) *Value {
	if slices.IsSorted(permutation) {
		return x
	}
	return b.Call("transpose", Attrs{"permutation": permutation}, x)
}

func copyAlong(source *cursor, in, out []float64) error {
	for i := range out {
		out[i] = in[source.next()]
	}
	return nil
}

func permuted(values, permutation []int) []int {
	result := make([]int, len(values))
	for i, from := range permutation {
		result[i] = values[from]
	}
	return result
}

func inverse(permutation []int) []int {
	result := make([]int, len(permutation))
	for i, from := range permutation {
		result[from] = i
	}
	return result
}

func inferReshape(in []*Value, a Attrs) ([]tensor.Type, error) {
	wanted, size := tensor.Shape(a.Ints("shape")), in[0].Shape.Size()
	shape := wanted
	free := slices.Index(wanted, -1)
	if free >= 0 {
		shape = wanted.With(free, 1)
	}
	if slices.Contains(shape, -1) {
		return nil, fmt.Errorf("only one dimension of %v may be -1", wanted)
	}
	if err := shape.Check(); err != nil {
		return nil, fmt.Errorf("cannot reshape to %v: %w", wanted, err)
	}
	if free >= 0 {
		if shape.Size() == 0 {
			return nil, fmt.Errorf("-1 in %v could be anything, as another dimension is 0; on a replica with no rows, put -1 on the batch axis", wanted)
		}
		shape = shape.With(free, size/shape.Size())
	}
	if shape.Size() != size {
		return nil, fmt.Errorf("%d elements do not fit shape %v", size, wanted)
	}
	a["shape"] = []int(shape)
	return one(in[0].DType, shape)
}

func inferTranspose(in []*Value, a Attrs) ([]tensor.Type, error) {
	permutation, rank := a.Ints("permutation"), len(in[0].Shape)
	if !slices.Equal(slices.Sorted(slices.Values(permutation)), axesBut(rank, -1)) {
		return nil, fmt.Errorf("permutation %v must list each of the %d axes once", permutation, rank)
	}
	return one(in[0].DType, permuted(in[0].Shape, permutation))
}

func inferSlice(in []*Value, a Attrs) ([]tensor.Type, error) {
	axis, err := bindAxis(a, len(in[0].Shape))
	if err != nil {
		return nil, err
	}
	length := in[0].Shape[axis]
	if _, given := a["end"]; !given {
		a["end"] = length
	}
	bounds := []int{a.Int("begin"), a.Int("end")}
	for i, bound := range bounds {
		if bound < 0 {
			bounds[i] += length
		}
	}
	if bounds[0] < 0 || bounds[0] > bounds[1] || bounds[1] > length {
		return nil, fmt.Errorf("[%d, %d) is not within axis %d, of length %d", a.Int("begin"), a.Int("end"), axis, length)
	}
	a["begin"], a["end"] = bounds[0], bounds[1]
	return one(in[0].DType, in[0].Shape.With(axis, bounds[1]-bounds[0]))
}

func sliceGradient(b *Builder, n *Node, g []*Value) []*Value {
	axis := n.Attrs.Int("axis")
	return list(b.Pad(g[0], axis, n.Attrs.Int("begin"), n.Inputs[0].Shape[axis]-n.Attrs.Int("end"), 0))
}

func referenceSlice(n *Node, in, out [][]float64) error {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	begin, end := n.Attrs.Int("begin"), n.Attrs.Int("end")
	for o := range outer {
		copy(out[0][o*(end-begin)*inner:], in[0][(o*length+begin)*inner:(o*length+end)*inner])
	}
	return nil
}

func inferConcat(in []*Value, a Attrs) ([]tensor.Type, error) {
	axis, err := bindAxis(a, len(in[0].Shape))
	if err = cmp.Or(err, anything.check(in...)); err != nil {
		return nil, err
	}
	total := 0
	for _, input := range in {
		if len(input.Shape) != len(in[0].Shape) || !input.Shape.With(axis, 0).Equal(in[0].Shape.With(axis, 0)) {
			return nil, fmt.Errorf("shapes %v and %v may differ only on axis %d", in[0].Shape, input.Shape, axis)
		}
		total = min(total+input.Shape[axis], 2*tensor.MaxElements)
	}
	return one(in[0].DType, in[0].Shape.With(axis, total))
}

func concatGradient(b *Builder, n *Node, g []*Value) []*Value {
	var gradients []*Value
	axis, begin := n.Attrs.Int("axis"), 0
	for _, input := range n.Inputs {
		end := begin + input.Shape[axis]
		gradients = append(gradients, b.Call("slice", Attrs{"axis": axis, "begin": begin, "end": end}, g[0]))
		begin = end
	}
	return gradients
}

func referenceConcat(n *Node, in, out [][]float64) error {
	axis := n.Attrs.Int("axis")
	rest := out[0]
	for o := range n.Outputs[0].Shape[:axis].Size() {
		for i, input := range n.Inputs {
			run := input.Shape[axis:].Size()
			rest = rest[copy(rest, in[i][o*run:(o+1)*run]):]
		}
	}
	return nil
}
