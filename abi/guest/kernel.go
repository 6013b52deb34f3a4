package guest

import (
	"unsafe"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

// Kernel is one run of a module's own numeric code. It happens at every step, in
// the sandbox, so it is the way out for what the host's ops cannot express.
type Kernel struct {
	// Outputs start as zeros. A gradient kernel has one for each of Inputs.
	Inputs, Outputs []Buffer
	// Results and ResultGradients are the forward kernel's outputs and their gradients, in a gradient kernel.
	Results, ResultGradients []Buffer
	Attributes               []byte
}

// Buffer is an array with real values, which stay on the host until they are read.
type Buffer struct{ handle raw.Handle }

// Shape returns the length of each axis.
func (b Buffer) Shape() []int { return Tensor(b).Shape() }

// DType returns the element type.
func (b Buffer) DType() DType { return Tensor(b).DType() }

// Element is a Go type for a buffer's elements: uint16 for 16-bit floats, and uint8 for bools.
type Element interface {
	float32 | int32 | int64 | uint16 | uint8
}

// ReadBuffer returns a copy of a buffer's elements, in row-major order.
func ReadBuffer[T Element](b Buffer) []T {
	values := make([]T, Tensor(b).Size())
	raw.ReadBuffer(b.handle, bytesOf(values))
	return values
}

// WriteBuffer sets all of an output's elements.
func WriteBuffer[T Element](b Buffer, values []T) { raw.WriteBuffer(b.handle, bytesOf(values)) }

func bytesOf[T Element](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}

var kernels = map[string]func(Kernel){}

// RegisterKernel adds a kernel to the module. It must work in a fresh instance, so it can rely only on its Kernel.
func RegisterKernel(name string, run func(Kernel)) { kernels[name] = run }

// Type is the dtype and shape of a kernel's output.
type Type struct {
	DType DType
	Shape []int
}

// Type returns x's dtype and shape.
func (x Tensor) Type() Type { return Type{x.DType(), x.Shape()} }

// KernelSpec says how to apply a kernel.
type KernelSpec struct {
	Outputs []Type
	// Attributes reach the kernel, and its gradient, unchanged.
	Attributes []byte
	// Gradient names the kernel that computes the inputs' gradients, if there is one.
	Gradient string
}

// ApplyKernel applies a registered kernel as an op, and returns its outputs.
func ApplyKernel(name string, spec KernelSpec, inputs ...Tensor) []Tensor {
	r := newRecord(Attrs{"attributes": string(spec.Attributes), "gradient": spec.Gradient})
	for _, output := range spec.Outputs {
		r.put("outputs", Attrs{"dtype": output.DType, "shape": output.Shape})
	}
	first := Tensor{raw.Kernel(name, handlesOf(inputs), r.handle)}
	outputs := make([]Tensor, len(spec.Outputs))
	for i := range outputs {
		outputs[i] = first.Result(i)
	}
	return outputs
}

func runKernel() {
	name := call.string("kernel")
	if kernels[name] == nil {
		Fail("the module has no kernel %q; register it in init", name)
	}
	buffers := func(key string) []Buffer {
		return mapped(all(call, key, raw.GetHandle), func(h raw.Handle) Buffer { return Buffer{h} })
	}
	kernels[name](Kernel{
		Inputs: buffers("inputs"), Outputs: buffers("outputs"), Results: buffers("results"),
		ResultGradients: buffers("result_gradients"), Attributes: []byte(call.string("attributes")),
	})
}
