package loop

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

func bestLevel() isa.Level { return slices.Max(isa.Available()) }

func mustRun(t testing.TB, k *Kernel, inputs, outputs [][]byte) {
	t.Helper()
	if err := k.Run(nil, inputs, outputs, make([]byte, k.ScratchBytes())); err != nil {
		t.Error(err)
	}
}

func TestInPlaceMatchesSeparateOutputs(t *testing.T) {
	swap := over(77)
	x, y := swap.whole(), swap.whole()
	swap.output(Store, y)
	swap.output(Store, x)
	eachPath(t, func(t *testing.T, level isa.Level) {
		for _, spec := range []Spec{adam(1), adam(70_003), swap.Spec} {
			k := compile(t, spec, level, 2)
			inputs, want := buffersFor(spec, 0)
			mustRun(t, k, inputs, want)
			inputs, got := buffersFor(spec, len(spec.Outputs))
			mustRun(t, k, inputs, got)
			if !slices.EqualFunc(got, want, bytes.Equal) {
				t.Errorf("the results over %v differ", spec.Shape)
			}
		}
	})
}

func TestLongSumsStayAccurate(t *testing.T) {
	const count = 10_000_000
	tenths := slices.Repeat(float32s(0.1).Data, count)
	eachPath(t, func(t *testing.T, level isa.Level) {
		for _, shapes := range [][2]tensor.Shape{{{count}, {1}}, {{count / 10, 10}, {10}}, {{2, count / 2}, {2, 1}}} {
			f, sums := over(shapes[0]...), tensor.New(tensor.Float32, shapes[1])
			mustRun(t, compile(t, f.output(Sum, f.whole(), shapes[1]...), level, 2), [][]byte{tenths}, [][]byte{sums.Data})
			for _, got := range sums.Float64s() {
				if want := 0.1 * count / float64(sums.Shape.Size()); math.Abs(got/want-1) > 5e-6 {
					t.Errorf("%v to %v: got %v, want %v", shapes[0], shapes[1], got, want)
				}
			}
		}
	})
}

func TestReductionsKeepNaNWhereItBelongs(t *testing.T) {
	eachPath(t, func(t *testing.T, level isa.Level) {
		for _, shape := range []tensor.Shape{{3, 5}, {700, 19}} {
			for _, reduced := range []tensor.Shape{nil, {shape[1]}, {shape[0], 1}} {
				f := over(shape...)
				x := f.whole()
				f.output(Sum, x, reduced...)
				f.output(Max, x, reduced...)
				k := compile(t, f.output(Min, x, reduced...), level, 1)
				for _, position := range []int{0, 7, shape.Size() - 1} {
					in := tensor.New(tensor.Float32, shape)
					in.Set(position, math.NaN())
					for n, out := range run(t, k, f.Spec, nil, 0, in) {
						for i, got := range out.Float64s() {
							if math.IsNaN(got) != (i == elementAt(position, shape, reduced)) {
								t.Fatalf("%v to %v with NaN at %d: output %d[%d] = %v", shape, reduced, position, n, i, got)
							}
						}
					}
				}
			}
		}
	})
}

func TestEmptySpaceGivesIdentities(t *testing.T) {
	f := over(0, 2)
	x := f.whole()
	f.output(Store, x)
	for _, reduction := range []Reduction{Sum, Max, Min} {
		f.output(reduction, x, 2)
		f.Outputs = append(f.Outputs, Output{Value: x, DType: tensor.Bool, Reduction: reduction})
	}
	var got []float64
	for _, out := range run(t, compile(t, f.Spec, bestLevel(), 2), f.Spec, nil, 0, float32s()) {
		got = append(got, out.Float64s()...)
	}
	if want := []float64{0, 0, 0, math.Inf(-1), math.Inf(-1), 0, math.Inf(1), math.Inf(1), 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRunAllocatesNothing(t *testing.T) {
	pool := newPool(t, 2)
	eachPath(t, func(t *testing.T, level isa.Level) {
		half := total(100)
		half.Outputs[0].DType = tensor.BFloat16
		for _, spec := range []Spec{adam(20_000), moments(5000, 10), exponentsAndSums(7, 10), total(0), half} {
			k := compile(t, spec, level, 2)
			inputs, outputs := buffersFor(spec, 0)
			scratch := make([]byte, k.ScratchBytes())
			// Enough runs to average away what the runtime allocates when it starts a thread.
			if n := testing.AllocsPerRun(25, func() {
				if err := k.Run(pool, inputs, outputs, scratch); err != nil {
					t.Fatal(err)
				}
			}); n != 0 {
				t.Errorf("a loop over %v allocates %v times", spec.Shape, n)
			}
		}
	})
}

func TestLoopsRunAmidSignalsCollectionsAndCompiles(t *testing.T) {
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			x, y := float32s(slices.Repeat([]float32{1}, 50_000)...), tensor.New(tensor.Float32, tensor.Shape{50_000})
			for round := range 40 {
				f, factor := over(x.Shape...), float32(round+worker%2)
				k, err := Compile(f.output(Store, f.scale(f.whole(), factor)), bestLevel(), 1)
				if err != nil {
					t.Error(err)
					return
				}
				for range 30 {
					mustRun(t, k, [][]byte{x.Data}, [][]byte{y.Data})
				}
				k.Close()
				if !slices.Equal(tensor.View[float32](y.Data), slices.Repeat([]float32{factor}, y.Shape[0])) {
					t.Errorf("scaling by %v went wrong", factor)
				}
				if worker == 0 {
					runtime.GC()
				}
			}
		})
	}
	group.Wait()
}

func TestEngineChoice(t *testing.T) {
	generated := func(spec Spec) bool {
		return fmt.Sprintf("%T", compile(t, spec, bestLevel(), 1).mainStage) == "*jit.function"
	}
	f := over(100)
	sine := f.output(Store, f.op(expr.Sin, f.whole()))
	t.Setenv(jitVariable, "")
	if generated(adam(100)) != hasGenerator(bestLevel()) {
		t.Error("the powers of scalars in Adam must not keep it from generated code")
	}
	if generated(sine) {
		t.Error("a slow op has generated code")
	}
	t.Setenv(jitVariable, "off")
	if generated(adam(100)) {
		t.Errorf("%s=off has no effect", jitVariable)
	}
	t.Setenv(jitVariable, "no")
	_, err := Compile(sine, bestLevel(), 1)
	wantError(t, err, `TRAINHOST_CPU_JIT is "no"; set it to on or off`)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestCompileRefusesBadSpecs(t *testing.T) {
	for want, spoil := range map[string]func(*Spec){
		"input 1 is int32":                     func(s *Spec) { s.Inputs[1].DType = tensor.Int32 },
		"input 0 has shape [3]":                func(s *Spec) { s.Inputs[0].Shape = tensor.Shape{3} },
		"output 0 has shape [2, 4]":            func(s *Spec) { s.Outputs[0].Reduction, s.Outputs[0].Shape = Sum, tensor.Shape{2, 4} },
		"output 0 is value 3":                  func(s *Spec) { s.Outputs[0].Value = 3 },
		"output 0 has the unknown reduction 9": func(s *Spec) { s.Outputs[0].Reduction = 9 },
		"instruction 1 reads input 2 of 2":     func(s *Spec) { s.Program[1].Input = 2 },
		"instruction 2 has the unknown op":     func(s *Spec) { s.Program[2].Op = expr.OpCount },
		"argument 1 of instruction 3":          func(s *Spec) { s.Program.Apply(expr.Add, 0) },
	} {
		spec := addition(4)
		spoil(&spec)
		_, err := Compile(spec, bestLevel(), 1)
		wantError(t, err, want)
	}
}

func TestRunRefusesBadBuffers(t *testing.T) {
	k := compile(t, addition(4), bestLevel(), 1)
	whole, scratch := make([]byte, 16), make([]byte, k.ScratchBytes())
	wantError(t, k.Run(nil, [][]byte{whole}, [][]byte{whole}, scratch), "got 1 inputs and 1 outputs, want 2 and 1")
	wantError(t, k.Run(nil, [][]byte{whole, whole[1:]}, [][]byte{whole}, scratch), "input 1 has 15 bytes, want 16")
	wantError(t, k.Run(nil, [][]byte{whole, whole}, [][]byte{nil}, scratch), "output 0 has 0 bytes, want 16")
	wantError(t, k.Run(nil, [][]byte{whole, whole}, [][]byte{whole}, scratch[1:]), "the scratch has")
	k.Close()
	wantError(t, k.Run(nil, [][]byte{whole, whole}, [][]byte{whole}, scratch), "closed")
}
