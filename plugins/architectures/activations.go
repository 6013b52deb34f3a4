package architectures

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi/guest"
)

// activation is an option that names one of activations.
type activation string

// activations have the names of transformers' ACT2FN, where one formula can have several.
var activations = map[activation]func(x guest.Tensor) guest.Tensor{
	"gelu":              gelu,
	"gelu_python":       gelu,
	"gelu_new":          geluTanh,
	"gelu_fast":         geluTanh,
	"gelu_accurate":     geluTanh,
	"gelu_pytorch_tanh": geluTanh,
	"gelu_python_tanh":  geluTanh,
	"quick_gelu":        func(x guest.Tensor) guest.Tensor { return x.Mul(x.Scale(1.702).Sigmoid()) },
	"relu":              guest.Tensor.Relu,
	"relu2":             func(x guest.Tensor) guest.Tensor { return x.Relu().Square() },
	"silu":              silu,
	"swish":             silu,
	"tanh":              guest.Tensor.Tanh,
}

// apply computes in float32, since a cube soon overflows float16.
func (a activation) apply(x guest.Tensor) guest.Tensor {
	function := activations[a]
	if function == nil {
		var names []string
		for _, name := range slices.Sorted(maps.Keys(activations)) {
			names = append(names, string(name))
		}
		guest.Fail("the activation %q is not implemented; these are: %s", string(a), strings.Join(names, ", "))
	}
	return function(wide(x)).Cast(x.DType())
}

// gelu is x (1 + erf(x / sqrt(2))) / 2.
func gelu(x guest.Tensor) guest.Tensor {
	return x.Scale(0.5).Mul(x.Scale(1 / math.Sqrt2).Erf().Shift(1))
}

// geluTanh is x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.
func geluTanh(x guest.Tensor) guest.Tensor {
	inner := x.Add(x.Square().Mul(x).Scale(0.044715)).Scale(math.Sqrt(2 / math.Pi))
	return x.Scale(0.5).Mul(inner.Tanh().Shift(1))
}

// silu is x sigmoid(x).
func silu(x guest.Tensor) guest.Tensor { return x.Mul(x.Sigmoid()) }
