package loop

import (
	"bytes"
	"math"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

func hasGenerator(level isa.Level) bool { return level == isa.AVX2 || level == isa.AVX512 }

// eachPath runs test on every level, with and without generated code.
func eachPath[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(T, isa.Level)) {
	for _, level := range isa.Available() {
		for _, setting := range []string{"off", "on"} {
			if !hasGenerator(level) && setting == "on" {
				continue
			}
			t.Run(level.String()+"-jit-"+setting, func(t T) {
				t.Setenv(jitVariable, setting)
				test(t, level)
			})
		}
	}
}

func newPool(t testing.TB, threads int) *parallel.Pool {
	pool := parallel.NewPool(threads)
	t.Cleanup(pool.Close)
	return pool
}

func compile(t testing.TB, spec Spec, level isa.Level, threads int) *Kernel {
	t.Helper()
	k, err := Compile(spec, level, threads)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(k.Close)
	return k
}

const guardBytes = 128

// guarded is a buffer amid bytes that are NaN in every float type, and must stay as they are.
type guarded struct {
	all        []byte
	begin, end int
}

func newGuarded(size, misalignment int) guarded {
	g := guarded{tensor.AlignedBytes(size + misalignment + 2*guardBytes), guardBytes + misalignment, guardBytes + misalignment + size}
	for i := range g.all {
		g.all[i] = 0xff
	}
	return g
}

func (g guarded) data() []byte { return g.all[g.begin:g.end:g.end] }

func (g guarded) intact() bool {
	return bytes.Count(g.all[:g.begin], []byte{0xff})+bytes.Count(g.all[g.end:], []byte{0xff}) == len(g.all)-len(g.data())
}

// run runs k in guarded buffers that start misalignment elements into a cache line.
func run(t testing.TB, k *Kernel, spec Spec, pool *parallel.Pool, misalignment int, inputs ...*tensor.Tensor) []*tensor.Tensor {
	t.Helper()
	var guards []guarded
	var buffers [][]byte
	var outputs []*tensor.Tensor
	for i, operand := range spec.operandTypes() {
		g := newGuarded(operand.Bytes(), misalignment*(i+1)%16*operand.DType.Size())
		guards, buffers = append(guards, g), append(buffers, g.data())
		if i < len(inputs) {
			copy(g.data(), inputs[i].Data)
		} else {
			outputs = append(outputs, &tensor.Tensor{DType: operand.DType, Shape: operand.Shape, Data: g.data()})
		}
	}
	scratch := newGuarded(k.ScratchBytes(), misalignment)
	if err := k.Run(pool, buffers[:len(inputs)], buffers[len(inputs):], scratch.data()); err != nil {
		t.Fatal(err)
	}
	for i, g := range append(guards, scratch) {
		if !g.intact() || i < len(inputs) && !bytes.Equal(g.data(), inputs[i].Data) {
			t.Fatalf("a stray write hit buffer %d of %+v", i, spec)
		}
	}
	return outputs
}

func float32s(values ...float32) *tensor.Tensor {
	t := tensor.New(tensor.Float32, tensor.Shape{len(values)})
	copy(tensor.View[float32](t.Data), values)
	return t
}

// apply returns op of the inputs, which have one shape, stored as dtype.
func apply(t testing.TB, level isa.Level, op expr.Op, dtype tensor.DType, inputs ...*tensor.Tensor) *tensor.Tensor {
	t.Helper()
	spec := Spec{Shape: inputs[0].Shape}
	var args []expr.Value
	for i, in := range inputs {
		spec.Inputs, args = append(spec.Inputs, in.Type()), append(args, spec.Program.Input(i))
	}
	result := args[0]
	if op != expr.Input {
		result = spec.Program.Apply(op, args...)
	}
	spec.Outputs = []Output{{Value: result, DType: dtype}}
	return run(t, compile(t, spec, level, 1), spec, nil, 1, inputs...)[0]
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

var (
	unaryFormulas = [expr.Add]func(float64) float64{
		expr.Neg: func(x float64) float64 { return -x },
		expr.Abs: math.Abs, expr.Sqrt: math.Sqrt, expr.Exp: math.Exp, expr.Log: math.Log, expr.Log1p: math.Log1p,
		expr.Tanh: math.Tanh, expr.Erf: math.Erf, expr.Sin: math.Sin, expr.Cos: math.Cos,
		expr.Floor: math.Floor, expr.Ceil: math.Ceil, expr.Round: math.RoundToEven,
		expr.Sign:          func(x float64) float64 { return max(-1, min(1, x*1e300)) },
		expr.Rsqrt:         func(x float64) float64 { return 1 / math.Sqrt(x) },
		expr.Sigmoid:       func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		expr.Relu:          func(x float64) float64 { return max(x, 0) },
		expr.IsFinite:      func(x float64) float64 { return indicator(!math.IsNaN(x) && !math.IsInf(x, 0)) },
		expr.Not:           func(x float64) float64 { return indicator(x == 0) },
		expr.RoundFloat16:  tensor.Float16.Convert,
		expr.RoundBFloat16: tensor.BFloat16.Convert,
	}
	binaryFormulas = [expr.Select]func(x, y float64) float64{
		expr.Add:       func(x, y float64) float64 { return x + y },
		expr.Sub:       func(x, y float64) float64 { return x - y },
		expr.Mul:       func(x, y float64) float64 { return x * y },
		expr.Div:       func(x, y float64) float64 { return x / y },
		expr.Pow:       math.Pow,
		expr.Maximum:   func(x, y float64) float64 { return max(x, y) },
		expr.Minimum:   func(x, y float64) float64 { return min(x, y) },
		expr.Equal:     func(x, y float64) float64 { return indicator(x == y) },
		expr.NotEqual:  func(x, y float64) float64 { return indicator(x != y) },
		expr.Less:      func(x, y float64) float64 { return indicator(x < y) },
		expr.LessEqual: func(x, y float64) float64 { return indicator(x <= y) },
		expr.And:       func(x, y float64) float64 { return indicator(x != 0 && y != 0) },
		expr.Or:        func(x, y float64) float64 { return indicator(x != 0 || y != 0) },
	}
)

// elementAt returns the index, in an array of shape, of a position in space.
func elementAt(position int, space, shape tensor.Shape) int {
	index, stride := 0, 1
	for back := 1; back <= len(shape); back++ {
		length, own := space[len(space)-back], shape[len(shape)-back]
		index += position % length % own * stride
		position, stride = position/length, stride*own
	}
	return index
}

// evaluate returns the outputs in float64, and for each element the size of what went into it.
func evaluate(spec Spec, inputs []*tensor.Tensor) (results, sizes [][]float64) {
	types := spec.operandTypes()[len(inputs):]
	for i, out := range spec.Outputs {
		results, sizes = append(results, make([]float64, types[i].Shape.Size())), append(sizes, make([]float64, types[i].Shape.Size()))
		fill(results[i], float64(out.Reduction.Identity()))
	}
	values := make([]float64, len(spec.Program))
	for position := range spec.Shape.Size() {
		size := 0.0
		for i, in := range spec.Program {
			switch args := in.Args; {
			case in.Op == expr.Input:
				values[i] = inputs[in.Input].At(elementAt(position, spec.Shape, inputs[in.Input].Shape))
			case in.Op == expr.Const:
				values[i] = float64(in.Const)
			case in.Op.Arity() == 1:
				values[i] = unaryFormulas[in.Op](values[args[0]])
			case in.Op.Arity() == 2:
				values[i] = binaryFormulas[in.Op](values[args[0]], values[args[1]])
			default:
				values[i] = values[args[2-int(values[args[0]])]]
			}
			size = max(size, math.Abs(values[i]))
		}
		for i, out := range spec.Outputs {
			at, x := elementAt(position, spec.Shape, types[i].Shape), values[out.Value]
			switch out.Reduction {
			case Max:
				results[i][at], sizes[i][at] = max(results[i][at], x), max(sizes[i][at], size)
			case Min:
				results[i][at], sizes[i][at] = min(results[i][at], x), max(sizes[i][at], size)
			default:
				results[i][at], sizes[i][at] = results[i][at]+x, sizes[i][at]+size
			}
		}
	}
	return results, sizes
}
