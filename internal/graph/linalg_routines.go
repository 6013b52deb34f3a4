package graph

// The routines solve one problem of linear algebra with LAPACK, in float64 and row-major order. LAPACK leaves the signs of
// vectors open, and rounding can flip them. The routines fix them, so that matrices that are nearly equal give results that are too.

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/trainhost/trainhost/internal/tensor"
)

// problem is one finite matrix of rows by columns in in[0], with memory for the results. A routine may overwrite the inputs.
type problem struct {
	rows, columns int
	dtype         tensor.DType
	in            [2][]float64
	out           [3][]float64
	work          []float64
}

type routine struct {
	// workspace returns the length of problem.work.
	workspace func(rows, columns int) int
	// run's error continues the sentence "the matrix".
	run func(problem) error
}

var (
	routines = map[string]routine{}

	eighRoutine     = routine{eighWorkspace, eigh}
	svdRoutine      = routine{svdWorkspace, svd}
	qrRoutine       = routine{qrWorkspace, qr}
	choleskyRoutine = routine{func(_, _ int) int { return 0 }, cholesky}
	solveRoutine    = routine{func(rows, _ int) int { return rows }, solve}

	lapack64 gonum.Implementation

	errNoConvergence = errors.New("did not let the iteration converge; add a small multiple of the identity")
)

// queried returns the length of workspace that a LAPACK routine asks for when it is called with lwork -1.
func queried(query func(answer []float64)) int {
	answer := []float64{0}
	query(answer)
	return int(answer[0])
}

// symmetrize writes (a + a') / 2 to mean, unless the two differ by more than rounding explains. The sums that made an element
// round in proportion to the element and to its diagonal neighbours, perhaps in 16 bits before a cast. After a cancellation
// they round in proportion to the largest element.
func symmetrize(p problem, mean []float64, stride int) error {
	const localShare, smallestNormal = 0x1p-6, 0x1p-126
	globalShare := 0x1p-13
	if p.dtype.IsHalf() {
		globalShare = 0x1p-5
	}
	a, n := p.in[0], p.rows
	floor := globalShare*largestSize(a, len(a), 1) + smallestNormal
	for i := range n {
		for j := range i + 1 {
			lower, upper := a[i*n+j], a[j*n+i]
			local := max(math.Abs(lower), math.Sqrt(math.Abs(a[i*n+i]*a[j*n+j])))
			if math.Abs(lower-upper) > localShare*local+floor {
				return fmt.Errorf("is not symmetric: element [%d, %d] is %.6g, but [%[2]d, %[1]d] is %.6[4]g; "+
					"average it with its transpose if that is meant", j, i, upper, lower)
			}
			mean[i*stride+j] = (lower + upper) / 2
			mean[j*stride+i] = mean[i*stride+j]
		}
	}
	return nil
}

func largestSize(x []float64, length, stride int) float64 {
	largest := 0.0
	for i := range length {
		largest = max(largest, math.Abs(x[i*stride]))
	}
	return largest
}

// pointsBackward reports whether the first of a vector's largest elements is negative. Those within
// a thousandth of the largest count too, so that rounding does not choose between the two of (1, -1).
func pointsBackward(x []float64, length, stride int) bool {
	threshold := 0.999 * largestSize(x, length, stride)
	for i := range length {
		if math.Abs(x[i*stride]) >= threshold {
			return x[i*stride] < 0
		}
	}
	return false
}

func negate(x []float64, length, stride int) {
	for i := range length {
		x[i*stride] = 0 - x[i*stride] // which makes no -0
	}
}

// paddedStride returns a distance between rows that is an odd number of cache lines. The iterations of eigh and svd walk
// down columns, and with a side such as 512 a whole column would compete for the same few places in the cache.
func paddedStride(columns int) int {
	const line = 8
	if columns < 4*line {
		return columns
	}
	return (columns+line-1)&^(line-1) | line
}

func eighWorkspace(n, _ int) int {
	own := queried(func(answer []float64) { lapack64.Dsyev(lapack.EVCompute, blas.Upper, n, nil, n, nil, answer, -1) })
	return n*paddedStride(n) + own
}

func eigh(p problem) error {
	n, values, vectors := p.rows, p.out[0], p.out[1]
	stride := paddedStride(n)
	padded, work := p.work[:n*stride], p.work[n*stride:]
	if err := symmetrize(p, padded, stride); err != nil {
		return err
	}
	if !lapack64.Dsyev(lapack.EVCompute, blas.Upper, n, padded, stride, values, work, len(work)) {
		return errNoConvergence
	}
	lapack64.Dlacpy(blas.All, n, n, padded, stride, vectors, n)
	for j := range n {
		if pointsBackward(vectors[j:], n, n) {
			negate(vectors[j:], n, n)
		}
	}
	return nil
}

// svdWorkspace has room for u, for the square factor of a long matrix, and for the blocks of the reduction to two diagonals.
// Dgesvd adapts to what it gets. It could say what it wants only if it were handed the matrices.
func svdWorkspace(m, n int) int {
	const blockRows = 100
	k := min(m, n)
	return m*paddedStride(k) + k*k + blockRows*k + max(m, n)
}

func svd(p problem) error {
	m, n, k := p.rows, p.columns, min(p.rows, p.columns)
	u, s, vt := p.out[0], p.out[1], p.out[2]
	stride := paddedStride(k)
	padded, work := p.work[:m*stride], p.work[m*stride:]
	if !lapack64.Dgesvd(lapack.SVDStore, lapack.SVDStore, m, n, p.in[0], n, s, padded, stride, vt, n, work, len(work)) {
		return errNoConvergence
	}
	lapack64.Dlacpy(blas.All, m, k, padded, stride, u, k)
	for j := range k {
		if pointsBackward(u[j:], m, k) {
			negate(u[j:], m, k)
			negate(vt[j*n:], n, 1)
		}
	}
	return nil
}

// qrWorkspace has room for the scale of each reflection, and then for the factorization, which needs more than forming q does.
func qrWorkspace(m, n int) int {
	return min(m, n) + queried(func(answer []float64) { lapack64.Dgeqrf(m, n, nil, n, nil, answer, -1) })
}

func qr(p problem) error {
	m, n, k := p.rows, p.columns, min(p.rows, p.columns)
	a, q, r := p.in[0], p.out[0], p.out[1]
	scales, work := p.work[:k], p.work[k:]
	lapack64.Dgeqrf(m, n, a, n, scales, work, len(work))
	clear(r)
	lapack64.Dlacpy(blas.Upper, k, n, a, n, r, n)
	lapack64.Dlacpy(blas.All, m, k, a, n, q, k)
	lapack64.Dorgqr(m, k, k, q, k, scales, work, len(work))
	for j := range k {
		if r[j*n+j] < 0 {
			negate(q[j:], m, k)
			negate(r[j*n:], n, 1)
		}
	}
	return nil
}

func cholesky(p problem) error {
	n, l := p.rows, p.out[0]
	if err := symmetrize(p, l, n); err != nil {
		return err
	}
	if !lapack64.Dpotrf(blas.Lower, n, l, n) {
		return errors.New("is not positive definite; if it should be, add a small multiple of the identity")
	}
	for i := range n {
		clear(l[i*n+i+1 : (i+1)*n])
	}
	return nil
}

func solve(p problem) error {
	n, lu, x := p.rows, p.in[0], p.out[0]
	pivots := unsafe.Slice((*int)(unsafe.Pointer(&p.work[0])), n) // an int is no larger than a float64
	if !lapack64.Dgetrf(n, n, lu, n, pivots) || hasCancelledPivot(lu, n) {
		return errors.New("is singular; add a small multiple of the identity, or use svd")
	}
	copy(x, p.in[1])
	columns := len(x) / n
	lapack64.Dgetrs(blas.NoTrans, n, columns, lu, n, pivots, x, columns)
	return nil
}

// hasCancelledPivot reports whether a pivot is only the rounding error of the terms that were subtracted from it.
// Unlike a bound on the condition number, this accepts a matrix whose rows or columns merely differ in scale.
func hasCancelledPivot(lu []float64, n int) bool {
	const rounding = 0x1p-50
	for i := range n {
		subtracted := 0.0
		for j := range i {
			subtracted += math.Abs(lu[i*n+j] * lu[j*n+i])
		}
		if math.Abs(lu[i*n+i]) <= rounding*float64(n)*subtracted {
			return true
		}
	}
	return false
}
