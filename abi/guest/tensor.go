package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// DType is the element type of a tensor.
type DType int32

// The dtypes.
const (
	Float32  DType = raw.DTypeFloat32
	Float16  DType = raw.DTypeFloat16
	BFloat16 DType = raw.DTypeBFloat16
	Int32    DType = raw.DTypeInt32
	Int64    DType = raw.DTypeInt64
	Bool     DType = raw.DTypeBool
)

// Tensor stands for an array that the host will compute. Its shape is known, its
// values are not. Operands broadcast as in NumPy and must share a dtype. The zero Tensor is none.
type Tensor struct{ handle raw.Handle }

// Scalar is a constant that takes the dtype of the operand or variable that it meets.
func Scalar(value float64) Tensor { return Tensor{raw.Scalar(value)} }

// Op applies any of the host's ops by name, and returns its first result. Each op also has a typed method or function.
func Op(name string, attrs Attrs, inputs ...Tensor) Tensor {
	var attributes record
	if len(attrs) > 0 {
		attributes = newRecord(attrs)
	}
	return Tensor{raw.Op(name, handlesOf(inputs), attributes.handle)}
}

// Result returns another result of the op or kernel whose first result is x.
func (x Tensor) Result(index int) Tensor { return Tensor{raw.OpResult(x.handle, int32(index))} }

// Exists reports whether x is a tensor, and not the zero value.
func (x Tensor) Exists() bool { return x.handle != 0 }

// DType returns the element type.
func (x Tensor) DType() DType { return DType(raw.DType(x.handle)) }

// Rank returns the number of axes.
func (x Tensor) Rank() int { return int(raw.Rank(x.handle)) }

// Dim returns the length of an axis. A negative axis counts from the end.
func (x Tensor) Dim(axis int) int { return int(raw.Dim(x.handle, int32(axis))) }

// Shape returns the length of each axis, in a new slice.
func (x Tensor) Shape() []int {
	shape := make([]int, x.Rank())
	for axis := range shape {
		shape[axis] = x.Dim(axis)
	}
	return shape
}

// Size returns the number of elements.
func (x Tensor) Size() int { return Product(x.Shape()) }

// IsMirrored reports whether x is known to be the same on all replicas.
func (x Tensor) IsMirrored() bool { return raw.IsMirrored(x.handle) != 0 }

// Product returns the number of elements in a shape.
func Product(shape []int) int {
	size := 1
	for _, dim := range shape {
		size *= dim
	}
	return size
}

func handlesOf(tensors []Tensor) []raw.Handle {
	return mapped(tensors, func(x Tensor) raw.Handle { return x.handle })
}

func tensorsOf(handles []raw.Handle) []Tensor {
	return mapped(handles, func(h raw.Handle) Tensor { return Tensor{h} })
}
