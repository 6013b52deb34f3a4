package micro

import "github.com/trainhost/trainhost/internal/tensor"

// A sweep multiplies a few vectors by a matrix that it reads once, as it is stored. Memory sets its pace, and a core gets most from
// memory when it follows several streams. So each turn takes SweepRows rows that lie far apart, and the next turn the row after each.

const (
	// SweepRows is the number of rows in a turn.
	SweepRows = 8
	// SweepLanes is the number of columns that the assembly takes at a time.
	SweepLanes = 8
	// sweepAhead is how many bytes before its use a line is prefetched. More crowd out the processor's own prefetcher.
	sweepAhead = 256
	// A piece of a row of longRow elements is a stream of its own.
	longRow = 2048
)

// Sweep is a product of Vectors rows of X with the Rows by Columns matrix W, into as many rows of Sums.
type Sweep struct {
	W                      Matrix
	X, Sums                []float32
	XStride, SumsStride    int
	Vectors, Rows, Columns int
	// RoundTo, if set, is a 16-bit dtype that W's elements are rounded to first, in Scratch of RoundingFloats(Columns).
	RoundTo tensor.DType
	Scratch []float32
}

// RoundingFloats returns the scratch memory that rounding takes: a turn's rows as float32s, and in 16 bits.
func RoundingFloats(columns int) int { return SweepRows * columns * 3 / 2 }

// sweep is the argument of the kernels. Row i of turn t lies at w + i*stride + t*step, and is row t + i*apart of the matrix.
type sweep struct {
	w                             []byte
	x, sums                       []float32
	stride, step, ahead           int // in bytes
	xStride, sumsStride, apart    int
	turns, rows, vectors, columns int
	dtype                         tensor.DType
}

// Dots sets sums[v, i] = Σ j: w[i, j] x[v, j].
func (k Kernels) Dots(s *Sweep) { k.sweep(s, true) }

// AddRows sets sums[v, j] += Σ i: x[v, i] w[i, j].
func (k Kernels) AddRows(s *Sweep) { k.sweep(s, false) }

func (k Kernels) sweep(s *Sweep, isDots bool) {
	if s.Vectors == 0 {
		return
	}
	apart := s.Rows / SweepRows
	if apart > 0 {
		k.sweepRows(s, isDots, 0, apart, SweepRows)
	}
	if swept := apart * SweepRows; swept < s.Rows {
		k.sweepRows(s, isDots, swept, 1, s.Rows-swept)
	}
}

// sweepRows takes count rows in each of apart turns, from the row start on.
func (k Kernels) sweepRows(s *Sweep, isDots bool, start, apart, count int) {
	turns := apart
	if s.RoundTo != 0 {
		turns = 1
	}
	for first := start; first < start+apart; first += turns {
		w := s.W.At(first, 0)
		w.Stride *= apart
		if s.RoundTo != 0 {
			w = k.rounded(s, w, count)
		}
		p := sweep{
			w: w.Data, dtype: w.DType, stride: w.Stride * w.DType.Size(), step: s.W.Stride * w.DType.Size(), ahead: sweepAhead,
			x: s.X, xStride: s.XStride, sums: s.Sums, sumsStride: s.SumsStride,
			apart: apart, turns: turns, rows: count, vectors: s.Vectors,
		}
		if s.Columns < min(s.W.Stride, longRow) { // what follows a row is for another sweep
			p.ahead = p.step
		}
		if count == SweepRows && k.Sweeps() {
			p.columns = s.Columns - s.Columns%SweepLanes
		}
		if isDots {
			p.sums = p.sums[first:]
			p.dots(s.Columns)
		} else {
			p.x = p.x[first:]
			p.addRows(s.Columns)
		}
	}
}

func (k Kernels) rounded(s *Sweep, rows Matrix, count int) Matrix {
	wide, narrow := Floats(s.Scratch, s.Columns), Floats(s.Scratch[SweepRows*s.Columns:], s.Columns)
	narrow.DType = s.RoundTo
	k.Copy(wide, rows, count, s.Columns)
	k.Copy(narrow, wide, count, s.Columns)
	return narrow
}

// dots has the assembly take p.columns, and plain Go the rest.
func (p *sweep) dots(columns int) {
	if p.columns > 0 {
		dots(p)
	}
	if p.columns > 0 && p.columns == columns {
		return
	}
	p.eachRow(func(w Matrix, row, vector int) {
		x, sum := p.x[vector*p.xStride:], &p.sums[vector*p.sumsStride+row]
		if p.columns == 0 {
			*sum = 0
		}
		for j := p.columns; j < columns; j++ {
			*sum += w.element(j) * x[j]
		}
	})
}

// addRows divides its columns as dots does.
func (p *sweep) addRows(columns int) {
	if p.columns > 0 {
		addRows(p)
	}
	if p.columns == columns {
		return
	}
	p.eachRow(func(w Matrix, row, vector int) {
		factor, sums := p.x[vector*p.xStride+row], p.sums[vector*p.sumsStride:]
		for j := p.columns; j < columns; j++ {
			sums[j] += factor * w.element(j)
		}
	})
}

func (p *sweep) eachRow(visit func(w Matrix, row, vector int)) {
	for turn := range p.turns {
		for i := range p.rows {
			w := Matrix{Data: p.w[turn*p.step+i*p.stride:], DType: p.dtype}
			for vector := range p.vectors {
				visit(w, turn+i*p.apart, vector)
			}
		}
	}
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
