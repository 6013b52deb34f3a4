package loop

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// randomLoop builds a loop whose result is well conditioned. Steps, such as comparisons and
// rounding, see only values that float32 and float64 agree on.
type randomLoop struct {
	*rand.Rand
	Spec
	inputs              []*tensor.Tensor
	any, exact, logical []expr.Value
}

func pick[T any](r *randomLoop, options ...T) T { return options[r.IntN(len(options))] }

func newRandomLoop(seed uint64, shape tensor.Shape) *randomLoop {
	r := &randomLoop{Rand: rand.New(rand.NewPCG(seed, 1)), Spec: Spec{Shape: shape}}
	for shape == nil {
		r.Shape = nil
		for range r.IntN(5) {
			r.Shape = append(r.Shape, pick(r, 1, 2, 3, 5, 7, 8, 10, 16, 17, 24, 40, 100, 300))
		}
		if r.Shape.Size() <= 6000 {
			break
		}
	}
	crowded := shape == nil && r.IntN(4) == 0 // more operands and live values than there are registers
	inputs, instructions, outputs := 1+r.IntN(4), r.IntN(8), 1+r.IntN(3)
	if crowded {
		inputs, instructions, outputs = 12, 60, 1+r.IntN(40)
	}
	// Loops with few patterns of broadcasting collapse and fold; those with many do not.
	shapes := []tensor.Shape{r.Shape, nil, r.part()}
	for range pick(r, 0, 0, 1, 3) {
		shapes = append(shapes, r.part())
	}
	for range inputs {
		r.addInput(pick(r, shapes...))
	}
	for range instructions {
		r.addInstruction()
	}
	for range outputs {
		out := Output{Value: pick(r, r.any[len(r.any)/2:]...), DType: r.dtype(), Reduction: pick(r, Store, Store, Sum, Sum, Max, Min), Shape: pick(r, shapes...)}
		if out.DType == tensor.Bool {
			out.Value = pick(r, r.exact...)
		}
		if out.Reduction == Sum && out.DType != tensor.BFloat16 {
			out.DType = tensor.Float32
		}
		r.Outputs = append(r.Outputs, out)
	}
	return r
}

func (r *randomLoop) dtype() tensor.DType {
	return pick(r, tensor.Float32, tensor.Float32, tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Bool)
}

func (r *randomLoop) part() tensor.Shape {
	shape := slices.Clone(r.Shape)
	for i := range shape {
		shape[i] = pick(r, 1, shape[i])
	}
	return shape
}

func (r *randomLoop) addInput(shape tensor.Shape) {
	in := tensor.New(r.dtype(), shape)
	for i := range shape.Size() {
		in.Set(i, pick(r, 0, 1, 4*r.Float64()-2, 4*r.Float64()-2))
	}
	v := r.Program.Input(len(r.inputs))
	r.inputs, r.Inputs = append(r.inputs, in), append(r.Inputs, in.Type())
	r.any, r.exact = append(r.any, v), append(r.exact, v)
	if in.DType != tensor.Bool {
		v = r.Program.Apply(expr.Less, v, r.Program.Const(0.5))
	}
	r.logical = append(r.logical, v)
}

func (r *randomLoop) addInstruction() {
	p, x, y := &r.Program, pick(r, r.any...), pick(r, r.any...)
	positive := func() expr.Value { return p.Apply(expr.Add, p.Apply(expr.Abs, y), p.Const(1)) }
	bounded := func() expr.Value { return p.Apply(expr.Minimum, p.Const(1), p.Apply(expr.Maximum, y, p.Const(-1))) }
	var v expr.Value
	switch r.IntN(12) {
	case 0:
		v = p.Apply(pick(r, expr.Neg, expr.Abs, expr.Relu, expr.Tanh, expr.Sigmoid, expr.Erf), x)
	case 1:
		v = p.Apply(pick(r, expr.Sqrt, expr.Rsqrt, expr.Log, expr.Log1p), positive())
	case 2:
		v = p.Apply(pick(r, expr.Sign, expr.Floor, expr.Ceil, expr.Round, expr.RoundFloat16, expr.RoundBFloat16, expr.IsFinite), pick(r, r.exact...))
		r.exact = append(r.exact, v)
	case 3:
		v = p.Apply(pick(r, expr.Equal, expr.NotEqual, expr.Less, expr.LessEqual), pick(r, r.exact...), pick(r, r.exact...))
		r.logical = append(r.logical, v)
	case 4:
		v = p.Apply(pick(r, expr.And, expr.Or), pick(r, r.logical...), p.Apply(expr.Not, pick(r, r.logical...)))
		r.logical = append(r.logical, v)
	case 5:
		v = p.Apply(expr.Select, pick(r, r.logical...), pick(r, x, x, p.Const(0)), pick(r, y, y, p.Const(0)))
	case 6:
		v = p.Apply(expr.Div, x, positive())
	case 7, 8:
		args := []expr.Value{p.Apply(expr.Mul, pick(r, bounded(), pick(r, r.exact...)), pick(r, r.exact...)), x}
		side := r.IntN(2)
		v = p.Apply(pick(r, expr.Add, expr.Sub), args[side], args[1-side])
	case 9:
		if v = p.Apply(expr.Exp, bounded()); len(*p) < 20 {
			v = pick(r, v, p.Apply(pick(r, expr.Sin, expr.Cos), x), p.Apply(expr.Pow, v, p.Const(pick[float32](r, -1, 0.3, 1, 2, 3))))
		}
	default:
		v = p.Apply(pick(r, expr.Add, expr.Sub, expr.Mul, expr.Maximum, expr.Minimum), x, pick(r, r.exact...))
	}
	r.any = append(r.any, v)
}

// precision is the relative error of storing a value.
var precision = map[tensor.DType]float64{tensor.Float16: 0x1p-11, tensor.BFloat16: 0x1p-8}

// checkLoops compares every path with float64, and with a second run at another alignment.
func checkLoops(t *testing.T, loops []*randomLoop) {
	results, sizes := make([][][]float64, len(loops)), make([][][]float64, len(loops))
	for i, r := range loops {
		results[i], sizes[i] = evaluate(r.Spec, r.inputs)
	}
	pool := newPool(t, 3)
	eachPath(t, func(t *testing.T, level isa.Level) {
		for i, r := range loops {
			k := compile(t, r.Spec, level, 1+i%3)
			again := run(t, k, r.Spec, nil, 0, r.inputs...)
			for n, out := range run(t, k, r.Spec, pool, i, r.inputs...) {
				if !bytes.Equal(out.Data, again[n].Data) {
					t.Fatalf("loop %d: output %d differs between two runs", i, n)
				}
				stored := precision[out.DType]
				for at, want := range results[i][n] {
					if out.DType == tensor.Bool {
						want = indicator(want != 0)
					}
					if got := out.At(at); !(math.Abs(got-want) <= 4e-6*sizes[i][n][at]+stored*math.Abs(want)) {
						t.Fatalf("loop %d: output %d[%d] = %v, want %v\n%+v", i, n, at, got, want, r.Spec)
					}
				}
			}
		}
	})
}

func TestRandomPrograms(t *testing.T) {
	var loops []*randomLoop
	for seed := range uint64(600) {
		loops = append(loops, newRandomLoop(seed, nil))
	}
	checkLoops(t, loops)
}

func TestRandomProgramsOverManyBlocks(t *testing.T) {
	var loops []*randomLoop
	for _, shape := range []tensor.Shape{{70001}, {23001, 3}, {701, 100}, {3, 20011}, {17, 4111}, {5, 601, 24}, {3, 5, 4500}, {9, 11, 13, 49}} {
		for range 8 {
			loops = append(loops, newRandomLoop(uint64(len(loops)), shape))
		}
	}
	checkLoops(t, loops)
}

// Rows are left over both from the stacks and from folding, and columns from the vectors.
func TestRandomProgramsOverStackedRows(t *testing.T) {
	var loops []*randomLoop
	for seed := range uint64(200) {
		shape := []tensor.Shape{{343, 16}, {43, 131}, {259, 24}, {2, 35, 144}}[seed%4]
		r := newRandomLoop(seed, shape)
		if compile(t, r.Spec, bestLevel(), 1).stackStage != nil {
			loops = append(loops, r)
		}
	}
	if _, isInterpreted := compile(t, adam(64), bestLevel(), 1).mainStage.(*interpreter); isInterpreted {
		t.Skip("only generated code stacks rows")
	}
	if len(loops) < 20 {
		t.Fatalf("only %d loops stack their rows", len(loops))
	}
	checkLoops(t, loops)
}
