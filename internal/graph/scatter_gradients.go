package graph

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// scatterGradient relies on gather, which reads zeros at Padding: an update that is skipped gets no gradient.
func scatterGradient(b *Builder, n *Node, g []*Value) []*Value {
	indices, updates := n.Inputs[1], n.Inputs[2]
	var dx, dUpdates *Value
	switch mode := n.Attrs.Text("mode"); mode {
	case "add":
		dx = g[0]
		dUpdates = b.Op("gather", g[0], indices)
	case "sub":
		dx = g[0]
		dUpdates = b.Op("neg", b.Op("gather", g[0], indices))
	case "update":
		dx = b.Scatter(mode, g[0], indices, b.Fill(updates.Type, 0))
		dUpdates = b.Mask(perRow(b, n, isLastOfItsIndex(b, n)), b.Op("gather", g[0], indices))
	case "mul":
		dx = b.Scatter(mode, g[0], indices, updates)
		dUpdates = productOfOthers(b, b.Mul(g[0], n.Inputs[0]), indices, updates)
	case "div":
		dx = b.Scatter(mode, g[0], indices, updates)
		counts := perRow(b, n, b.Op("not_equal", indices, b.Like(indices, Padding)))
		divisors := b.Select(counts, updates, b.Like(updates, 1)) // a skipped one may be 0
		dUpdates = b.Op("neg", b.Div(b.Op("gather", b.Mul(g[0], n.Outputs[0]), indices), divisors))
	case "min", "max":
		dx, dUpdates = shareAmongTies(b, n, g[0])
	}
	return list(dx, nil, dUpdates)
}

// perRow reshapes a value with an element for each index of scatter n, so that it broadcasts against the updates.
func perRow(b *Builder, n *Node, v *Value) *Value {
	rowAxes := len(n.Inputs[0].Shape) - 1
	return b.Reshape(v, slices.Concat(n.Inputs[1].Shape, slices.Repeat(tensor.Shape{1}, rowAxes)))
}

// isLastOfItsIndex is true for the updates of scatter n that no later one overwrites.
func isLastOfItsIndex(b *Builder, n *Node) *Value {
	indices := n.Inputs[1]
	position := positionsOf(b, indices)
	last := b.Scatter("max", b.Fill(tensor.Type{DType: tensor.Int64, Shape: n.Inputs[0].Shape[:1]}, 0), indices, position)
	return b.Op("equal", b.Op("gather", last, indices), position)
}

// positionsOf numbers v's elements from 0, as int64.
func positionsOf(b *Builder, v *Value) *Value {
	return b.Reshape(b.Call("iota", Attrs{"length": v.Shape.Size(), "dtype": tensor.Int64}), v.Shape)
}

// productOfOthers returns, for each factor, its element of start times all the other factors of that element.
// It divides the whole product by the factor, and so must keep zeros apart.
func productOfOthers(b *Builder, start, indices, factors *Value) *Value {
	sumOfOthers := func(terms *Value) *Value {
		sums := b.Scatter("add", b.Fill(tensor.Type{DType: terms.DType, Shape: start.Shape}, 0), indices, terms)
		return b.Sub(b.Op("gather", sums, indices), terms)
	}
	one := b.Like(factors, 1)
	isZero := b.Op("equal", factors, b.Like(factors, 0))
	nonzero := b.Select(isZero, one, factors)
	product := b.Div(b.Op("gather", b.Scatter("mul", start, indices, nonzero), indices), nonzero)

	// A lone zero among the others stays a factor, since the product still changes with it. Several give a constant 0,
	// which is right up to the second gradient. Only writes to variables use this mode, and no gradient enters those.
	zeros := sumOfOthers(b.Cast(isZero, tensor.Int32))
	loneZero := b.Mask(b.Op("equal", zeros, b.Like(zeros, 1)), sumOfOthers(b.Mask(isZero, factors)))
	return b.Mul(product, b.Select(b.Op("equal", zeros, b.Like(zeros, 0)), one, loneZero))
}

// shareAmongTies divides the gradient of a scatter's minimum or maximum evenly among the elements that equal it.
func shareAmongTies(b *Builder, n *Node, g *Value) (dx, dUpdates *Value) {
	x, indices, updates := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	kept := b.Op("equal", x, n.Outputs[0])
	taken := b.Op("equal", updates, b.Op("gather", n.Outputs[0], indices))
	ties := b.Scatter("add", b.Cast(kept, tensor.Float32), indices, b.Cast(taken, tensor.Float32))
	each := b.Cast(b.Div(b.Cast(g, tensor.Float32), ties), x.DType)
	return b.Mask(kept, each), b.Mask(taken, b.Op("gather", each, indices))
}

// mergeRowsGradient gives each row the gradient of the sum that it went into.
func mergeRowsGradient(b *Builder, n *Node, g []*Value) []*Value {
	indices, distinct := n.Inputs[0], n.Outputs[0]
	table := b.Fill(tensor.Type{DType: tensor.Int64, Shape: tensor.Shape{n.Attrs.Int("rows")}}, 0)
	place := b.Op("gather", b.Scatter("add", table, distinct, positionsOf(b, distinct)), indices)
	place = b.Select(b.Op("equal", indices, b.Like(indices, Padding)), b.Like(place, Padding), place)
	return list(nil, b.Op("gather", g[1], place))
}
