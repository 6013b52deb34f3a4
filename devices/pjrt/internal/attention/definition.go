package attention

import (
	"math"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Define returns a graph with plain ops in place of each call. They follow cuDNN's definition of the kernel, and not the
// graph that the call came from: they work in float32, and round the weights and their gradient before a product.
func Define(g *graph.Graph) (*graph.Graph, error) {
	return graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		switch n.Op {
		case Forward:
			return definition{b, KernelOf(n)}.forward(inputs), nil
		case Backward:
			return definition{b, KernelOf(n)}.backward(inputs), nil
		}
		return b.Clone(n, inputs), nil
	})
}

type definition struct {
	*graph.Builder
	Kernel
}

// heads returns an operand as [B, H, length, D] in float32, with each head of keys repeated for those that share it.
func (d definition) heads(x *graph.Value) *graph.Value {
	length, heads := x.Shape[1], x.Shape[2]
	x = d.Reshape(swapHeads(d.Builder, d.Cast(x, tensor.Float32)), tensor.Shape{d.Batch, heads, 1, length, d.Width})
	return d.Reshape(d.BroadcastTo(x, x.Shape.With(2, d.Heads/heads)), tensor.Shape{d.Batch, d.Heads, length, d.Width})
}

// sumGroups undoes the repeats of heads for a gradient.
func (d definition) sumGroups(x *graph.Value) *graph.Value {
	x = d.Reshape(x, tensor.Shape{d.Batch, d.KeyHeads, d.Heads / d.KeyHeads, d.Keys, d.Width})
	return d.Cast(d.Call("sum", graph.Attrs{"axes": 2}, x), d.DType)
}

func (d definition) rounded(x *graph.Value) *graph.Value {
	return d.Cast(d.Cast(x, d.DType), tensor.Float32)
}

// scores takes the operands from the bias on as rest.
func (d definition) scores(q, k *graph.Value, rest []*graph.Value) *graph.Value {
	scores := d.Builder.Scale(d.Call("matmul", graph.Attrs{"transpose_b": true}, q, k), d.Kernel.Scale)
	if d.HasBias() {
		scores = d.Add(scores, d.Cast(rest[0], tensor.Float32))
	}
	if d.Causal {
		scores = d.Select(causalMask(d.Builder, d.Queries), scores, d.Like(scores, math.Inf(-1)))
	}
	return scores
}

func (d definition) forward(in []*graph.Value) []*graph.Value {
	q, k, v := d.heads(in[0]), d.heads(in[1]), d.heads(in[2])
	scores := d.scores(q, k, in[3:])
	largest := reduce(d.Builder, "max", scores, -1)
	exps := d.Op("exp", d.Sub(scores, largest))
	total := reduce(d.Builder, "sum", exps, -1)
	output := d.Div(d.Op("matmul", d.rounded(exps), v), total)
	logSumExp := d.Add(largest, d.Op("log", total))
	return []*graph.Value{d.Cast(output, d.DType), d.Reshape(logSumExp, logSumExp.Shape[:3])}
}

func (d definition) backward(in []*graph.Value) []*graph.Value {
	q, k, v := d.heads(in[0]), d.heads(in[1]), d.heads(in[2])
	logSumExp := d.Reshape(in[3], tensor.Shape{d.Batch, d.Heads, d.Queries, 1})
	dOutput, output := d.heads(in[4]), d.heads(in[len(in)-1])

	weights := d.Op("exp", d.Sub(d.scores(q, k, in[5:]), logSumExp))
	dWeights := d.Call("matmul", graph.Attrs{"transpose_b": true}, dOutput, v)
	dScores := d.Mul(weights, d.Sub(dWeights, reduce(d.Builder, "sum", d.Mul(dOutput, output), -1)))
	dProduct := d.rounded(d.Builder.Scale(dScores, d.Kernel.Scale))

	transposed := graph.Attrs{"transpose_a": true}
	return []*graph.Value{
		d.Cast(d.Op("matmul", dProduct, k), d.DType),
		d.sumGroups(d.Call("matmul", transposed, dProduct, q)),
		d.sumGroups(d.Call("matmul", transposed, d.rounded(weights), dOutput)),
		d.Cast(dScores, d.DType), // a bias that has a gradient has the shape of the scores
	}
}

// reduce keeps the axis, with a length of 1.
func reduce(b *graph.Builder, op string, x *graph.Value, axis int) *graph.Value {
	return b.Call(op, graph.Attrs{"axes": axis, "keep_dims": true}, x)
}

// causalMask is [length, length], and true where the key does not come after the query.
func causalMask(b *graph.Builder, length int) *graph.Value {
	at := b.Call("iota", graph.Attrs{"length": length})
	return b.Op("less_equal", at, b.Reshape(at, tensor.Shape{length, 1}))
}
