package micro

// AVX512-BF16 and AMX both multiply bfloat16s in pairs that are neighbours along the depth, and add the two products to a
// float32. They share one layout, which bf16_pack.go writes:
//
//	A  a row for each row of the product
//	B  panels of 32 columns, each [depth/2][column][2]
//
// In both, zeros pad the depth to a multiple of 32. A kernel sums a strip of rows times a panel in registers, and then adds,
// rounds and stores it row by row, with a mask for the last columns. Both instruction sets take denormals for zero.

import (
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// HalfLine is the number of bfloat16s in a cache line. It is the width of a panel, and the unit of a packed depth.
	HalfLine = 32
	// Band is a number of rows that is whole strips for both instruction sets, and whole panels too.
	Band = 96
)

// BF16 is the kernels that multiply bfloat16s without widening them.
type BF16 struct {
	level isa.Level // AVX512, or Go for the twins
	tiled bool      // AMX
}

// BF16For returns the fastest kernels that the features allow, if there are any.
func BF16For(level isa.Level, features isa.Features) (k BF16, found bool) {
	features &= level.Supported()
	switch {
	case features.Has(isa.AMX) && (level == isa.Go || tilesWork()):
		return BF16{level, true}, true
	case features.Has(isa.BF16) && (level == isa.Go || vectorsWork()):
		return BF16{level, false}, true
	}
	return BF16{}, false
}

// Name returns a label for profiles.
func (k BF16) Name() string {
	if k.tiled {
		return "amx"
	}
	return "bf16"
}

// Tiled reports whether the kernels are those of AMX.
func (k BF16) Tiled() bool { return k.tiled }

// Strip returns the number of rows that are computed together.
func (k BF16) Strip() int { return k.shape().strip }

// PadDepth returns the depth that a product of that depth takes the time of.
func (k BF16) PadDepth(depth int) int { return RoundUp(depth, k.shape().depth) }

// kernelShape is what a turn of a kernel's inner loop covers. It agrees with cmd/asmgen.
type kernelShape struct {
	strip, rowUnit int // a short strip is rounded up to the unit
	depth          int
	prefetches     int // for each stream
}

func (k BF16) shape() kernelShape {
	if k.tiled {
		return kernelShape{strip: 32, rowUnit: 16, depth: 32, prefetches: 2}
	}
	return kernelShape{strip: 12, rowUnit: 4, depth: 8, prefetches: 1}
}

// nextStrip returns how many of the rows that are left to take. It avoids a last strip of one unit where it can, as
// that has too few sums to hide the instructions' latency.
func (s kernelShape) nextStrip(left int) int {
	if left > s.strip && left <= s.strip+s.rowUnit && s.strip > 2*s.rowUnit {
		return s.strip - s.rowUnit
	}
	return min(left, s.strip)
}

// Begin prepares the thread for Multiply. The goroutine must stay locked to it until End, as those of a pool's tasks are.
func (k BF16) Begin() {
	if k.tiled && k.level != isa.Go {
		configureTiles()
	}
}

// End spares the system from saving the tiles with the thread.
func (k BF16) End() {
	if k.tiled && k.level != isa.Go {
		releaseTiles()
	}
}

// Halves views scratch memory as bfloat16s.
func Halves(floats []float32) []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(unsafe.SliceData(floats))), 2*len(floats))
}

// Rows is a view of rows of float32, float16 or bfloat16 that may start anywhere.
type Rows struct {
	Data   []byte
	DType  tensor.DType
	Starts []int
}

// Spaced returns the starts of so many rows that are a stride apart.
func Spaced(rows, stride int) []int {
	starts := make([]int, rows)
	for i := range starts {
		starts[i] = i * stride
	}
	return starts
}

// HalfRows views bfloat16s as rows.
func HalfRows(data []uint16, starts []int) Rows {
	return Rows{unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), 2*len(data)), tensor.BFloat16, starts}
}

// From returns r without its first columns.
func (r Rows) From(column int) Rows { return Rows{r.Data[column*r.DType.Size():], r.DType, r.Starts} }

func (r Rows) at(index int) float32 {
	switch r.DType {
	case tensor.Float32:
		return tensor.View[float32](r.Data)[index]
	case tensor.Float16:
		return tensor.FromFloat16(tensor.View[uint16](r.Data)[index])
	}
	return tensor.FromBFloat16(tensor.View[uint16](r.Data)[index])
}

// BF16Product describes, for every row i of Out and column j,
//
//	Out[i, j] = Σ d < Depth:  A[i, d] * B[d, j]  +  Partial[i, j]  +  Bias[j]
type BF16Product struct {
	// A has room for whole strips, and B for whole panels. The extra rows and columns may hold garbage.
	A, B           []uint16
	AStride        int
	Depth, Columns int

	Out           Rows // of float32 or bfloat16
	Accumulate    bool // add what Out holds too
	Partial       []float32
	PartialStride int
	Bias          []byte // of bfloat16; it and Partial may be empty

	// Ahead is fetched into the cache meanwhile.
	Ahead [2]Trickle

	// The strip at hand, for the kernels.
	a                []uint16
	starts           []int
	partial          []float32
	turns, panelSize int
}

// Multiply computes the product.
func (k BF16) Multiply(p *BF16Product) {
	if p.Columns == 0 {
		return
	}
	shape, rows := k.shape(), len(p.Out.Starts)
	p.turns, p.panelSize, p.partial = CeilDiv(p.Depth, shape.depth), PanelSize(p.Depth), nil
	for i := 0; i < rows; i += len(p.starts) {
		p.starts = p.Out.Starts[i:][:shape.nextStrip(rows-i)]
		p.a = p.A[i*p.AStride:][:RoundUp(len(p.starts), shape.rowUnit)*p.AStride]
		if len(p.Partial) > 0 {
			p.partial = p.Partial[i*p.PartialStride:]
		}
		switch {
		case k.level == isa.Go:
			multiplyBF16Go(p, p.turns*shape.depth)
		case k.tiled:
			multiplyTilesAVX512(p)
		default:
			multiplyBF16AVX512(p)
		}
	}
}

func multiplyBF16Go(p *BF16Product, depth int) {
	for i, start := range p.starts {
		a := p.a[i*p.AStride:][:depth]
		for j := range p.Columns {
			b := p.B[j/HalfLine*p.panelSize+j%HalfLine*2:]
			var sum float32
			for d := 0; d < depth; d += 2 {
				sum += tensor.FromBFloat16(a[d+1]) * tensor.FromBFloat16(b[d*HalfLine+1])
				sum += tensor.FromBFloat16(a[d]) * tensor.FromBFloat16(b[d*HalfLine])
			}
			if len(p.partial) > 0 {
				sum += p.partial[i*p.PartialStride+j]
			}
			if len(p.Bias) > 0 {
				sum += tensor.FromBFloat16(tensor.View[uint16](p.Bias)[j])
			}
			if p.Accumulate {
				sum += p.Out.at(start + j)
			}
			if p.Out.DType == tensor.Float32 {
				tensor.View[float32](p.Out.Data)[start+j] = sum
			} else {
				tensor.View[uint16](p.Out.Data)[start+j] = tensor.ToBFloat16(sum)
			}
		}
	}
}

// A Trickle is rows of memory that a kernel prefetches from its inner loop. A burst of prefetches would stall it.
type Trickle struct {
	next, end        uintptr // within the row at hand
	step             int     // in bytes; 0 once there is nothing left
	rows             int     // that are left, with that one
	rowBytes, stride int
}

// Prefetches returns how many steps each Trickle takes in a product of that size.
func (k BF16) Prefetches(rows, columns, depth int) int {
	shape := k.shape()
	return CeilDiv(rows, shape.strip) * CeilDiv(columns, HalfLine) * CeilDiv(depth, shape.depth) * shape.prefetches
}

// NewTrickle spreads a part of a matrix over so many steps, or else fetches as much of it as they can.
func NewTrickle(m Matrix, rows, columns, steps int) Trickle {
	if rows == 0 || columns == 0 {
		return Trickle{}
	}
	size := m.DType.Size()
	if columns == m.Stride {
		rows, columns = 1, rows*columns
	}
	first := address(m.Data)
	rowBytes := columns * size
	if first%lineBytes != 0 || m.Stride*size%lineBytes != 0 {
		rowBytes += lineBytes - 1 // a row may start anywhere in a line
	}
	return Trickle{
		next: first, end: first + uintptr(rowBytes), rows: rows, rowBytes: rowBytes, stride: m.Stride * size,
		step: min(CeilDiv(rowBytes, max(steps/rows, 1)), lineBytes),
	}
}

// TrickleOf is NewTrickle for a stretch of memory.
func TrickleOf(data []byte, steps int) Trickle {
	return NewTrickle(Matrix{Data: data, DType: tensor.BFloat16}, 1, len(data)/2, steps)
}
