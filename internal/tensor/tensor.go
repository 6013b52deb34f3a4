package tensor

import (
	"unsafe"

	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// Tensor is a dense row-major array. Data is little-endian and aligned for its dtype.
type Tensor struct {
	DType DType
	Shape Shape
	Data  []byte
}

// Element is a Go type that a tensor's bytes can be viewed as.
type Element interface {
	~float32 | ~float64 | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// New returns a tensor of zeros. The shape must have passed Check.
func New(dtype DType, shape Shape) *Tensor {
	return &Tensor{DType: dtype, Shape: shape, Data: AlignedBytes(shape.Size() * dtype.Size())}
}

// FromFloat64s returns a tensor that holds values, converted to dtype.
func FromFloat64s(dtype DType, shape Shape, values []float64) *Tensor {
	t := New(dtype, shape)
	for i, value := range values {
		t.Set(i, value)
	}
	return t
}

// Scalar returns a tensor of rank 0.
func Scalar(dtype DType, value float64) *Tensor { return FromFloat64s(dtype, nil, []float64{value}) }

// AlignedBytes returns size zero bytes that start on a cache line.
func AlignedBytes(size int) []byte {
	const line = 64
	heap.MakeRoom(size)
	buffer := make([]byte, size+line)
	skip := int(-uintptr(unsafe.Pointer(&buffer[0])) % line)
	return buffer[skip : skip+size : skip+size]
}

// View returns data as elements of type T, sharing its memory.
func View[T Element](data []byte) []T {
	var element T
	count := len(data) / int(unsafe.Sizeof(element))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), count)
}

// Type returns the tensor's dtype and shape.
func (t *Tensor) Type() Type { return Type{DType: t.DType, Shape: t.Shape} }

// Clone returns a copy with its own memory.
func (t *Tensor) Clone() *Tensor {
	clone := New(t.DType, t.Shape)
	copy(clone.Data, t.Data)
	return clone
}

// Rows returns rows [begin, end) of the first axis, sharing t's memory.
func (t *Tensor) Rows(begin, end int) *Tensor {
	rowBytes := t.Shape[1:].Size() * t.DType.Size()
	return &Tensor{DType: t.DType, Shape: t.Shape.With(0, end-begin), Data: t.Data[begin*rowBytes : end*rowBytes]}
}

// Cast returns a copy of t converted to dtype.
func (t *Tensor) Cast(dtype DType) *Tensor {
	if dtype == t.DType {
		return t.Clone()
	}
	cast := New(dtype, t.Shape)
	for i := range t.Shape.Size() {
		cast.Set(i, t.At(i))
	}
	return cast
}

// Float64s returns a copy of the elements.
func (t *Tensor) Float64s() []float64 {
	values := make([]float64, t.Shape.Size())
	for i := range values {
		values[i] = t.At(i)
	}
	return values
}

// At returns element i in row-major order. Integers are exact up to 2^53.
func (t *Tensor) At(i int) float64 {
	switch t.DType {
	case Float32:
		return float64(View[float32](t.Data)[i])
	case Float64:
		return View[float64](t.Data)[i]
	case Float16:
		return float64(FromFloat16(View[uint16](t.Data)[i]))
	case BFloat16:
		return float64(FromBFloat16(View[uint16](t.Data)[i]))
	case Int8:
		return float64(int8(t.Data[i]))
	case Int16:
		return float64(View[int16](t.Data)[i])
	case Int32:
		return float64(View[int32](t.Data)[i])
	case Int64:
		return float64(View[int64](t.Data)[i])
	case Uint16:
		return float64(View[uint16](t.Data)[i])
	case Uint32:
		return float64(View[uint32](t.Data)[i])
	case Uint64:
		return float64(View[uint64](t.Data)[i])
	default:
		return float64(t.Data[i])
	}
}

// Set stores x as element i, converted as DType.Convert describes.
func (t *Tensor) Set(i int, x float64) {
	switch t.DType {
	case Float32:
		View[float32](t.Data)[i] = float32(x)
	case Float64:
		View[float64](t.Data)[i] = x
	case Float16:
		View[uint16](t.Data)[i] = ToFloat16(float32(x))
	case BFloat16:
		View[uint16](t.Data)[i] = ToBFloat16(float32(x))
	case Int8, Uint8, Bool:
		t.Data[i] = byte(int64(t.DType.Convert(x)))
	case Int16, Uint16:
		View[uint16](t.Data)[i] = uint16(int64(t.DType.Convert(x)))
	case Int32, Uint32:
		View[uint32](t.Data)[i] = uint32(int64(t.DType.Convert(x)))
	case Int64:
		View[int64](t.Data)[i] = int64(Int64.Convert(x))
	case Uint64:
		View[uint64](t.Data)[i] = uint64(Uint64.Convert(x))
	}
}
