package loop

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tileKernels has a function for each op. Their slices have one length, and dst may be an argument.
type tileKernels struct {
	unary  [expr.Add]func(dst, x []float32)
	binary [expr.Select]func(dst, x, y []float32)
	choose func(dst, condition, x, y []float32)
	fill   func(dst []float32, x float32)
}

// plainKernels is the Go twin of every other way to run a body. Each cheap op calls map1 or map2
// itself, so that the compiler inlines its formula into the loop.
var plainKernels = tileKernels{
	unary: [...]func(dst, x []float32){
		expr.Neg: func(dst, x []float32) { map1(dst, x, func(x float32) float32 { return -x }) },
		expr.Abs: func(dst, x []float32) { map1(dst, x, func(x float32) float32 { return float32(math.Abs(float64(x))) }) },
		expr.Sqrt: func(dst, x []float32) {
			map1(dst, x, func(x float32) float32 { return float32(math.Sqrt(float64(x))) })
		},
		expr.Relu: func(dst, x []float32) { map1(dst, x, func(x float32) float32 { return max(x, 0) }) },
		expr.Sign: func(dst, x []float32) { map1(dst, x, func(x float32) float32 { return sign(x) }) },
		expr.IsFinite: func(dst, x []float32) {
			map1(dst, x, func(x float32) float32 { return truth(x >= -math.MaxFloat32 && x <= math.MaxFloat32) })
		},
		expr.Not:           func(dst, x []float32) { map1(dst, x, func(x float32) float32 { return truth(x == 0) }) },
		expr.Rsqrt:         inFloat64(func(x float64) float64 { return 1 / math.Sqrt(x) }),
		expr.Exp:           inFloat64(math.Exp),
		expr.Log:           inFloat64(math.Log),
		expr.Log1p:         inFloat64(math.Log1p),
		expr.Tanh:          inFloat64(math.Tanh),
		expr.Sigmoid:       inFloat64(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
		expr.Erf:           inFloat64(math.Erf),
		expr.Sin:           inFloat64(math.Sin),
		expr.Cos:           inFloat64(math.Cos),
		expr.Floor:         inFloat64(math.Floor),
		expr.Ceil:          inFloat64(math.Ceil),
		expr.Round:         inFloat64(math.RoundToEven),
		expr.RoundFloat16:  func(dst, x []float32) { map1(dst, x, roundFloat16) },
		expr.RoundBFloat16: func(dst, x []float32) { map1(dst, x, roundBFloat16) },
	},
	binary: [...]func(dst, x, y []float32){
		expr.Add: func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return x + y }) },
		expr.Sub: func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return x - y }) },
		expr.Mul: func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return x * y }) },
		expr.Div: func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return x / y }) },
		expr.Pow: func(dst, x, y []float32) {
			map2(dst, x, y, func(x, y float32) float32 { return float32(math.Pow(float64(x), float64(y))) })
		},
		expr.Maximum:   func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return max(x, y) }) },
		expr.Minimum:   func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return min(x, y) }) },
		expr.Equal:     func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return truth(x == y) }) },
		expr.NotEqual:  func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return truth(x != y) }) },
		expr.Less:      func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return truth(x < y) }) },
		expr.LessEqual: func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return truth(x <= y) }) },
		expr.And:       func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return x * y }) },
		expr.Or:        func(dst, x, y []float32) { map2(dst, x, y, func(x, y float32) float32 { return max(x, y) }) },
	},
	choose: choose,
	fill:   fill[float32],
}

func map1(dst, x []float32, f func(float32) float32) {
	for i, x := range x[:len(dst)] {
		dst[i] = f(x)
	}
}

func map2(dst, x, y []float32, f func(x, y float32) float32) {
	x, y = x[:len(dst)], y[:len(dst)]
	for i := range dst {
		dst[i] = f(x[i], y[i])
	}
}

func inFloat64(f func(float64) float64) func(dst, x []float32) {
	return func(dst, x []float32) { map1(dst, x, func(x float32) float32 { return float32(f(float64(x))) }) }
}

func choose(dst, condition, x, y []float32) {
	for i := range dst {
		if condition[i] != 0 {
			dst[i] = x[i]
		} else {
			dst[i] = y[i]
		}
	}
}

func truth(b bool) float32 {
	if b {
		return 1
	}
	return 0
}

func sign(x float32) float32 {
	switch {
	case x > 0:
		return 1
	case x < 0:
		return -1
	}
	return x
}

func roundFloat16(x float32) float32 { return tensor.FromFloat16(tensor.ToFloat16(x)) }

func roundBFloat16(x float32) float32 { return tensor.FromBFloat16(tensor.ToBFloat16(x)) }
