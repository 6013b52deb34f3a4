package micro

import (
	"slices"
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Matrix is a view of rows of float32, float16 or bfloat16.
type Matrix struct {
	Data   []byte
	DType  tensor.DType
	Stride int
}

// Floats views data as a matrix.
func Floats(data []float32, stride int) Matrix {
	return Matrix{unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), 4*len(data)), tensor.Float32, stride}
}

// At returns the part of m that starts at an element.
func (m Matrix) At(row, column int) Matrix {
	return Matrix{m.Data[(row*m.Stride+column)*m.DType.Size():], m.DType, m.Stride}
}

// Floats returns the elements of a float32 matrix.
func (m Matrix) Floats() []float32 { return tensor.View[float32](m.Data) }

// The kinds of move. Each reads any of the three types and writes float32, but for narrow,
// which does the reverse, and round, which only AVX has, for one row of bfloat16 in place.
const (
	widen = iota
	add
	narrow
	transpose
	round
)

// move is the argument of the kernels that copy; rows and columns are those of src.
type move struct {
	dst, src             []byte
	dstStride, srcStride int // in bytes
	rows, columns        int
	kind                 int
	dtype                tensor.DType
}

// Copy sets dst[i, j] = src[i, j], rounding to nearest even. One of the two holds float32.
func (k Kernels) Copy(dst, src Matrix, rows, columns int) {
	if dst.DType == tensor.Float32 {
		k.moveAll(widen, src.DType, &dst, &src, rows, columns)
	} else {
		k.moveAll(narrow, dst.DType, &dst, &src, rows, columns)
	}
}

// Add sets dst[i, j] += src[i, j]. dst holds float32.
func (k Kernels) Add(dst, src Matrix, rows, columns int) {
	k.moveAll(add, src.DType, &dst, &src, rows, columns)
}

// Transpose sets dst[j, i] = src[i, j] for the given size of src. dst holds float32.
func (k Kernels) Transpose(dst, src Matrix, rows, columns int) {
	k.moveAll(transpose, src.DType, &dst, &src, rows, columns)
}

// Round leaves in values what a 16-bit dtype keeps of them.
func (k Kernels) Round(values []float32, dtype tensor.DType) {
	if floats := Floats(values, 0); dtype == tensor.BFloat16 && (k.level == isa.AVX2 || k.level == isa.AVX512) && len(values) >= k.lanes {
		k.moveAll(round, dtype, &floats, &floats, 1, len(values))
	} else {
		k.narrowAndWiden(values, dtype)
	}
}

func (k Kernels) narrowAndWiden(values []float32, dtype tensor.DType) {
	var memory [512]uint16
	halves := Matrix{Data: HalfRows(memory[:], nil).Data, DType: dtype}
	for some := range slices.Chunk(values, len(memory)) {
		k.Copy(halves, Floats(some, 0), 1, len(some))
		k.Copy(Floats(some, 0), halves, 1, len(some))
	}
}

// Finish stores float32 sums in out, rounding once. It first adds bias, unless that is
// empty, to every row, and the old out if accumulate is set. It may change sums.
func (k Kernels) Finish(out, sums Matrix, rows, columns int, bias []byte, accumulate bool) {
	if len(bias) > 0 {
		k.Add(sums, Matrix{Data: bias, DType: out.DType}, rows, columns)
	}
	if accumulate && out.DType == tensor.Float32 {
		k.Add(out, sums, rows, columns)
		return
	}
	if accumulate {
		k.Add(sums, out, rows, columns)
	}
	k.Copy(out, sums, rows, columns)
}

func (k Kernels) moveAll(kind int, dtype tensor.DType, dst, src *Matrix, rows, columns int) {
	if rows <= 0 || columns <= 0 {
		return
	}
	if kind != transpose && dst.Stride == columns && src.Stride == columns {
		rows, columns = 1, rows*columns
	}
	var m move
	m.dst, m.dstStride = dst.Data, dst.Stride*dst.DType.Size()
	m.src, m.srcStride = src.Data, src.Stride*src.DType.Size()
	m.rows, m.columns, m.kind, m.dtype = rows, columns, kind, dtype
	k.move(&m)
}

func moveGo(m *move) {
	for i := range m.rows {
		src := m.src[i*m.srcStride:]
		switch m.kind {
		case narrow:
			narrowRow(tensor.View[uint16](m.dst[i*m.dstStride:]), tensor.View[float32](src)[:m.columns], m.dtype)
		case transpose:
			m.widenRow(tensor.View[float32](m.dst)[i:], m.dstStride/4, src)
		default:
			m.widenRow(tensor.View[float32](m.dst[i*m.dstStride:]), 1, src)
		}
	}
}

func (m *move) widenRow(dst []float32, step int, src []byte) {
	floats, halves := tensor.View[float32](src), tensor.View[uint16](src)
	if m.kind == widen && m.dtype == tensor.Float32 {
		copy(dst[:m.columns], floats[:m.columns])
		return
	}
	for j := range m.columns {
		var x float32
		switch m.dtype {
		case tensor.Float16:
			x = tensor.FromFloat16(halves[j])
		case tensor.BFloat16:
			x = tensor.FromBFloat16(halves[j])
		default:
			x = floats[j]
		}
		if m.kind == add {
			x += dst[j]
		}
		dst[j*step] = x
	}
}

func narrowRow(dst []uint16, src []float32, dtype tensor.DType) {
	for j, x := range src {
		if dtype == tensor.Float16 {
			dst[j] = tensor.ToFloat16(x)
		} else {
			dst[j] = tensor.ToBFloat16(x)
		}
	}
}
