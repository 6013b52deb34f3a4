package find

// The scores come in many shapes: [batch, heads, queries, keys], with the heads of a group stacked into the queries, transposed.
// So positions are not given by any one shape, but by factors: the three axes of the first product, cut wherever a reshape
// splits one. A value's index has a stride for each factor, and so says which of its elements belongs to each position.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The first factors of every space. That of the keys is never cut.
const (
	keyFactor = iota
	queryFactor
	batchFactor
)

type factor struct {
	length int
	// ofQueries is set for the factor of the queries and for what was cut from it.
	ofQueries bool
	// A factor that was cut from parent takes steps of so many of its positions.
	parent, step int
}

type space struct{ factors []factor }

// index maps positions to the elements of a value, in row-major order.
type index struct {
	offset int
	// strides lacks the factors that were cut later, until complete adds them.
	strides []int
	// A product's operands and results have a further axis, of width channels.
	channel, width int
}

func (s *space) keys() int { return s.factors[keyFactor].length }

func (s *space) complete(at index) index {
	for _, f := range s.factors[len(at.strides):] {
		at.strides = append(slices.Clip(at.strides), at.strides[f.parent]*f.step)
	}
	return at
}

// stride returns 0 for a factor that has only one position.
func (s *space) stride(at index, factor int) int {
	if s.factors[factor].length == 1 {
		return 0
	}
	return s.complete(at).strides[factor]
}

func (s *space) same(x, y index) bool {
	for f := range s.factors {
		if s.stride(x, f) != s.stride(y, f) {
			return false
		}
	}
	return x.offset == y.offset
}

// isPairwise reports whether a value varies with both the query and the key.
func (s *space) isPairwise(at index) bool {
	for i, f := range s.factors {
		if f.ofQueries && s.stride(at, i) != 0 {
			return s.stride(at, keyFactor) != 0
		}
	}
	return false
}

// axis is a run of a shape's axes that lies evenly in both a value, with the stride from, and another, with the stride to.
type axis struct{ length, from, to int }

// joinAxes returns the longest runs, from the innermost.
func joinAxes(shape tensor.Shape, strides []int) []axis {
	var axes []axis
	from := 1
	for i, length := range slices.Backward(shape) {
		switch last := len(axes) - 1; {
		case length == 1:
		case last >= 0 && strides[i] == axes[last].to*axes[last].length:
			axes[last].length *= length
		default:
			axes = append(axes, axis{length, from, strides[i]})
		}
		from *= length
	}
	return axes
}

// through takes an index of a value of that shape to another value, in which the axes have those strides.
// It cuts the factors that span several axes, and reports false if the result is no index.
func (s *space) through(at index, shape tensor.Shape, strides []int) (index, bool) {
	axes := joinAxes(shape, strides)
	result := index{width: at.width}
	reach := make([]int, len(axes)) // the last position on each axis
	for i, a := range axes {
		reach[i] = at.offset / a.from % a.length
		result.offset += reach[i] * a.to
	}
	fits := true
	// move maps one stride. It cuts the factor if that is not the keys', and reach tells afterwards whether all fitted.
	move := func(stride, length, f int) int {
		if stride == 0 || length == 1 {
			return 0
		}
		i := slices.IndexFunc(axes, func(a axis) bool { return stride < a.from*a.length })
		if i < 0 || stride%axes[i].from != 0 {
			fits = false
			return 0
		}
		step := stride / axes[i].from
		// Cutting the queries for the sake of a product's operand would make the blocks smaller.
		mayCut := f != keyFactor && (at.width == 0 || !s.factors[f].ofQueries)
		if within := axes[i].length / step; mayCut && within < length && within*step == axes[i].length && length%within == 0 {
			s.factors = append(s.factors, factor{length: length / within, ofQueries: s.factors[f].ofQueries, parent: f, step: within})
			s.factors[f].length, length = within, within
		}
		reach[i] += (length - 1) * step
		return step * axes[i].to
	}
	for f := 0; f < len(s.factors); f++ {
		result.strides = append(result.strides, move(s.stride(at, f), s.factors[f].length, f))
	}
	result.channel = move(at.channel, at.width, keyFactor)
	for i, a := range axes {
		fits = fits && reach[i] < a.length
	}
	return result, fits
}

// isView reports whether n only gives elements of its input other positions.
func isView(n *graph.Node) bool {
	return isRearrangement(n) || n.Op.Name == "broadcast_to" || n.Op.Name == "slice"
}

// isRearrangement holds for the views that keep each element once.
func isRearrangement(n *graph.Node) bool { return n.Op.Name == "reshape" || n.Op.Name == "transpose" }

// toInput takes the index of the result of a view or an element-wise node to one of its inputs.
func (s *space) toInput(n *graph.Node, input *graph.Value, at index) (index, bool) {
	shape, strides := n.Outputs[0].Shape, input.Shape.Strides()
	switch n.Op.Name {
	case "reshape":
		return at, true
	case "transpose":
		moved := make([]int, len(shape))
		for to, from := range n.Attrs.Ints("permutation") {
			moved[to] = strides[from]
		}
		return s.through(at, shape, moved)
	case "slice":
		result, ok := s.through(at, shape, strides)
		result.offset += n.Attrs.Int("begin") * strides[n.Attrs.Int("axis")]
		return result, ok
	}
	return s.through(at, shape, input.Shape.BroadcastStrides(shape))
}

// toResult takes the index of an input to the result, for a reduction or a node that keeps the number of elements.
func (s *space) toResult(n *graph.Node, at index) (index, bool) {
	shape := n.Inputs[0].Shape
	switch {
	case n.Op.Reduction:
		return s.through(at, shape, graph.KeptShape(shape, n.Attrs.Ints("axes")).BroadcastStrides(shape))
	case n.Op.Name == "transpose":
		moved, strides := make([]int, len(shape)), n.Outputs[0].Shape.Strides()
		for to, from := range n.Attrs.Ints("permutation") {
			moved[from] = strides[to]
		}
		return s.through(at, shape, moved)
	}
	return at, true
}

// side is one of the last two axes of a batch of matrices.
type side int

const (
	rows side = iota
	columns
)

func (d side) other() side { return 1 - d }

// innerSide returns the axis of a product's operand that is summed over.
func innerSide(n *graph.Node, operand int) side {
	p := graph.ProductOf(n)
	if operand == 0 && p.TransposeA || operand == 1 && !p.TransposeB {
		return rows
	}
	return columns
}

// keySide returns the axis of a batch of matrices that is that of the keys.
func (s *space) keySide(v *graph.Value, at index) (side, bool) {
	last := len(v.Shape) - 2
	for _, d := range []side{rows, columns} {
		if v.Shape[last+int(d)] == s.keys() && v.Shape.Strides()[last+int(d)] == s.stride(at, keyFactor) {
			return d, true
		}
	}
	return 0, false
}

// toMatrix takes the index of scores to another operand or result of a product, which has their batch and one of their axes.
func (s *space) toMatrix(scores *graph.Value, at index, shared side, matrix *graph.Value, sharedThere side) (index, bool) {
	last, own := len(matrix.Shape)-2, matrix.Shape.Strides()
	strides := slices.Concat(own[:last], []int{0, 0})
	strides[last+int(shared)] = own[last+int(sharedThere)]
	result, ok := s.through(at, scores.Shape, strides)
	result.channel, result.width = own[last+int(sharedThere.other())], matrix.Shape[last+int(sharedThere.other())]
	return result, ok && result.width <= widestHead
}
