package onnx

// ONNX has no linear algebra, so solve, cholesky and qr become loops in float32. Each turn finishes one column of all matrices
// at once. Masks pick the turn's row and column, so every shape is fixed. A model cannot stop with an error: a matrix that
// does not suit gives NaN or infinity. In the comments ' is the transpose.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var columnLoops = map[string]func(b *graph.Builder, in []*graph.Value) ([]*graph.Value, error){
	"solve": solveByColumns, "cholesky": choleskyByColumns, "qr": qrByColumns,
}

// byColumns returns the results of a node that has a column loop.
func byColumns(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
	var wide, results []*graph.Value
	if n.Outputs[0].Shape.Size() == 0 {
		for _, output := range n.Outputs {
			results = append(results, b.Fill(output.Type, 0))
		}
		return results, nil
	}
	for _, input := range inputs {
		wide = append(wide, b.Cast(input, tensor.Float32))
	}
	results, err := columnLoops[n.Op.Name](b, wide)
	if err != nil {
		return nil, n.Failed(err)
	}
	for i, output := range n.Outputs {
		results[i] = b.Cast(b.Reshape(results[i], output.Shape), output.DType)
	}
	return results, nil
}

// grid numbers the rows and the columns of matrices.
type grid struct {
	*graph.Builder
	rows, columns *graph.Value
}

func gridOf(b *graph.Builder, rows, columns int) grid {
	down := b.Reshape(b.Call("iota", graph.Attrs{"length": rows}), tensor.Shape{rows, 1})
	return grid{Builder: b, rows: down, columns: b.Call("iota", graph.Attrs{"length": columns})}
}

func sides(x *graph.Value) (rows, columns int) {
	return x.Shape[len(x.Shape)-2], x.Shape[len(x.Shape)-1]
}

// sumOver keeps the axis, so that the result broadcasts against x.
func (g grid) sumOver(axis int, x *graph.Value) *graph.Value {
	return g.Call("sum", graph.Attrs{"axes": axis, "keep_dims": true}, x)
}

func (g grid) isRow(i *graph.Value) *graph.Value     { return g.Op("equal", g.rows, i) }
func (g grid) isColumn(j *graph.Value) *graph.Value  { return g.Op("equal", g.columns, j) }
func (g grid) row(x, i *graph.Value) *graph.Value    { return g.sumOver(-2, g.Mask(g.isRow(i), x)) }
func (g grid) column(x, j *graph.Value) *graph.Value { return g.sumOver(-1, g.Mask(g.isColumn(j), x)) }

// lowerColumn returns column j with zeros above the diagonal.
func (g grid) lowerColumn(x, j *graph.Value) *graph.Value {
	return g.Mask(g.Op("less_equal", j, g.rows), g.column(x, j))
}

// solveByColumns is Gauss-Jordan elimination of [a b] with partial pivoting.
func solveByColumns(b *graph.Builder, in []*graph.Value) ([]*graph.Value, error) {
	a, rhs := in[0], in[1]
	n, _ := sides(a)
	if len(rhs.Shape) == 1 {
		rhs = b.Reshape(rhs, tensor.Shape{n, 1})
	}
	_, k := sides(rhs)
	batch, _ := tensor.Broadcast(a.Shape[:len(a.Shape)-2], rhs.Shape[:len(rhs.Shape)-2])
	spread := func(x *graph.Value, columns int) *graph.Value {
		return b.BroadcastTo(x, slices.Concat(batch, tensor.Shape{n, columns}))
	}
	both := b.Concat(-1, spread(a, n), spread(rhs, k))
	g := gridOf(b, n, n+k)

	loop, err := b.BeginScan(graph.Scan{Length: n, Carries: []*graph.Value{both}})
	if err != nil {
		return nil, err
	}
	m, j := loop.Carries[0], loop.Turn
	sizes := b.Select(b.Op("less_equal", j, g.rows), b.Op("abs", g.column(m, j)), b.Like(m, -1))
	best := b.Reshape(b.Call("argmax", graph.Attrs{"axis": -2}, sizes), slices.Concat(batch, tensor.Shape{1, 1}))
	pivotRow := g.row(m, best)
	pivotRow = b.Div(pivotRow, g.column(pivotRow, j))
	m = b.Select(g.isRow(best), g.row(m, j), m)
	m = b.Select(g.isRow(j), pivotRow, b.Sub(m, b.Mul(g.column(m, j), pivotRow)))
	last, _, err := loop.EndScan([]*graph.Value{m}, nil)
	if err != nil {
		return nil, err
	}
	return []*graph.Value{b.Call("slice", graph.Attrs{"axis": -1, "begin": n}, last[0])}, nil
}

// choleskyByColumns takes l l' of each finished column l from the rest of the matrix.
func choleskyByColumns(b *graph.Builder, in []*graph.Value) ([]*graph.Value, error) {
	n, _ := sides(in[0])
	g := gridOf(b, n, n)
	loop, err := b.BeginScan(graph.Scan{Length: n, Carries: in})
	if err != nil {
		return nil, err
	}
	a, j := loop.Carries[0], loop.Turn
	column := g.lowerColumn(a, j)
	l := b.Div(column, b.Op("sqrt", g.row(column, j)))
	// l is 0 above the diagonal, so l l' leaves the earlier columns as they are.
	a = b.Select(g.isColumn(j), l, b.Sub(a, b.Call("matmul", graph.Attrs{"transpose_b": true}, l, l)))
	last, _, err := loop.EndScan([]*graph.Value{a}, nil)
	return last, err
}

// qrByColumns reflects each column onto the diagonal, by Householder's method. The reflections in reverse turn the identity into q.
func qrByColumns(b *graph.Builder, in []*graph.Value) ([]*graph.Value, error) {
	m, n := sides(in[0])
	k := min(m, n)
	g := gridOf(b, m, n)
	loop, err := b.BeginScan(graph.Scan{Length: k, Carries: in})
	if err != nil {
		return nil, err
	}
	normal := g.mirrorNormal(g.lowerColumn(loop.Carries[0], loop.Turn), loop.Turn)
	reduced, normals, err := loop.EndScan([]*graph.Value{g.reflect(loop.Carries[0], normal)}, []*graph.Value{normal})
	if err != nil {
		return nil, err
	}

	// The identity gets the signs that make the diagonal of r positive.
	diagonal := g.sumOver(-1, b.Mask(g.isColumn(g.rows), reduced[0]))
	signs := g.signs(diagonal)
	start := b.Mask(gridOf(b, m, k).isColumn(g.rows), signs)
	loop, err = b.BeginScan(graph.Scan{Length: k, Reverse: true, Carries: []*graph.Value{start}, Sequences: normals})
	if err != nil {
		return nil, err
	}
	q, _, err := loop.EndScan([]*graph.Value{g.reflect(loop.Carries[0], loop.Slices[0])}, nil)
	if err != nil {
		return nil, err
	}
	r := b.Mask(b.Op("less_equal", g.rows, g.columns), b.Mul(reduced[0], signs))
	return []*graph.Value{q[0], b.Call("slice", graph.Attrs{"axis": -2, "end": k}, r)}, nil
}

// signs is -1 where x is negative, and else 1.
func (g grid) signs(x *graph.Value) *graph.Value {
	return g.Select(g.Op("less", x, g.Like(x, 0)), g.Like(x, -1), g.Like(x, 1))
}

// unit returns the columns x at length 1, or 0. It scales them first, so that their squares stay within float32.
func (g grid) unit(x *graph.Value) *graph.Value {
	largest := g.Call("max", graph.Attrs{"axes": -2, "keep_dims": true}, g.Op("abs", x))
	x = g.Div(x, largest)
	return g.Mask(g.Op("not_equal", largest, g.Like(x, 0)), g.Mul(x, g.Op("rsqrt", g.sumOver(-2, g.Mul(x, x)))))
}

// mirrorNormal returns the unit normal of the mirror that takes column x onto axis j, on the side where nothing cancels.
func (g grid) mirrorNormal(x, j *graph.Value) *graph.Value {
	x = g.unit(x)
	length := g.sumOver(-2, g.Mul(x, x)) // 1, or 0 for a column that needs no mirror
	return g.unit(g.Add(x, g.Mask(g.isRow(j), g.Mul(g.signs(x), length))))
}

// reflect is x - 2 v v' x.
func (g grid) reflect(x, v *graph.Value) *graph.Value {
	return g.Sub(x, g.Mul(g.Scale(v, 2), g.sumOver(-2, g.Mul(v, x))))
}
