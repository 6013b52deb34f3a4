package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Product is the geometry of a dot node: Batch products of [M, K] by [K, N].
// A transposed operand is stored with its last two axes swapped.
type Product struct {
	Batch, M, N, K         int
	TransposeA, TransposeB bool
}

// ProductOf returns the geometry of a dot node.
func ProductOf(n *Node) Product {
	a := n.Inputs[0].Shape
	p := Product{Batch: a[:len(a)-2].Size(), TransposeA: n.Attrs.Bool("transpose_a"), TransposeB: n.Attrs.Bool("transpose_b")}
	p.M, p.K = matrixOf(a, p.TransposeA)
	_, p.N = matrixOf(n.Inputs[1].Shape, p.TransposeB)
	return p
}

func matrixOf(shape tensor.Shape, transposed bool) (rows, columns int) {
	rows, columns = shape[len(shape)-2], shape[len(shape)-1]
	if transposed {
		return columns, rows
	}
	return rows, columns
}

func init() {
	attrs := []Attr{{Name: "transpose_a", Kind: KindBool, Default: false}, {Name: "transpose_b", Kind: KindBool, Default: false}}
	define(Op{
		Name: "matmul", Inputs: names("a b"), Attrs: attrs, expand: expandMatMul,
		Doc: "The matrix product over the last two axes, accumulated in at least float32. Leading axes broadcast.",
	})
	define(Op{
		Name: "dot", Internal: true, Inputs: names("a b"), Attrs: attrs, Traits: Traits{Contraction: true},
		Doc: "matmul of operands with equal leading axes.",
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			rows, _ := matrixOf(in[0].Shape, a.Bool("transpose_a"))
			_, columns := matrixOf(in[1].Shape, a.Bool("transpose_b"))
			return one(in[0].DType, slices.Concat(in[0].Shape[:len(in[0].Shape)-2], tensor.Shape{rows, columns}))
		},
		gradient: dotGradient, reference: referenceDot,
	})
}

func expandMatMul(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
	x, y := in[0], in[1]
	if err := floats.check(in...); err != nil {
		return nil, err
	}
	if len(x.Shape) < 2 || len(y.Shape) < 2 {
		return nil, errors.New("both operands need at least 2 axes")
	}
	_, inner := matrixOf(x.Shape, a.Bool("transpose_a"))
	otherInner, columns := matrixOf(y.Shape, a.Bool("transpose_b"))
	if inner != otherInner {
		return nil, fmt.Errorf("a has %d columns but b has %d rows", inner, otherInner)
	}
	if last := len(x.Shape) - 1; len(y.Shape) == 2 && !a.Bool("transpose_a") {
		// One tall product is faster than a batch of them, and so is its gradient.
		product := b.Call("dot", a, b.Reshape(x, tensor.Shape{x.Shape[:last].Size(), inner}), y)
		return list(b.Reshape(product, x.Shape.With(last, columns))), nil
	}
	batch, ok := tensor.Broadcast(x.Shape[:len(x.Shape)-2], y.Shape[:len(y.Shape)-2])
	if !ok {
		return nil, errors.New("the leading axes do not broadcast")
	}
	spread := func(v *Value) *Value { return b.BroadcastTo(v, slices.Concat(batch, v.Shape[len(v.Shape)-2:])) }
	return list(b.Call("dot", a, spread(x), spread(y))), nil
}

func dotGradient(b *Builder, n *Node, g []*Value) []*Value {
	x, y, p := n.Inputs[0], n.Inputs[1], ProductOf(n)
	dot := func(left *Value, transposeLeft bool, right *Value, transposeRight bool) *Value {
		return b.Call("dot", Attrs{"transpose_a": transposeLeft, "transpose_b": transposeRight}, left, right)
	}
	var dx, dy *Value
	if p.TransposeA {
		dx = dot(y, p.TransposeB, g[0], true)
	} else {
		dx = dot(g[0], false, y, !p.TransposeB)
	}
	if p.TransposeB {
		dy = dot(g[0], true, x, p.TransposeA)
	} else {
		dy = dot(x, !p.TransposeA, g[0], false)
	}
	return list(dx, dy)
}

func referenceDot(n *Node, in, out [][]float64) error {
	p := ProductOf(n)
	aRow, aInner, bInner, bColumn := p.K, 1, p.N, 1
	if p.TransposeA {
		aRow, aInner = 1, p.M
	}
	if p.TransposeB {
		bInner, bColumn = 1, p.K
	}
	for at := range out[0] {
		batch, row, column := at/(p.M*p.N), at/p.N%p.M, at%p.N
		a, b := batch*p.M*p.K+row*aRow, batch*p.K*p.N+column*bColumn
		for k := range p.K {
			out[0][at] += in[0][a+k*aInner] * in[1][b+k*bInner]
		}
	}
	return nil
}
