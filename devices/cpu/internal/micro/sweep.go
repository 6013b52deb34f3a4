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

// set fills in the fields one by one, as a sweep can be so short that copying the whole would count.
func (s *sweep) set(sums, x []float32, w *Matrix, columns, ahead int) {
	s.w, s.x, s.sums = w.Data, x, sums
	s.stride, s.ahead = w.Stride*w.DType.Size(), ahead*w.DType.Size()
	s.columns, s.dtype = columns, w.DType
}

// Dots sets sums[i] = Σ j: w[i, j] x[j].
func (k Kernels) Dots(sums []float32, w *Matrix, x []float32, ahead int) {
	done := k.sweptColumns(len(sums), len(x))
	if done == 0 {
		clear(sums)
	} else {
		var s sweep
		s.set(sums, x, w, done, ahead)
		dots(&s)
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
		var s sweep
		s.set(sums, x, w, done, ahead)
		addRows(&s)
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
