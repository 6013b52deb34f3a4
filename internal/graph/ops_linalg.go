package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Nothing can interrupt LAPACK within one matrix, so these bound rows * columns * min(rows, columns), and with it the time.
const (
	// maxSpectralSide is the side of the largest square matrix for eigh and svd, which iterate.
	maxSpectralSide = 2048
	// maxDirectSide is the same for qr, cholesky and solve.
	maxDirectSide = 4096
)

func init() {
	defineLinalg(Op{
		Name: "eigh", Inputs: names("x"), Results: names("values vectors"), infer: inferEigh, gradient: eighGradient,
		Doc: "The eigenvalues of symmetric matrices in ascending order, and the unit eigenvectors as columns. " +
			"The first of a vector's largest elements is positive.",
	}, eighRoutine)
	defineLinalg(Op{
		Name: "svd", Inputs: names("x"), Results: names("u s vt"), infer: inferSVD, gradient: svdGradient,
		Doc: "u [m, k], s [k] and vt [k, n] with x = u diag(s) vt, for matrices [m, n] and k = min(m, n). s descends. " +
			"In each column of u, the first of the largest elements is positive.",
	}, svdRoutine)
	defineLinalg(Op{
		Name: "qr", Inputs: names("x"), Results: names("q r"), infer: inferQR, gradient: qrGradient,
		Doc: "q [m, k] with orthonormal columns and an upper triangular r [k, n] with x = q r, for matrices [m, n] and k = min(m, n). " +
			"The diagonal of r is not negative.",
	}, qrRoutine)
	defineLinalg(Op{
		Name: "cholesky", Inputs: names("x"), infer: inferCholesky, gradient: choleskyGradient,
		Doc: "The lower triangular l with a positive diagonal and x = l transpose(l), for symmetric positive definite matrices.",
	}, choleskyRoutine)
	defineLinalg(Op{
		Name: "solve", Inputs: names("a b"), infer: inferSolve, gradient: solveGradient,
		Doc: "The x with a x = b, for square matrices a that are not singular. b is matrices [n, k] or one vector [n]. " +
			"Leading axes broadcast.",
	}, solveRoutine)
}

func defineLinalg(op Op, r routine) {
	op.OnHost = true
	routines[op.Name] = r
	define(op)
}

// stack is the shape of matrices that lie along leading axes.
type stack struct {
	batch         tensor.Shape
	rows, columns int
}

// stackOf takes a vector for one column.
func stackOf(shape tensor.Shape) stack {
	if len(shape) == 1 {
		return stack{rows: shape[0], columns: 1}
	}
	rows, columns := matrixOf(shape, false)
	return stack{batch: shape[:len(shape)-2], rows: rows, columns: columns}
}

// each returns the type of a result that has a tensor of dims for each matrix.
func (s stack) each(dtype tensor.DType, dims ...int) tensor.Type {
	return tensor.Type{DType: dtype, Shape: slices.Concat(s.batch, dims)}
}

func (s stack) checkSquare() error {
	if s.rows != s.columns {
		return fmt.Errorf("the matrix must be square, not %d by %d", s.rows, s.columns)
	}
	return nil
}

// checkWork refuses matrices that take longer than a square one of that side.
func (s stack) checkWork(side int) error {
	work := float64(s.rows) * float64(s.columns) * float64(min(s.rows, s.columns))
	if work > float64(side*side*side) {
		return fmt.Errorf("a matrix of %d by %d is too large: the limit is the work of %d by %[3]d; split it into blocks",
			s.rows, s.columns, side)
	}
	return nil
}

func checkMatrices(x *Value, side int) (stack, error) {
	if len(x.Shape) < 2 {
		return stack{}, errors.New("a matrix needs at least 2 axes")
	}
	s := stackOf(x.Shape)
	return s, cmp.Or(floats.check(x), s.checkWork(side))
}

func inferEigh(in []*Value, _ Attrs) ([]tensor.Type, error) {
	s, err := checkMatrices(in[0], maxSpectralSide)
	return []tensor.Type{s.each(in[0].DType, s.rows), in[0].Type}, cmp.Or(s.checkSquare(), err)
}

func inferSVD(in []*Value, _ Attrs) ([]tensor.Type, error) {
	s, err := checkMatrices(in[0], maxSpectralSide)
	dtype, k := in[0].DType, min(s.rows, s.columns)
	return []tensor.Type{s.each(dtype, s.rows, k), s.each(dtype, k), s.each(dtype, k, s.columns)}, err
}

func inferQR(in []*Value, _ Attrs) ([]tensor.Type, error) {
	s, err := checkMatrices(in[0], maxDirectSide)
	dtype, k := in[0].DType, min(s.rows, s.columns)
	return []tensor.Type{s.each(dtype, s.rows, k), s.each(dtype, k, s.columns)}, err
}

func inferCholesky(in []*Value, _ Attrs) ([]tensor.Type, error) {
	s, err := checkMatrices(in[0], maxDirectSide)
	return typesOf(in), cmp.Or(s.checkSquare(), err)
}

func inferSolve(in []*Value, _ Attrs) ([]tensor.Type, error) {
	a, err := checkMatrices(in[0], maxDirectSide)
	if err = cmp.Or(a.checkSquare(), err, floats.check(in...)); err != nil {
		return nil, err
	}
	if len(in[1].Shape) == 0 {
		return nil, errors.New("b must be matrices or a vector, not a scalar")
	}
	b := stackOf(in[1].Shape)
	if b.rows != a.rows {
		return nil, fmt.Errorf("a has %d rows but b has %d; give a batch of vectors a last axis of length 1", a.rows, b.rows)
	}
	batch, ok := tensor.Broadcast(a.batch, b.batch)
	if !ok {
		return nil, errors.New("the leading axes do not broadcast")
	}
	// The gradient has a matrix like a for each solution.
	spread := slices.Concat(batch, tensor.Shape{a.rows, a.rows})
	if err := cmp.Or(b.checkWork(maxDirectSide), spread.Check()); err != nil {
		return nil, err
	}
	return one(in[0].DType, slices.Concat(batch, in[1].Shape[len(b.batch):]))
}
