package graph

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

var (
	lastAxisAttr   = Attr{Name: "axis", Kind: KindInt, Default: -1}
	descendingAttr = Attr{Name: "descending", Kind: KindBool, Default: false}
)

func init() {
	define(Op{
		Name: "argsort", Inputs: names("x"), Attrs: []Attr{lastAxisAttr, descendingAttr},
		Doc: "The int32 positions that sort x along axis. Equal elements keep their order, also when descending. " +
			"NaN counts as larger than any number, and -0 equals 0.",
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			return b.apply(ops["sort_order"], in, a, nil)
		},
	})
	define(Op{
		Name: "sort", Inputs: names("x"), Attrs: []Attr{lastAxisAttr, descendingAttr},
		Doc: "The elements of x along axis, in the order of argsort.",
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			order, err := b.apply(ops["sort_order"], in, a, nil)
			if err != nil {
				return nil, err
			}
			return list(b.gatherAlong(in[0], order[0], a.Int("axis"))), nil
		},
	})
	define(Op{
		Name: "top_k", Inputs: names("x"), Results: names("values indices"), Attrs: []Attr{{Name: "k", Kind: KindInt}, lastAxisAttr},
		Doc: "The k largest elements along axis, largest first, and their int32 positions. " +
			"Of equal elements the earlier comes first, and NaN counts as larger than any number.",
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			order, err := b.apply(ops["sort_order"], in, Attrs{"axis": a.Int("axis"), "descending": true, "length": a.Int("k")}, nil)
			if err != nil {
				return nil, err
			}
			return list(b.gatherAlong(in[0], order[0], a.Int("axis")), order[0]), nil
		},
	})
	define(Op{
		Name: "sort_order", Internal: true, Inputs: names("x"),
		Attrs:  []Attr{lastAxisAttr, descendingAttr, {Name: "length", Kind: KindInt, Optional: true}},
		Doc:    "The first length positions of argsort (default: all).",
		Traits: Traits{AlongAxis: true, Sorts: true, NoGradient: true}, infer: inferSortOrder, reference: referenceSortOrder,
	})
}

// bindNumberedAxis is bindAxis for an op that numbers the positions along the axis.
func bindNumberedAxis(x *Value, a Attrs) (int, error) {
	axis, err := bindAxis(a, len(x.Shape))
	if err == nil && x.Shape[axis] > math.MaxInt32 {
		return 0, errors.New("the axis is too long for int32 positions")
	}
	return axis, err
}

func inferSortOrder(in []*Value, a Attrs) ([]tensor.Type, error) {
	shape := in[0].Shape
	axis, err := bindNumberedAxis(in[0], a)
	if err = cmp.Or(err, numbers.check(in...)); err != nil {
		return nil, err
	}
	if _, given := a["length"]; !given {
		a["length"] = shape[axis]
	}
	kept := a.Int("length")
	if kept < 0 || kept > shape[axis] {
		return nil, fmt.Errorf("k is %d, but must be from 0 to %d, the length of axis %d", kept, shape[axis], axis)
	}
	return one(tensor.Int32, shape.With(axis, kept))
}

func referenceSortOrder(n *Node, in, out [][]float64) error {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	kept := n.Attrs.Int("length")
	// cmp.Compare puts NaN below any number. Comparing the negated elements puts it above.
	direction := -1
	if n.Attrs.Bool("descending") {
		direction = 1
	}
	order := make([]int, length)
	for line := range outer * inner {
		x := in[0][lineStart(line, length, inner):]
		for i := range order {
			order[i] = i
		}
		slices.SortFunc(order, func(i, j int) int {
			return cmp.Or(direction*cmp.Compare(-x[i*inner], -x[j*inner]), i-j)
		})
		positions := out[0][lineStart(line, kept, inner):]
		for i, position := range order[:kept] {
			positions[i*inner] = float64(position)
		}
	}
	return nil
}
