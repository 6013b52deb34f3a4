package initializer

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/trainhost/trainhost/internal/tensor"
)

// maxOrthogonalWork bounds long side * short side^2, which the factorization's time grows with. It admits an LSTM of 2,560 units.
const maxOrthogonalWork = 1 << 36

// CheckShape refuses a shape that the initializer does not suit. It costs nothing, so it can come long before Generate.
func (s Spec) CheckShape(shape tensor.Shape) error {
	if s.Type != "orthogonal" {
		return nil
	}
	if len(shape) < 2 {
		return fmt.Errorf("initializer orthogonal needs a variable with at least 2 axes, not the shape %v; use normal", shape)
	}
	rows, columns := matrixOf(shape)
	if float64(rows)*float64(columns)*float64(min(rows, columns)) > maxOrthogonalWork {
		return fmt.Errorf("initializer orthogonal would take too long for a matrix of %d by %d; use glorot_uniform", rows, columns)
	}
	return nil
}

// matrixOf views a shape as [-1, last axis].
func matrixOf(shape tensor.Shape) (rows, columns int) {
	last := max(len(shape)-1, 0)
	return shape[:last].Size(), shape[last:].Size()
}

// orthogonal takes the Q of a tall normal matrix's QR factorization (Saxe et al., 2014), or its transpose for a wide shape.
func orthogonal(values []float32, source *rand.PCG, shape tensor.Shape, gain float64) {
	if len(values) == 0 {
		return
	}
	rows, columns := matrixOf(shape)
	long, short := max(rows, columns), min(rows, columns)
	q := blas64.General{Rows: long, Cols: short, Stride: short, Data: make([]float64, len(values))}
	random := rand.New(source)
	for i := range q.Data {
		q.Data[i] = random.NormFloat64()
	}

	reflections := make([]float64, short)
	wanted := []float64{0}
	lapack64.Geqrf(q, reflections, wanted, -1)
	work := make([]float64, int(wanted[0]))
	lapack64.Geqrf(q, reflections, work, len(work))
	// Only with the signs that make R's diagonal positive is every orthogonal matrix equally likely.
	factors := make([]float64, short)
	for j := range factors {
		factors[j] = gain * math.Copysign(1, q.Data[j*short+j])
	}
	lapack64.Orgqr(q, reflections, work, len(work))

	for i := range long {
		for j, factor := range factors {
			at := i*columns + j
			if rows < columns {
				at = j*columns + i
			}
			values[at] = float32(factor * q.Data[i*short+j])
		}
	}
}
