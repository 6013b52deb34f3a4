package attention

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// highestHidden is the highest score that counts as hiding a key. A real score can outweigh one like -1e4.
const highestHidden = -1e8

func isHiding(score float64) bool { return score <= highestHidden }

// condition is a bool value or its negation.
type condition struct {
	value     *graph.Value
	isNegated bool
}

// selectionOf reads a select that gives x where a condition holds, and a constant elsewhere.
func selectionOf(n *graph.Node, x *graph.Value) (holds condition, elsewhere float64, ok bool) {
	at := slices.Index(n.Inputs, x)
	elsewhere, ok = graph.Constant(n.Inputs[3-at])
	return condition{value: n.Inputs[0], isNegated: at == 2}, elsewhere, ok
}

// parts returns at most that many conditions, which all hold exactly where c does.
func (c condition) parts(most int) []condition {
	n := c.value.Node
	switch {
	case most < 2:
		return []condition{c}
	case n.Op.Name == "not":
		return condition{n.Inputs[0], !c.isNegated}.parts(most - 1)
	case n.Op.Name == "and" && !c.isNegated, n.Op.Name == "or" && c.isNegated:
		first, second := condition{n.Inputs[0], c.isNegated}, condition{n.Inputs[1], c.isNegated}
		return slices.Concat(first.parts(most/2), second.parts(most/2))
	}
	return []condition{c}
}

func (c condition) equals(other condition) bool {
	x, y := c.value, other.value
	if !x.Shape.Equal(y.Shape) || c.isNegated != other.isNegated {
		return false
	}
	return unshaped(x) == unshaped(y)
}

func unshaped(v *graph.Value) *graph.Value {
	for v.Node.Op.Name == "reshape" {
		v = v.Node.Inputs[0]
	}
	return v
}

// isCausal reports whether c, broadcast to scores of that shape, holds exactly where the key does not come after the query.
func (c condition) isCausal(scores tensor.Shape) bool {
	if isLiteral(c.value) {
		return isTriangle(c.value, scores, func(x float64, isVisible bool) bool { return (x != 0) == (isVisible != c.isNegated) })
	}
	budget := 4 * mostSteps
	margin, ok := affineOf(c.value, &budget)
	if !ok {
		return false
	}
	if c.isNegated {
		margin = margin.negation()
	}
	rank := len(scores)
	distance := make([]int, rank)
	distance[rank-2], distance[rank-1] = 1, -1
	return scores[rank-2] == scores[rank-1] && margin.offset == 0 && slices.Equal(margin.withRank(rank).slopes, distance)
}

func isLiteral(v *graph.Value) bool { return unshaped(v).Node.Op.Name == "literal" }

// isTriangle reports whether a literal is one square matrix of the scores, whose elements all fit their side of the diagonal.
func isTriangle(v *graph.Value, scores tensor.Shape, fits func(x float64, isVisible bool) bool) bool {
	rank := len(scores)
	length := scores[rank-1]
	if scores[rank-2] != length || !withRank(v.Shape, rank).Equal(withRank(tensor.Shape{length, length}, rank)) {
		return false
	}
	elements := unshaped(v).Node.Attrs.Literal()
	for i := range length * length {
		if !fits(elements.At(i), i%length <= i/length) {
			return false
		}
	}
	return true
}

// addedCausalMask reports whether a bias is 0 up to the diagonal, and one number after it.
func addedCausalMask(bias *graph.Value, scores tensor.Shape) (fill float64, ok bool) {
	n := bias.Node
	if isLiteral(bias) && bias.Shape.Size() > 1 {
		fill = unshaped(bias).Node.Attrs.Literal().At(1)
		return fill, isHiding(fill) && isTriangle(bias, scores, func(x float64, isVisible bool) bool {
			return isVisible && x == 0 || !isVisible && x == fill
		})
	}
	if n.Op.Name != "select" {
		return 0, false
	}
	for _, branch := range n.Inputs[1:] {
		if number, isConstant := graph.Constant(branch); isConstant && number == 0 {
			visible, fill, ok := selectionOf(n, branch)
			return fill, ok && isHiding(fill) && visible.isCausal(scores)
		}
	}
	return 0, false
}

// fitsIn reports whether each element of a bias is a number of that dtype or hides its key, so that rounding it loses nothing.
func fitsIn(bias *graph.Value, dtype tensor.DType, budget int) bool {
	fits := func(x float64) bool { return dtype.Convert(x) == x || isHiding(x) }
	number, isConstant := graph.Constant(bias)
	switch n := bias.Node; {
	case bias.DType == dtype || bias.DType == tensor.Bool:
		return true
	case isConstant:
		return fits(number)
	case n.Op.Name == "literal":
		elements := n.Attrs.Literal()
		for i := range bias.Shape.Size() {
			if !fits(elements.At(i)) {
				return false
			}
		}
		return true
	case budget == 0:
		return false
	case isView(n) || n.Op.Name == "cast" && bias.DType == tensor.Float32:
		return fitsIn(n.Inputs[0], dtype, budget-1)
	case n.Op.Name == "select":
		return fitsIn(n.Inputs[1], dtype, budget/2) && fitsIn(n.Inputs[2], dtype, budget/2)
	}
	return false
}

// affine is a tensor whose elements are offset, plus their position on each axis times its slope. An axis of length 1 has a
// slope of 0. For a bool tensor it is a margin, which is at least 0 exactly where that holds.
type affine struct {
	slopes []int
	offset int
}

// largestExact bounds the numbers of an affine tensor, so that neither int32 nor float32 changes one.
const largestExact = 1 << 23

func (a affine) withRank(rank int) affine {
	return affine{slopes: slices.Concat(make([]int, rank-len(a.slopes)), a.slopes), offset: a.offset}
}

// plus returns a + sign b, with broadcasting.
func (a affine) plus(sign int, b affine) affine {
	rank := max(len(a.slopes), len(b.slopes))
	sum := a.withRank(rank)
	for axis, slope := range b.withRank(rank).slopes {
		sum.slopes[axis] += sign * slope
	}
	sum.offset += sign * b.offset
	return sum
}

// negation returns the margin of the opposite condition.
func (a affine) negation() affine { return affine{offset: -1}.plus(-1, a) }

// affineOf reads a value that is made of positions and whole constants.
func affineOf(v *graph.Value, budget *int) (affine, bool) {
	*budget--
	if *budget < 0 || v.DType.IsHalf() {
		return affine{}, false
	}
	if number, isConstant := graph.Constant(v); isConstant {
		isWhole := v.DType != tensor.Bool && number == math.Trunc(number) && math.Abs(number) <= largestExact
		return affine{offset: int(number)}.withRank(len(v.Shape)), isWhole
	}
	in := make([]affine, len(v.Node.Inputs))
	for i, input := range v.Node.Inputs {
		var ok bool
		in[i], ok = affineOf(input, budget)
		if !ok {
			return affine{}, false
		}
	}
	a, ok := applyAffine(v.Node, in)
	largest := math.Abs(float64(a.offset))
	for axis, slope := range a.slopes {
		largest += math.Abs(float64(slope)) * float64(v.Shape[axis])
	}
	return a, ok && largest <= largestExact
}

func applyAffine(n *graph.Node, in []affine) (affine, bool) {
	result := n.Outputs[0]
	switch n.Op.Name {
	case "iota":
		return affine{slopes: []int{min(result.Shape[0]-1, 1)}}, true
	case "cast":
		return in[0], result.DType != tensor.Bool && n.Inputs[0].DType != tensor.Bool
	case "broadcast_to":
		return in[0].withRank(len(result.Shape)), true
	case "reshape":
		return reshapeAffine(in[0], n.Inputs[0].Shape, result.Shape)
	case "transpose":
		moved := affine{offset: in[0].offset}
		for _, from := range n.Attrs.Ints("permutation") {
			moved.slopes = append(moved.slopes, in[0].slopes[from])
		}
		return moved, true
	case "add":
		return in[0].plus(1, in[1]), true
	case "sub":
		return in[0].plus(-1, in[1]), true
	case "less_equal":
		return in[1].plus(-1, in[0]), true
	case "less":
		return in[0].plus(-1, in[1]).negation(), true
	case "not":
		return in[0].negation(), true
	}
	return affine{}, false
}

// reshapeAffine takes a reshape that only adds or drops axes of length 1.
func reshapeAffine(a affine, from, to tensor.Shape) (affine, bool) {
	reshaped := affine{slopes: make([]int, len(to)), offset: a.offset}
	source := 0
	for axis, length := range to {
		if length == 1 {
			continue
		}
		for source < len(from) && from[source] == 1 {
			source++
		}
		if source == len(from) || from[source] != length {
			return affine{}, false
		}
		reshaped.slopes[axis] = a.slopes[source]
		source++
	}
	return reshaped, true
}
