package cpu_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// step returns the graph of an output and of its gradients.
func (a *attender) step(t testing.TB, output value, more ...value) *graph.Graph {
	scored := output
	if !a.linear {
		scored = a.Mul(a.floats(output), a.floats(output))
	}
	gradients, err := a.Backward([]value{scored}, a.sources)
	must(t, err)
	return a.finish(t, slices.Concat([]value{output}, gradients, more)...)
}

func (a *attender) run(t *testing.T, device devices.Device, program devices.Program) ([][]float64, devices.Plan) {
	executable, err := device.Compile(program)
	must(t, err)
	defer executable.Close()
	outputs, err := executable.Run(t.Context(), slices.Repeat([]devices.Feed{a.Feed}, len(program.Replicas)))
	must(t, err)
	var results [][]float64
	for _, output := range outputs[len(outputs)-1] {
		results = append(results, output.Float64s())
	}
	return results, executable.Plan()
}

func alone(step *graph.Graph) devices.Program { return devices.Program{Replicas: []*graph.Graph{step}} }

// compare allows an error in proportion to each result's largest finite element.
func compare(t *testing.T, got, want [][]float64, tolerance float64) {
	t.Helper()
	for result := range want {
		scale := 0.0
		for _, x := range want[result] {
			if size := math.Abs(x); size < math.Inf(1) {
				scale = max(scale, size)
			}
		}
		for i, x := range want[result] {
			y := got[result][i]
			if same := x == y || math.IsNaN(x) && math.IsNaN(y) || math.Abs(x-y) <= tolerance*scale; !same {
				t.Errorf("result %d has %v at %d, want %v", result, y, i, x)
				break
			}
		}
	}
}

func kernelsNamed(plan devices.Plan, prefix string) int {
	count := 0
	for _, k := range plan.Kernels {
		if strings.HasPrefix(k.Name, prefix) {
			count++
		}
	}
	return count
}

// pairwiseKernel returns a kernel that works on every pair of a query and a key and is not attention, or nil.
func (a *attender) pairwiseKernel(plan devices.Plan) *devices.Kernel {
	for _, k := range plan.Kernels {
		if size := k.Shape.Size(); size%(a.queries*a.keys) == 0 && size > 0 {
			return &k
		}
	}
	return nil
}

func TestAttentionIsFoundAndMatchesReference(t *testing.T) {
	// Each setting takes some of the spellings, and in thorough tests all.
	type setting struct {
		device devices.Device
		jit    string
	}
	var settings []setting
	for _, level := range isa.Available() {
		t.Setenv(isa.Variable, level.String())
		settings = append(settings, setting{open(t, cpu.Config{Threads: 1}), "on"}, setting{open(t, cpu.Config{Threads: 3}), "on"})
		if level != isa.Go {
			settings = append(settings, setting{open(t, cpu.Config{Threads: 2}), "off"})
		}
	}
	for i, s := range slices.Concat(maskSpellings, formulaSpellings, layoutSpellings) {
		t.Run(s.name, func(t *testing.T) {
			a := newAttender()
			program := alone(a.step(t, s.spell(a)))
			want, _ := a.run(t, reference.New(), program)
			for j, setting := range settings {
				if j != i%len(settings) && !tooltest.Thorough() {
					continue
				}
				t.Setenv("TRAINHOST_CPU_JIT", setting.jit)
				got, plan := a.run(t, setting.device, program)
				compare(t, got, want, 1e-5)
				if kernelsNamed(plan, "attention") == 0 {
					t.Fatal("no attention was found")
				}
				if k := a.pairwiseKernel(plan); k != nil && !s.stores {
					t.Fatalf("the kernel %s of %v works on %v", k.Name, k.Ops, k.Shape)
				}
			}
		})
	}
}

func TestAttentionInMixedPrecision(t *testing.T) {
	// Plain Go stands in for the processors that multiply bfloat16s.
	sets := []isa.Set{{Level: isa.Available()[len(isa.Available())-1]}}
	for _, level := range isa.Available() {
		for _, feature := range []isa.Features{isa.BF16, isa.AMX} {
			if level.Supported().Has(feature) {
				sets = append(sets, isa.Set{Level: level, Features: feature})
			}
		}
	}
	for dtype, tolerance := range map[tensor.DType]float64{tensor.BFloat16: 1.0 / 128, tensor.Float16: 1.0 / 1024} {
		for _, spell := range []func(a *attender) value{
			causalAttention,
			func(a *attender) value {
				a.heads, a.width = 1, 41
				return a.attend(a.hide(a.below(a.Op("abs", a.distance()), 9), a.floats(a.matmulT(a.q(), a.kv()))))
			},
			func(a *attender) value { return a.stacked(a.causal(), a.dropout) },
			func(a *attender) value {
				return a.Op("matmul", a.softmax(a.hide(a.causal(), a.scores())), a.spoil(a.kv(), math.Inf(1)))
			},
		} {
			a := newAttender()
			a.dtype = dtype
			program := alone(a.step(t, spell(a)))
			want, _ := a.run(t, reference.New(), program)
			for _, set := range sets {
				if set.Features != 0 && dtype != tensor.BFloat16 {
					continue
				}
				t.Setenv(isa.Variable, set.String())
				got, plan := a.run(t, open(t, cpu.Config{Threads: 3}), program)
				compare(t, got, want, tolerance)
				if k := a.pairwiseKernel(plan); k != nil {
					t.Errorf("in %v the kernel %s of %v works on %v", dtype, k.Name, k.Ops, k.Shape)
				}
				if widened := kernelsNamed(plan, "attention/"+set.Level.String()) > 0; widened != (set.Features == 0) {
					t.Errorf("with %v the kernels are %+v", set, plan.Kernels)
				}
			}
		}
	}
}

func causalAttention(a *attender) value { return a.attend(a.hide(a.causal(), a.scores())) }

func TestAttentionCopiesNothingAndGrowsLinearly(t *testing.T) {
	device := open(t, cpu.Config{Threads: 2})
	bytesAt := func(length int) int {
		a := newAttender()
		a.queries, a.keys = length, length
		scores := a.matmulT(a.Scale(a.q(), 0.5), a.kv())
		executable, err := device.Compile(alone(a.step(t, a.mix(a.dropout(a.softmax(a.hide(a.causal(), scores)))))))
		must(t, err)
		plan := executable.Plan()
		if kernelsNamed(plan, "attention/") != 1 || kernelsNamed(plan, "attention-grad/") != 1 || kernelsNamed(plan, "transpose") != 0 {
			t.Errorf("the kernels are %+v", plan.Kernels)
		}
		return plan.ActivationBytes + plan.ScratchBytes
	}
	if short, long := bytesAt(512), bytesAt(8192); long > 16*short {
		t.Errorf("512 tokens take %d bytes, and 8,192 take %d", short, long)
	}
}

func TestWeightsThatAreUsedElsewhereStayWhole(t *testing.T) {
	a := newAttender()
	a.queries, a.keys = 20, 20
	weights := a.softmax(a.scores())
	program := alone(a.step(t, a.mix(weights), weights))
	want, _ := a.run(t, reference.New(), program)
	got, plan := a.run(t, open(t, cpu.Config{}), program)
	compare(t, got, want, 1e-5)
	if count := kernelsNamed(plan, "attention"); count != 0 {
		t.Errorf("there are %d kernels of attention", count)
	}
}

// A head is cut into parts for three threads. Neither which thread takes a part, nor a replica beside it, nor recomputation changes a bit.
func TestAttentionRepeatsItsBits(t *testing.T) {
	a := newAttender()
	a.heads, a.queries, a.keys = 1, 200, 200
	first := a.permuted(causalAttention(a), 0, 2, 1, 3)
	step := a.step(t, a.mix(a.dropout(a.softmax(a.matmulT(a.Op("tanh", first), a.kv())))))
	device := open(t, cpu.Config{Threads: 3})
	want, _ := a.run(t, device, alone(step))
	for _, program := range []devices.Program{
		alone(step), {Replicas: []*graph.Graph{step, step}}, {Replicas: []*graph.Graph{step}, Recompute: 1},
	} {
		got, plan := a.run(t, device, program)
		compare(t, got, want, 0)
		if count := kernelsNamed(plan, "attention-grad/"); count != 2*len(program.Replicas) {
			t.Errorf("there are %d kernels of the gradient", count)
		}
	}
}

func TestAttentionAllocatesNothing(t *testing.T) {
	a := newAttender()
	executable, err := open(t, cpu.Config{Threads: 2}).Compile(alone(a.step(t, causalAttention(a))))
	must(t, err)
	ctx, feeds := t.Context(), []devices.Feed{a.Feed}
	if count := testing.AllocsPerRun(3, func() { _, err = executable.Run(ctx, feeds) }); count != 0 || err != nil {
		t.Errorf("a run allocates %v times, and gives the error %v", count, err)
	}
}

// scramble returns a new source of that shape, by way of random views.
func (a *attender) scramble(shape tensor.Shape, depth int) value {
	axis := a.Rand.IntN(len(shape))
	switch choice := a.Rand.IntN(5); {
	case depth == 0:
		return a.source(shape...)
	case choice == 0:
		order := a.Rand.Perm(len(shape))
		stored := slices.Clone(shape)
		for to, from := range order {
			stored[from] = shape[to]
		}
		return a.permuted(a.scramble(stored, depth-1), order...)
	case choice == 1:
		wider := a.scramble(shape.With(axis, shape[axis]+3), depth-1)
		return a.Call("slice", graph.Attrs{"axis": axis, "begin": 2, "end": 2 + shape[axis]}, wider)
	case choice == 2:
		return a.BroadcastTo(a.scramble(shape.With(axis, 1), depth-1), shape)
	case choice == 3:
		return a.Reshape(a.scramble(a.factorize(shape.Size()), depth-1), shape)
	}
	return a.Scale(a.scramble(shape, depth-1), 0.75)
}

// factorize returns a random shape of that size.
func (a *attender) factorize(size int) tensor.Shape {
	shape := tensor.Shape{1, 1, 1, 1}
	for prime := 2; size > 1; prime++ {
		for ; size%prime == 0; size /= prime {
			shape[a.Rand.IntN(len(shape))] *= prime
		}
	}
	return shape
}

// detour changes scores while they have another shape and order.
func (a *attender) detour(scores value) value {
	order := a.Rand.Perm(len(scores.Shape))
	if a.Rand.IntN(2) == 0 {
		other := a.Reshape(scores, slices.Concat(a.factorize(scores.Shape[:3].Size()), scores.Shape[3:]))
		return a.Reshape(a.Add(other, a.scramble(other.Shape, 2)), scores.Shape)
	}
	other, back := a.permuted(scores, order...), make([]int, len(order))
	for to, from := range order {
		back[from] = to
	}
	return a.permuted(a.Add(other, a.scramble(other.Shape, 2)), back...)
}

func TestAttentionThroughRandomViewsMatchesReference(t *testing.T) {
	device, seeds, found := open(t, cpu.Config{Threads: 3}), 40, 0
	if tooltest.Thorough() {
		seeds = 1000
	}
	for seed := range seeds {
		a := newAttender()
		a.Case, a.linear = graphtest.NewCase(uint64(seed)), seed%2 == 0
		pick := func(sizes ...int) int { return sizes[a.Rand.IntN(len(sizes))] }
		a.batch, a.heads, a.queries, a.keys, a.width = pick(1, 2), pick(1, 4), pick(1, 3, 18, 54), pick(18, 24), pick(1, 6, 18)
		operand := func(length int) value { return a.scramble(tensor.Shape{a.batch, a.heads, length, a.width}, 3) }
		scores := a.detour(a.matmulT(operand(a.queries), operand(a.keys)))
		output := a.Op("matmul", a.softmax(a.hide(a.causal(), scores)), operand(a.keys))
		output = a.Scale(a.Reshape(output, a.factorize(output.Shape.Size())), 2)
		program := alone(a.step(t, a.permuted(output, a.Rand.Perm(4)...)))
		want, _ := a.run(t, reference.New(), program)
		got, plan := a.run(t, device, program)
		// A gradient can cancel to nothing, so all results share one scale.
		compare(t, [][]float64{slices.Concat(got...)}, [][]float64{slices.Concat(want...)}, 1e-5)
		if t.Failed() {
			t.Fatalf("with the seed %d", seed)
		}
		found += min(1, kernelsNamed(plan, "attention"))
	}
	if found < seeds*2/3 {
		t.Errorf("attention was found in only %d of %d graphs", found, seeds)
	}
}

func TestAttentionIsFoundInALoopsBody(t *testing.T) {
	a := newAttender()
	a.batch, a.queries, a.keys = 4, 20, 20
	keys, values := a.kv(), a.kv()
	program := alone(a.finish(t, a.repeat(t, 3, a.q(), func(queries value) value {
		return a.Op("matmul", a.softmax(a.hide(a.causal(), a.matmulT(queries, keys))), values)
	})))
	want, _ := a.run(t, reference.New(), program)
	got, plan := a.run(t, open(t, cpu.Config{Threads: 2}), program)
	compare(t, got, want, 1e-5)
	if kernelsNamed(plan, "attention/") == 0 {
		t.Errorf("the kernels are %+v", plan.Kernels)
	}
}
