package attention

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Fuse returns a graph with calls in place of each attention whose kernel is trusted, or g itself if there is none.
func Fuse(g *graph.Graph, isTrusted func(Kernel) bool) (*graph.Graph, error) {
	if !slices.ContainsFunc(g.Nodes, isSoftmax) {
		return g, nil
	}
	var b graph.Builder
	var copies graph.Rewriter
	calls := map[*graph.Node]*call{} // by the nodes whose results they give
	for _, m := range find(g) {
		if !isTrusted(m.Kernel) {
			continue
		}
		c := &call{match: m, b: &b, copies: &copies}
		calls[m.mixing()] = c
		for _, gradient := range m.gradients.results() {
			calls[gradient.Node] = c
		}
	}
	if len(calls) == 0 {
		return g, nil
	}
	copies.Rule = func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		c := calls[n]
		if c == nil {
			return b.Clone(n, inputs)
		}
		b.Origin = n.Origin
		return []*graph.Value{c.valueFor(n.Outputs[0])}
	}
	copies.Rewrite(g.Nodes...)
	return b.Finish(copies.Values(g.Outputs), copies.Updates(g.Updates)) // which drops the scores
}

// call builds the nodes for one match. Each of the two kernels stands where its first result stood.
type call struct {
	*match
	b      *graph.Builder
	copies *graph.Rewriter
	operands
	// isEmpty marks the rows that the masks hide whole, as [products, rows, 1]. It is nil without masks.
	isEmpty *graph.Value
	// results are those of the backward kernel.
	results []*graph.Value
}

// valueFor returns what replaces the output or one of the gradients.
func (c *call) valueFor(v *graph.Value) *graph.Value {
	if v.Node == c.mixing() {
		return c.b.Reshape(c.addForward(), v.Shape)
	}
	if c.results == nil {
		c.addBackward()
	}
	first, second := graph.ProductOf(c.scores()), graph.ProductOf(c.mixing())
	switch v {
	case c.gradients.queries:
		return c.asGradient(c.results[0], v, first.TransposeA, c.queries.factor)
	case c.gradients.keys:
		return c.asGradient(c.results[1], v, !first.TransposeB, c.keys.factor)
	case c.gradients.values:
		return c.asGradient(c.results[2], v, second.TransposeB, 1)
	}
	return c.b.Cast(c.b.Reshape(c.results[3], v.Shape), v.DType)
}

func transpose(b *graph.Builder, matrices *graph.Value) *graph.Value {
	return b.Call("transpose", graph.Attrs{"permutation": []int{0, 2, 1}}, matrices)
}

// matrices returns x as [products, rows, channels].
func (c *call) matrices(x *graph.Value, isTransposed bool) *graph.Value {
	products := c.Batch * c.KeyHeads
	length := x.Shape.Size() / products / c.Width
	if isTransposed {
		return transpose(c.b, c.b.Reshape(x, tensor.Shape{products, c.Width, length}))
	}
	return c.b.Reshape(x, tensor.Shape{products, length, c.Width})
}

// asGradient gives the gradient of a kernel's operand the form of like, whose operand is factor times the kernel's.
func (c *call) asGradient(x, like *graph.Value, isTransposed bool, factor float64) *graph.Value {
	x = c.matrices(x, false)
	if isTransposed {
		x = transpose(c.b, x)
	}
	return c.b.Scale(c.b.Cast(c.b.Reshape(x, like.Shape), like.DType), 1/factor)
}

// narrow returns an operand of the first product in 16 bits, and without its factor.
func (c *call) narrow(w widened) *graph.Value {
	x := c.copies.Value(w.source)
	for _, view := range w.views {
		x = c.b.Call(view.Op.Name, view.Attrs, x)
	}
	return x
}

func (c *call) addForward() *graph.Value {
	b, first := c.b, graph.ProductOf(c.scores())
	values := c.matrices(c.copies.Value(c.mixing().Inputs[1]), graph.ProductOf(c.mixing()).TransposeB)
	// XLA cancels these transposes against those that split the heads.
	byPosition := func(x *graph.Value, heads, length int) *graph.Value {
		return swapHeads(b, b.Reshape(x, c.byHead(heads, length).Shape))
	}
	c.q = byPosition(c.matrices(c.narrow(c.queries), first.TransposeA), c.Heads, c.Queries)
	c.k = byPosition(c.matrices(c.narrow(c.keys), !first.TransposeB), c.KeyHeads, c.Keys)
	c.v = byPosition(values, c.KeyHeads, c.Keys)
	if c.HasBias() {
		c.addBias()
	}
	c.forward(b, &c.operands)

	output := c.matrices(c.output, false)
	if c.isEmpty == nil {
		return output
	}
	evenMix := b.Scale(reduce(b, "sum", b.Cast(values, tensor.Float32), 1), c.emptyWeight)
	return b.Select(c.isEmpty, b.Cast(evenMix, c.DType), output)
}

// addBackward keeps the empty rows from the kernel. Their weights are constants, so only the values get a gradient from them.
func (c *call) addBackward() {
	b := c.b
	arriving := c.matrices(c.copies.Value(c.gradients.output), false)
	kept := arriving
	if c.isEmpty != nil {
		kept = b.Select(c.isEmpty, b.Like(arriving, 0), arriving)
	}
	c.results = slices.Clone(c.backward(b, &c.operands, b.Reshape(kept, c.output.Shape)))
	if c.isEmpty == nil || c.emptyWeight == 0 {
		return
	}
	ofEmptyRows := reduce(b, "sum", b.Mask(c.isEmpty, b.Scale(b.Cast(arriving, tensor.Float32), c.emptyWeight)), 1)
	c.results[2] = b.Add(b.Cast(c.matrices(c.results[2], false), tensor.Float32), ofEmptyRows)
}

// addBias joins the masks and the bias. The kernel never sees a row that is hidden whole, since it would give that any result.
func (c *call) addBias() {
	b, rank := c.b, len(c.shape)
	visible := b.Fill(tensor.Type{DType: tensor.Bool, Shape: withRank(nil, rank)}, 1)
	if c.Causal {
		visible = b.Op("and", visible, causalMask(b, c.Keys))
	}
	for _, mask := range c.masks {
		holds := c.copies.Value(mask.value)
		if mask.isNegated {
			holds = b.Op("not", holds)
		}
		visible = b.Op("and", visible, holds)
	}
	bias := b.Scalar(tensor.Float32, 0)
	if c.match.bias != nil {
		bias = centered(b, b.Select(visible, b.Cast(c.copies.Value(c.match.bias), tensor.Float32), b.Like(bias, math.Inf(-1))))
	}
	bias = b.Select(visible, bias, b.Like(bias, hiddenBias))
	if len(c.masks) > 0 {
		isEmpty := b.Op("equal", reduce(b, "max", b.Cast(visible, tensor.Float32), -1), b.Like(bias, 0))
		bias = b.Select(isEmpty, b.Like(bias, 0), bias)
		products := c.Batch * c.KeyHeads
		isEmpty = b.BroadcastTo(isEmpty, c.shape.With(rank-1, 1))
		c.isEmpty = b.Reshape(isEmpty, tensor.Shape{products, isEmpty.Shape.Size() / products, 1})
	}

	shape := slices.Clone(c.shape)
	for axis := range rank - 2 {
		if axis < c.batchAxes && c.BiasBatch == 1 || axis >= c.batchAxes && c.BiasHeads == 1 {
			shape[axis] = 1
		}
	}
	c.operands.bias = b.Reshape(b.BroadcastTo(b.Cast(bias, c.DType), shape), c.biasShape())
}

// centered moves each row of a bias whose largest element is far from 0, which changes no softmax. The backward kernel takes
// the weights from their logsumexp, which must stay small to be precise. Within a factor of 2 of the largest, the difference is exact.
func centered(b *graph.Builder, bias *graph.Value) *graph.Value {
	const farthest = 256
	largest := reduce(b, "max", bias, -1)
	bias = b.Sub(bias, b.Mask(b.Op("less", b.Like(bias, farthest), b.Op("abs", largest)), largest))
	return b.Select(b.Op("less_equal", bias, b.Like(bias, highestHidden)), b.Like(bias, hiddenBias), bias)
}
