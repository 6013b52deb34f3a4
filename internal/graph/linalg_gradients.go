package graph

// The gradients of linear algebra are formulas in the ops' own results, so they have gradients in turn. They are computed in
// float32, whatever the op's dtype. In the comments ' is the transpose, * is the element-wise product, and gX is the gradient of X.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// negligibleShare is the share of the largest eigenvalue or singular value up to which float32 rounding explains a difference.
const negligibleShare = 0x1p-20

// widened returns the values in float32. A nil stays nil.
func (b *Builder) widened(values []*Value) []*Value {
	wide := make([]*Value, len(values))
	for i, v := range values {
		if v != nil {
			wide[i] = b.Cast(v, tensor.Float32)
		}
	}
	return wide
}

// times is x y.
func (b *Builder) times(x, y *Value) *Value { return b.Op("matmul", x, y) }

// transposeTimes is x' y.
func (b *Builder) transposeTimes(x, y *Value) *Value {
	return b.Call("matmul", Attrs{"transpose_a": true}, x, y)
}

// timesTranspose is x y'.
func (b *Builder) timesTranspose(x, y *Value) *Value {
	return b.Call("matmul", Attrs{"transpose_b": true}, x, y)
}

// transposed is x'.
func (b *Builder) transposed(x *Value) *Value {
	if b.err != nil {
		return x // a stand-in, which may be no matrix
	}
	last := len(x.Shape) - 1
	return b.transpose(x, append(axesBut(last-1, -1), last, last-1))
}

// symmetricPart is (x + x') / 2.
func (b *Builder) symmetricPart(x *Value) *Value { return b.Scale(b.Add(x, b.transposed(x)), 0.5) }

// lessItsTranspose is x - x'.
func (b *Builder) lessItsTranspose(x *Value) *Value { return b.Sub(x, b.transposed(x)) }

// rowIs compares each element's row with its column, in a square matrix of that side.
func (b *Builder) rowIs(comparison string, side int) *Value {
	square := tensor.Shape{side, side}
	return b.Op(comparison, b.positions(square, 0), b.positions(square, 1))
}

// mirrorLower returns the symmetric matrices that have the lower triangles of x.
func (b *Builder) mirrorLower(x *Value, side int) *Value {
	return b.Select(b.rowIs("less", side), b.transposed(x), x)
}

// spectrum holds eigenvalues or singular values in the forms that broadcast against their matrices.
type spectrum struct {
	b           *Builder
	side        int
	row, column *Value
	negligible  *Value
}

func (b *Builder) spectrumOf(values *Value, s stack) spectrum {
	side := min(s.rows, s.columns)
	row := b.Reshape(values, s.each(tensor.Float32, 1, side).Shape)
	column := b.Reshape(values, s.each(tensor.Float32, side, 1).Shape)
	largest := b.reduceKeeping("max", b.Op("abs", row), []int{-1})
	return spectrum{b: b, side: side, row: row, column: column, negligible: b.Scale(largest, negligibleShare)}
}

// diagonal returns the matrices that have g, the gradient of the values, on their diagonals.
func (s spectrum) diagonal(g *Value) *Value {
	return s.b.Mask(s.b.rowIs("equal", s.side), s.b.Reshape(g, s.row.Shape))
}

// divide is x / divisor, but 0 where the divisor is negligible. Vectors that share a value can turn freely within their
// space, so no gradient says how they should. The inner select keeps the division by zero out of the next gradient too.
func (s spectrum) divide(x, divisor *Value) *Value {
	b := s.b
	isZero := b.Op("less_equal", b.Op("abs", divisor), s.negligible)
	return b.Select(isZero, b.Like(x, 0), b.Div(x, b.Select(isZero, b.Like(x, 1), divisor)))
}

// eighGradient is the symmetric part of V (diag(gw) + (V' gV) / (w_j - w_i)) V'.
func eighGradient(b *Builder, n *Node, g []*Value) []*Value {
	x, out := n.Inputs[0], b.widened(n.Outputs)
	g = b.widened(g)
	w, v := b.spectrumOf(out[0], stackOf(x.Shape)), out[1]
	core := w.diagonal(b.orZeros(g[0], out[0].Type))
	if g[1] != nil {
		core = b.Add(core, w.divide(b.transposeTimes(v, g[1]), b.Sub(w.row, w.column)))
	}
	return list(b.Cast(b.symmetricPart(b.timesTranspose(b.times(v, core), v)), x.DType))
}

// svdGradient is U (diag(gs) + (J + K) / 2 (s_j - s_i) + (J - K) / 2 (s_j + s_i)) V', with J = U' gU - gU' U and K likewise of V,
// plus the part of gU or gV that lies outside the span of the vectors. Only the first quotient is lost at a repeated value, and
// it is 0 for a function of U V', whose gradient therefore stays exact.
func svdGradient(b *Builder, n *Node, g []*Value) []*Value {
	x, out := n.Inputs[0], b.widened(n.Outputs)
	g = b.widened(g)
	shape := stackOf(x.Shape)
	u, s, vt := out[0], b.spectrumOf(out[1], shape), out[2]
	core := s.diagonal(b.orZeros(g[1], out[1].Type))
	if g[0] == nil && g[2] == nil {
		return list(b.Cast(b.times(b.times(u, core), vt), x.DType))
	}
	gu, gvt := b.orZeros(g[0], u.Type), b.orZeros(g[2], vt.Type)
	withinU, withinV := b.transposeTimes(u, gu), b.timesTranspose(vt, gvt)
	j, k := b.lessItsTranspose(withinU), b.lessItsTranspose(withinV)
	together := s.divide(b.Add(j, k), b.Sub(s.row, s.column))
	apart := s.divide(b.Sub(j, k), b.Add(s.row, s.column))
	core = b.Add(core, b.Scale(b.Add(together, apart), 0.5))

	if shape.rows < shape.columns {
		outside := s.divide(b.Sub(gvt, b.transposeTimes(withinV, vt)), s.column)
		return list(b.Cast(b.times(u, b.Add(b.times(core, vt), outside)), x.DType))
	}
	left := b.times(u, core)
	if shape.rows > shape.columns {
		left = b.Add(left, s.divide(b.Sub(gu, b.times(u, withinU)), s.row))
	}
	return list(b.Cast(b.times(left, vt), x.DType))
}

// qrGradient splits a wide matrix into a square X = Q R1 and a rest Y = Q R2, whose R2 = Q' Y adds to the gradient of Q.
func qrGradient(b *Builder, n *Node, g []*Value) []*Value {
	x, out := n.Inputs[0], b.widened(n.Outputs)
	g = b.widened(g)
	shape := stackOf(x.Shape)
	q, r := out[0], out[1]
	gq, gr := b.orZeros(g[0], q.Type), b.orZeros(g[1], r.Type)
	if shape.rows >= shape.columns {
		return list(b.Cast(tallQRGradient(b, q, r, gq, gr, shape.columns), x.DType))
	}
	square := func(v *Value) *Value { return b.Call("slice", Attrs{"axis": -1, "end": shape.rows}, v) }
	rest := func(v *Value) *Value { return b.Call("slice", Attrs{"axis": -1, "begin": shape.rows}, v) }
	grRest := rest(gr)
	gq = b.Add(gq, b.timesTranspose(b.Cast(rest(x), tensor.Float32), grRest))
	dSquare := tallQRGradient(b, q, square(r), gq, square(gr), shape.rows)
	return list(b.Cast(b.Concat(-1, dSquare, b.times(q, grRest)), x.DType))
}

// tallQRGradient is (gQ + Q mirrorLower(R gR' - gQ' Q)) inverse(R)'.
func tallQRGradient(b *Builder, q, r, gq, gr *Value, side int) *Value {
	mirrored := b.mirrorLower(b.Sub(b.timesTranspose(r, gr), b.transposeTimes(gq, q)), side)
	return b.transposed(b.Op("solve", r, b.transposed(b.Add(gq, b.times(q, mirrored)))))
}

// choleskyGradient is inverse(L)' mirrorLower(L' gL) inverse(L) / 2.
func choleskyGradient(b *Builder, n *Node, g []*Value) []*Value {
	x := n.Inputs[0]
	upper := b.transposed(b.Cast(n.Outputs[0], tensor.Float32))
	mirrored := b.mirrorLower(b.times(upper, b.Cast(g[0], tensor.Float32)), stackOf(x.Shape).rows)
	twice := b.Op("solve", upper, b.transposed(b.Op("solve", upper, mirrored)))
	return list(b.Cast(b.Scale(twice, 0.5), x.DType))
}

// solveGradient is gB = inverse(A)' gX and gA = -gB X'.
func solveGradient(b *Builder, n *Node, g []*Value) []*Value {
	a, rhs, x := n.Inputs[0], n.Inputs[1], n.Outputs[0]
	shape := x.Shape
	if len(rhs.Shape) == 1 {
		shape = slices.Concat(shape, tensor.Shape{1})
	}
	columns := func(v *Value) *Value { return b.Reshape(b.Cast(v, tensor.Float32), shape) }
	gb := b.Op("solve", b.transposed(b.Cast(a, tensor.Float32)), columns(g[0]))
	ga := b.Op("neg", b.timesTranspose(gb, columns(x)))
	if b.err != nil {
		return nil
	}
	return list(b.Cast(b.sumTo(ga, a.Shape), a.DType), b.Cast(b.sumTo(b.Reshape(gb, x.Shape), rhs.Shape), a.DType))
}
