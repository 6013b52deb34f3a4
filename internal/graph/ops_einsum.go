package graph

// einsum expands to ops that every device has. Each operand first loses the axes that concern it alone: a repeated index
// leaves its diagonal, and an index that nothing else has is summed. Then two operands at a time become one, by a batched
// matrix product. The pair is chosen greedily, as the one with the smallest result, which keeps a chain of products
// from forming a large matrix where a vector would do.

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// maxEinsumOperands bounds the search for an order, which looks at every pair in every round.
const maxEinsumOperands = 32

func init() {
	define(Op{
		Name: "einsum", Inputs: names("x..."), Attrs: []Attr{{Name: "equation", Kind: KindString}}, expand: expandEinsum,
		Doc: `Sums of products of up to 32 floating-point tensors, by an equation in NumPy's notation, such as "bqd,bkd->bqk". ` +
			"It may have an ellipsis, an implicit output and repeated indices, and axes of length 1 broadcast.",
	})
}

// factor is an operand, or the product of several, with a subscript for each axis.
type factor struct {
	value      *Value
	subscripts []subscript
}

func (f factor) has(s subscript) bool { return slices.Contains(f.subscripts, s) }

// contraction is an einsum under way.
type contraction struct {
	*equation
	b       *Builder
	factors []factor
}

func expandEinsum(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
	if len(in) > maxEinsumOperands {
		return nil, fmt.Errorf("it has %d operands; the limit is %d", len(in), maxEinsumOperands)
	}
	if err := floats.check(in...); err != nil {
		return nil, err
	}
	e, err := parseEquation(a.Text("equation"), in)
	if err != nil {
		return nil, fmt.Errorf("equation %.200q: %w", a.Text("equation"), err)
	}
	c := contraction{equation: e, b: b}
	for i, subscripts := range e.operands {
		whole := b.BroadcastTo(in[i], e.shape(subscripts))
		c.factors = append(c.factors, c.diagonal(factor{whole, subscripts}))
	}
	for i := range c.factors {
		c.factors[i] = c.sumUnshared(i)
	}
	for len(c.factors) > 1 && b.err == nil {
		i, j := c.bestPair()
		c.factors[i] = c.multiply(i, j)
		c.factors = slices.Delete(c.factors, j, j+1)
	}
	return list(c.arrange(c.factors[0], e.output)), nil
}

// diagonal leaves one axis for each subscript.
func (c *contraction) diagonal(f factor) factor {
	for axis := len(f.subscripts) - 1; axis > 0; axis-- {
		first := slices.Index(f.subscripts, f.subscripts[axis])
		if first == axis {
			continue
		}
		shape := c.shape(f.subscripts)
		onDiagonal := c.b.Op("equal", c.b.positions(shape, first), c.b.positions(shape, axis))
		f.value = c.b.Call("sum", Attrs{"axes": axis}, c.b.Mask(onDiagonal, f.value))
		f.subscripts = slices.Concat(f.subscripts[:axis], f.subscripts[axis+1:])
	}
	return f
}

// positions counts along one axis of shape, and broadcasts along the others.
func (b *Builder) positions(shape tensor.Shape, axis int) *Value {
	ones := slices.Repeat(tensor.Shape{1}, len(shape)-axis)
	return b.Reshape(b.Call("iota", Attrs{"length": shape[axis]}), ones.With(0, shape[axis]))
}

// neededBeyond reports whether the output has s, or a factor other than i and j.
func (c *contraction) neededBeyond(s subscript, i, j int) bool {
	for other, f := range c.factors {
		if other != i && other != j && f.has(s) {
			return true
		}
	}
	return slices.Contains(c.output, s)
}

// sumUnshared returns factor i, summed over the subscripts that only it has.
func (c *contraction) sumUnshared(i int) factor {
	var kept []subscript
	var summed []int
	for axis, s := range c.factors[i].subscripts {
		if c.neededBeyond(s, i, i) {
			kept = append(kept, s)
		} else {
			summed = append(summed, axis)
		}
	}
	if len(summed) == 0 {
		return c.factors[i]
	}
	return factor{c.b.Call("sum", Attrs{"axes": summed}, c.factors[i].value), kept}
}

// pairing sorts the subscripts of two factors by their part in a product of [batch, rows, inner] and [batch, inner, columns].
type pairing struct{ batch, rows, inner, columns []subscript }

func (p pairing) result() []subscript { return slices.Concat(p.batch, p.rows, p.columns) }

func (c *contraction) pair(i, j int) pairing {
	var p pairing
	for _, s := range c.factors[i].subscripts {
		switch {
		case !c.factors[j].has(s):
			p.rows = append(p.rows, s)
		case c.neededBeyond(s, i, j):
			p.batch = append(p.batch, s)
		default:
			p.inner = append(p.inner, s)
		}
	}
	for _, s := range c.factors[j].subscripts {
		if !c.factors[i].has(s) {
			p.columns = append(p.columns, s)
		}
	}
	return p
}

// bestPair returns the two factors with the smallest product, with first < second. An outer product, which
// sums nothing and only grows, waits until no two factors share a subscript.
func (c *contraction) bestPair() (first, second int) {
	first, second = 0, 1
	least := math.Inf(1)
	for j := range c.factors {
		for i := range j {
			p := c.pair(i, j)
			size := c.size(p.result())
			if len(p.batch)+len(p.inner) > 0 && size < least {
				least = size
				first, second = i, j
			}
		}
	}
	return first, second
}

// multiply returns the product of factors i and j, summed over the subscripts that nothing else needs.
func (c *contraction) multiply(i, j int) factor {
	left, right, p := c.factors[i], c.factors[j], c.pair(i, j)
	result := p.result()
	if len(p.inner) == 0 {
		return factor{c.b.Mul(c.aligned(left, result), c.aligned(right, result)), result}
	}
	x, transposeX := c.matrices(left, p.batch, p.rows, p.inner)
	y, transposeY := c.matrices(right, p.batch, p.inner, p.columns)
	product := c.b.Call("matmul", Attrs{"transpose_a": transposeX, "transpose_b": transposeY}, x, y)
	return factor{c.b.Reshape(product, c.shape(result)), result}
}

// arrange puts f's axes in the order in which their subscripts are listed.
func (c *contraction) arrange(f factor, order []subscript) *Value {
	var permutation []int
	for _, s := range order {
		if f.has(s) {
			permutation = append(permutation, slices.Index(f.subscripts, s))
		}
	}
	return c.b.transpose(f.value, permutation)
}

// aligned returns f so that it broadcasts to a tensor with the given subscripts.
func (c *contraction) aligned(f factor, subscripts []subscript) *Value {
	shape := c.shape(subscripts)
	for axis, s := range subscripts {
		if !f.has(s) {
			shape[axis] = 1
		}
	}
	return c.b.Reshape(c.arrange(f, subscripts), shape)
}

// matrices returns f as a batch of matrices. If it is stored as their transposes, it stays so, which saves a copy.
func (c *contraction) matrices(f factor, batch, rows, columns []subscript) (matrices *Value, transposed bool) {
	transposed = len(rows) > 0 && len(columns) > 0 && slices.Equal(f.subscripts, slices.Concat(batch, columns, rows))
	if transposed {
		rows, columns = columns, rows
	}
	shape := append(c.shape(batch), c.shape(rows).Size(), c.shape(columns).Size())
	return c.b.Reshape(c.arrange(f, slices.Concat(batch, rows, columns)), shape), transposed
}
