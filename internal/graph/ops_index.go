package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// ScatterModes maps each mode of the scatter op to how it combines an element with its update.
var ScatterModes = map[string]func(old, update float64) float64{
	"update": func(_, update float64) float64 { return update },
	"add":    plus,
	"sub":    func(old, update float64) float64 { return old - update },
	"mul":    func(old, update float64) float64 { return old * update },
	"div":    func(old, update float64) float64 { return old / update },
	"min":    func(old, update float64) float64 { return min(old, update) },
	"max":    func(old, update float64) float64 { return max(old, update) },
}

func init() {
	define(Op{
		Name: "gather", Inputs: names("x indices"), Attrs: []Attr{{Name: "axis", Kind: KindInt, Default: 0}},
		Doc:    "The slices of x at indices along axis, which the axes of indices replace. On a variable's axis 0, its gradient is sparse.",
		Traits: Traits{AlongAxis: true, Indices: &Indices{Input: 1, Limit: lengthOfAxis}, Exact: true},
		infer:  inferGather, gradient: gatherGradient, reference: referenceGather,
	})
	define(Op{
		Name: "scatter", Internal: true, Inputs: names("x indices updates"), Attrs: []Attr{{Name: "mode", Kind: KindString}},
		Doc:    "x with each row of updates combined into the row at its index, in order.",
		Traits: Traits{Indices: &Indices{Input: 1, Limit: func(n *Node) int { return n.Inputs[0].Shape[0] }}},
		infer:  inferScatter, gradient: scatterGradient, reference: referenceScatter,
	})
	define(Op{
		Name: "index_add", Inputs: names("x indices updates"), Doc: "x with each row of updates added to the row at its index.",
		expand: func(b *Builder, in []*Value, _ Attrs) ([]*Value, error) {
			return b.apply(ops["scatter"], in, Attrs{"mode": "add"}, nil)
		},
	})
	define(Op{
		Name: "one_hot", Inputs: names("indices"), Attrs: []Attr{{Name: "depth", Kind: KindInt}, float32Attr},
		Doc:    "Adds a last axis of length depth that is 1 at each index and 0 elsewhere.",
		Traits: Traits{Indices: &Indices{Input: 0, Limit: intAttr("depth")}, NoGradient: true, Exact: true},
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			shape := slices.Concat(in[0].Shape, tensor.Shape{a.Int("depth")})
			return []tensor.Type{{DType: a.DType(), Shape: shape}}, integers.check(in...)
		},
		reference: func(n *Node, in, out [][]float64) error {
			depth := n.Attrs.Int("depth")
			return eachIndex(n, in[0], depth, func(i, index int) { out[0][i*depth+index] = 1 })
		},
	})
	define(Op{
		Name: "merge_rows", Internal: true, Inputs: names("indices values"), Attrs: []Attr{{Name: "rows", Kind: KindInt}},
		Doc: "The distinct entries of a vector of indices below rows, ascending, and the sum of each one's rows of values. " +
			"Both keep their length: the rest is Padding and zeros.",
		Traits:    Traits{Indices: &Indices{Input: 0, Limit: intAttr("rows")}},
		infer:     func(in []*Value, _ Attrs) ([]tensor.Type, error) { return typesOf(in), nil },
		gradient:  mergeRowsGradient,
		reference: referenceMergeRows,
	})
}

func lengthOfAxis(n *Node) int { return n.Inputs[0].Shape[n.Attrs.Int("axis")] }

func intAttr(name string) func(*Node) int { return func(n *Node) int { return n.Attrs.Int(name) } }

// eachIndex visits the indices that are not padding, with their positions.
func eachIndex(n *Node, indices []float64, limit int, visit func(position, index int)) error {
	for position, index := range indices {
		if index == Padding {
			continue
		}
		if index < 0 || index >= float64(limit) {
			return n.IndexError(int64(index), limit)
		}
		visit(position, int(index))
	}
	return nil
}

func inferGather(in []*Value, a Attrs) ([]tensor.Type, error) {
	shape := in[0].Shape
	axis, err := bindAxis(a, len(shape))
	if err = cmp.Or(err, integers.check(in[1])); err != nil {
		return nil, err
	}
	return one(in[0].DType, slices.Concat(shape[:axis], in[1].Shape, shape[axis+1:]))
}

func gatherGradient(b *Builder, n *Node, g []*Value) []*Value {
	x, indices, axis := n.Inputs[0], n.Inputs[1], n.Attrs.Int("axis")
	// Scatter works along axis 0, so bring the gathered axis to the front and back.
	toFront := append([]int{axis}, axesBut(len(x.Shape), axis)...)
	count := indices.Shape.Size()
	updates := b.transpose(b.Reshape(g[0], x.Shape.With(axis, count)), toFront)
	zeros := b.Fill(tensor.Type{DType: x.DType, Shape: permuted(x.Shape, toFront)}, 0)
	scattered := b.Scatter("add", zeros, b.Reshape(indices, tensor.Shape{count}), updates)
	return list(b.transpose(scattered, inverse(toFront)), nil)
}

func referenceGather(n *Node, in, out [][]float64) error {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	return eachIndex(n, in[1], length, func(position, index int) {
		for o := 0; o < outer && inner > 0; o++ {
			copy(out[0][(o*len(in[1])+position)*inner:][:inner], in[0][(o*length+index)*inner:])
		}
	})
}

func inferScatter(in []*Value, _ Attrs) ([]tensor.Type, error) {
	x, indices, updates := in[0], in[1], in[2]
	if err := cmp.Or(numbers.check(x, updates), integers.check(indices)); err != nil {
		return nil, err
	}
	if len(x.Shape) == 0 {
		return nil, errors.New("a scalar has no rows")
	}
	if want := slices.Concat(indices.Shape, x.Shape[1:]); !updates.Shape.Equal(want) {
		return nil, fmt.Errorf("the updates must have shape %v, a row for each index", want)
	}
	return typesOf(in[:1]), nil
}

func referenceScatter(n *Node, in, out [][]float64) error {
	_, rows, width := split(n.Inputs[0].Shape, 0)
	combine, dtype := ScatterModes[n.Attrs.Text("mode")], n.Outputs[0].DType
	copy(out[0], in[0])
	return eachIndex(n, in[1], rows, func(position, index int) {
		row := out[0][index*width:][:width]
		for i := range row {
			row[i] = settle(dtype, combine(row[i], in[2][position*width+i]))
		}
	})
}

func referenceMergeRows(n *Node, in, out [][]float64) error {
	var distinct []int
	if err := eachIndex(n, in[0], n.Attrs.Int("rows"), func(_, index int) { distinct = append(distinct, index) }); err != nil {
		return err
	}
	slices.Sort(distinct)
	distinct = slices.Compact(distinct)
	for i := range out[0] {
		out[0][i] = Padding
	}
	width := n.Inputs[1].Shape[1:].Size()
	return eachIndex(n, in[0], n.Attrs.Int("rows"), func(position, index int) {
		place, _ := slices.BinarySearch(distinct, index)
		out[0][place] = float64(index)
		for i := range width {
			out[1][place*width+i] += in[1][position*width+i]
		}
	})
}
