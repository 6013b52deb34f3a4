package micro

import "github.com/trainhost/trainhost/internal/tensor"

// A sweep multiplies a vector by a few rows of a matrix. It reads them as they are stored, once, and prefetches those
// of the next sweep, which lie ahead by so many elements.

// SweepRows is the most rows of a sweep.
const SweepRows = 8

// sweep is the argument of the kernels, which take SweepRows rows and whole vectors of columns.
type sweep struct {
	w             []byte
	x, sums       []float32
	stride, ahead int // in bytes
	columns       int
	dtype         tensor.DType
}

// Dots sets sums[i] = Σ j: w[i, j] x[j].
func (k Kernels) Dots(sums []float32, w *Matrix, x []float32, ahead int) {
	done := k.sweptColumns(len(sums), len(x))
	if done == 0 {
		clear(sums)
	} else {
		size := w.DType.Size()
		dots(&sweep{w: w.Data, x: x, sums: sums, stride: w.Stride * size, ahead: ahead * size, columns: done, dtype: w.DType})
	}
	for i := 0; i < len(sums) && done < len(x); i++ {
		row := w.At(i, 0)
		for j := done; j < len(x); j++ {
			sums[i] += row.element(j) * x[j]
		}
	}
}

// AddRows sets sums[j] += Σ i: x[i] w[i, j].
func (k Kernels) AddRows(sums []float32, w *Matrix, x []float32, ahead int) {
	done := k.sweptColumns(len(x), len(sums))
	if done > 0 {
		size := w.DType.Size()
		addRows(&sweep{w: w.Data, x: x, sums: sums, stride: w.Stride * size, ahead: ahead * size, columns: done, dtype: w.DType})
	}
	for i := 0; i < len(x) && done < len(sums); i++ {
		row := w.At(i, 0)
		for j := done; j < len(sums); j++ {
			sums[j] += x[i] * row.element(j)
		}
	}
}

// sweptColumns returns how many columns the assembly takes. Plain Go does the rest.
func (k Kernels) sweptColumns(rows, columns int) int {
	const lanes = 8
	if rows != SweepRows || !k.Sweeps() {
		return 0
	}
	return columns - columns%lanes
}

// element returns one of the first row.
func (m *Matrix) element(column int) float32 {
	switch m.DType {
	case tensor.Float16:
		return tensor.FromFloat16(tensor.View[uint16](m.Data)[column])
	case tensor.BFloat16:
		return tensor.FromBFloat16(tensor.View[uint16](m.Data)[column])
	}
	return m.Floats()[column]
}
