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
)

// step returns the graph of an output and of its gradients.
func (a *attender) step(t *testing.T, output value, more ...value) *graph.Graph {
	gradients, err := a.Backward([]value{output}, a.sources)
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

// cpuDevices returns one for each instruction set, and one that generates no code.
func cpuDevices(t *testing.T) []devices.Device {
	var all []devices.Device
	for i, level := range isa.Available() {
		t.Setenv(isa.Variable, level.String())
		all = append(all, open(t, cpu.Config{Threads: 1 + i%2*2}))
	}
	return all
}

func TestAttentionIsFoundAndMatchesReference(t *testing.T) {
	all := cpuDevices(t)
	for _, s := range slices.Concat(maskSpellings, formulaSpellings, layoutSpellings) {
		t.Run(s.name, func(t *testing.T) {
			a := newAttender()
			program := alone(a.step(t, s.spell(a)))
			want, _ := a.run(t, reference.New(), program)
			for _, device := range all {
				got, plan := a.run(t, device, program)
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
	device := open(t, cpu.Config{Threads: 3})
	for dtype, tolerance := range map[tensor.DType]float64{tensor.BFloat16: 1.0 / 128, tensor.Float16: 1.0 / 1024} {
		for _, spell := range []func(a *attender) value{
			func(a *attender) value { return a.attend(a.hide(a.causal(), a.scores())) },
			func(a *attender) value { return a.attend(a.hide(a.causal(), a.floats(a.matmulT(a.q(), a.kv())))) },
			func(a *attender) value { return a.stacked(a.causal(), a.dropout) },
		} {
			a := newAttender()
			a.dtype = dtype
			program := alone(a.step(t, spell(a)))
			want, _ := a.run(t, reference.New(), program)
			got, plan := a.run(t, device, program)
			compare(t, got, want, tolerance)
			if k := a.pairwiseKernel(plan); k != nil {
				t.Errorf("in %v the kernel %s of %v works on %v", dtype, k.Name, k.Ops, k.Shape)
			}
		}
	}
}
