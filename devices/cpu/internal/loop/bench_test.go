package loop

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// formula builds a Spec of float32 operands.
type formula struct{ Spec }

func over(shape ...int) *formula { return &formula{Spec{Shape: shape}} }

func (f *formula) input(shape ...int) expr.Value {
	f.Inputs = append(f.Inputs, tensor.Type{DType: tensor.Float32, Shape: shape})
	return f.Program.Input(len(f.Inputs) - 1)
}

func (f *formula) whole() expr.Value { return f.input(f.Shape...) }

func (f *formula) op(op expr.Op, args ...expr.Value) expr.Value { return f.Program.Apply(op, args...) }

func (f *formula) scale(x expr.Value, by float32) expr.Value {
	return f.op(expr.Mul, x, f.Program.Const(by))
}

func (f *formula) output(reduction Reduction, x expr.Value, shape ...int) Spec {
	f.Outputs = append(f.Outputs, Output{Value: x, DType: tensor.Float32, Reduction: reduction, Shape: shape})
	return f.Spec
}

// adam's three outputs are the new values of its first three inputs.
func adam(parameters int) Spec {
	f := over(parameters)
	w, m, v, g, rate, step := f.whole(), f.whole(), f.whole(), f.whole(), f.input(), f.input()
	unbias := func(x expr.Value, beta float32) expr.Value {
		return f.op(expr.Div, x, f.op(expr.Sub, f.Program.Const(1), f.op(expr.Pow, f.Program.Const(beta), step)))
	}
	m = f.op(expr.Add, f.scale(m, 0.9), f.scale(g, 0.1))
	v = f.op(expr.Add, f.scale(v, 0.999), f.scale(f.op(expr.Mul, g, g), 0.001))
	root := f.op(expr.Add, f.op(expr.Sqrt, unbias(v, 0.999)), f.Program.Const(1e-7))
	f.output(Store, f.op(expr.Sub, w, f.op(expr.Div, f.op(expr.Mul, rate, unbias(m, 0.9)), root)))
	f.output(Store, m)
	return f.output(Store, v)
}

func moments(rows, channels int) Spec {
	f := over(rows, channels)
	x := f.op(expr.Sub, f.whole(), f.input(channels))
	f.output(Sum, x, channels)
	return f.output(Sum, f.op(expr.Mul, x, x), channels)
}

func normalizeAddRelu(rows, channels int) Spec {
	f := over(rows, channels)
	scale := f.op(expr.Mul, f.input(channels), f.op(expr.Rsqrt, f.input(channels)))
	y := f.op(expr.Add, f.op(expr.Mul, f.op(expr.Sub, f.whole(), f.input(channels)), scale), f.input(channels))
	return f.output(Store, f.op(expr.Relu, f.op(expr.Add, y, f.whole())))
}

func (f *formula) reluGradient() expr.Value {
	zero := f.Program.Const(0)
	return f.op(expr.Select, f.op(expr.Less, zero, f.whole()), f.whole(), zero)
}

func normGradientSums(rows, channels int) Spec {
	f := over(rows, channels)
	dy := f.reluGradient()
	f.output(Sum, dy, channels)
	return f.output(Sum, f.op(expr.Mul, dy, f.op(expr.Sub, f.whole(), f.input(channels))), channels)
}

func normGradient(rows, channels int) Spec {
	f := over(rows, channels)
	along := f.op(expr.Mul, f.op(expr.Sub, f.whole(), f.input(channels)), f.input(channels))
	centred := f.op(expr.Sub, f.op(expr.Sub, f.reluGradient(), f.input(channels)), along)
	return f.output(Store, f.op(expr.Mul, centred, f.input(channels)))
}

func exponentsAndSums(rows, classes int) Spec {
	f := over(rows, classes)
	e := f.op(expr.Exp, f.op(expr.Sub, f.whole(), f.input(rows, 1)))
	f.output(Store, e)
	return f.output(Sum, e, rows, 1)
}

func rowMaxima(rows, classes int) Spec {
	f := over(rows, classes)
	return f.output(Max, f.whole(), rows, 1)
}

func total(elements int) Spec {
	f := over(elements)
	return f.output(Sum, f.whole())
}

func addition(elements int) Spec {
	f := over(elements)
	return f.output(Store, f.op(expr.Add, f.whole(), f.whole()))
}

// buffersFor returns inputs in [1, 2), and outputs of which the first inPlace are those inputs.
func buffersFor(spec Spec, inPlace int) (inputs, outputs [][]byte) {
	random := rand.New(rand.NewPCG(3, 4))
	var all [][]byte
	for i, operand := range spec.operandTypes() {
		if output := i - len(spec.Inputs); output >= 0 && output < inPlace {
			all = append(all, all[output])
			continue
		}
		all = append(all, tensor.AlignedBytes(operand.Bytes()))
		values := tensor.View[float32](all[i])
		for n := range values {
			values[n] = 1 + random.Float32()
		}
	}
	return all[:len(spec.Inputs)], all[len(spec.Inputs):]
}

func benchmark(b *testing.B, name string, spec Spec, inPlace, threads int) {
	b.Run(fmt.Sprintf("%s-%v-threads-%d", name, spec.Shape, threads), func(b *testing.B) {
		inputs, outputs := buffersFor(spec, inPlace)
		pool, moved := newPool(b, threads), 0
		for _, operand := range spec.operandTypes() {
			moved += operand.Bytes()
		}
		eachPath(b, func(b *testing.B, level isa.Level) {
			k := compile(b, spec, level, threads)
			scratch := make([]byte, k.ScratchBytes())
			b.SetBytes(int64(moved))
			for b.Loop() {
				if err := k.Run(pool, inputs, outputs, scratch); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*spec.Shape.Size()), "ns/element")
		})
	})
}

func BenchmarkAdam(b *testing.B) {
	benchmark(b, "adam", adam(50_000), 3, 1)
	benchmark(b, "adam", adam(10_000_000), 3, 1)
	benchmark(b, "adam", adam(10_000_000), 3, 2)
}

func BenchmarkBatchNorm(b *testing.B) {
	for _, shape := range [][2]int{{128 * 32 * 32, 16}, {128 * 28 * 28, 32}} {
		benchmark(b, "moments", moments(shape[0], shape[1]), 0, 2)
		benchmark(b, "normalize", normalizeAddRelu(shape[0], shape[1]), 0, 2)
		benchmark(b, "gradient-sums", normGradientSums(shape[0], shape[1]), 0, 2)
		benchmark(b, "gradient", normGradient(shape[0], shape[1]), 0, 2)
	}
}

func BenchmarkNarrowRows(b *testing.B) {
	for _, channels := range []int{3, 10, 16, 24, 40, 100, 1000} {
		rows := 60_000 / channels
		benchmark(b, "moments", moments(rows, channels), 0, 1)
		benchmark(b, "normalize", normalizeAddRelu(rows, channels), 0, 1)
		benchmark(b, "maxima", rowMaxima(rows, channels), 0, 1)
		benchmark(b, "exponents", exponentsAndSums(rows, channels), 0, 1)
	}
}

func BenchmarkSmall(b *testing.B) {
	benchmark(b, "add", addition(1), 0, 2)
	benchmark(b, "add", addition(64), 0, 2)
	benchmark(b, "sum", total(128), 0, 2)
	benchmark(b, "adam", adam(64), 3, 2)
	benchmark(b, "moments", moments(128, 10), 0, 2)
}

func BenchmarkCompile(b *testing.B) {
	spec := adam(1000)
	for _, cached := range []bool{false, true} {
		b.Run(fmt.Sprint("cached-", cached), func(b *testing.B) {
			eachPath(b, func(b *testing.B, level isa.Level) {
				if cached {
					compile(b, spec, level, 2)
				}
				for b.Loop() {
					k, err := Compile(spec, level, 2)
					if err != nil {
						b.Fatal(err)
					}
					k.Close()
				}
			})
		})
	}
}
