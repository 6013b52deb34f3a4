package cpu_test

import (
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

// eachBF16Set runs a test with the machine's own products of bfloat16s, or else with their twins, and gives it the feature's name.
func eachBF16Set(t *testing.T, test func(t *testing.T, feature string)) {
	for _, feature := range []isa.Features{isa.BF16, isa.AMX} {
		set := isa.Set{Level: slices.Max(isa.Available()), Features: feature}
		if !set.Level.Supported().Has(feature) {
			set.Level = isa.Go
		}
		t.Run(set.String(), func(t *testing.T) {
			t.Setenv(isa.Variable, set.String())
			_, name, _ := strings.Cut(set.String(), "+")
			test(t, name)
		})
	}
}

func expectKernelsWith(t *testing.T, plan devices.Plan, parts ...string) {
	t.Helper()
	var names []string
	for _, k := range plan.Kernels {
		names = append(names, k.Name)
	}
	for _, part := range parts {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, part) }) {
			t.Errorf("no kernel has %q in its name: %q", part, names)
		}
	}
}

// finishWithGradients returns a step whose outputs are y and the gradients of all weights.
func (n *network) finishWithGradients(t *testing.T, y *graph.Value) *graph.Graph {
	gradients, err := n.Gradients(y, n.Random(y.DType, y.Shape...), n.weights)
	must(t, err)
	return n.finish(t, append(n.Calls("all_reduce", nil, gradients...), y)...)
}

func TestBF16ProductsMatchReference(t *testing.T) {
	n := newNetwork()
	h := n.Op("tanh", n.dense(n.Random(tensor.BFloat16, 9, 21), 40))
	w := n.weight(h.DType, 40, 40)
	loop, err := n.BeginScan(graph.Scan{Length: 5, Carries: []*graph.Value{h}})
	must(t, err)
	last, _, err := loop.EndScan([]*graph.Value{n.Op("tanh", n.Scale(n.Op("matmul", loop.Carries[0], w), 0.4))}, nil)
	must(t, err)
	g := n.finishWithGradients(t, n.dense(last[0], 35))
	want, _ := n.runTwoReplicas(t, reference.New(), g)
	eachBF16Set(t, func(t *testing.T, feature string) {
		got, plan := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 3}), g)
		expectNear(t, got, want, 1.0/64)
		expectKernelsWith(t, plan, "matmul/"+feature, "matmul/packed/"+feature)
	})
}

func TestBF16ConvolutionsInPipelines(t *testing.T) {
	n := newNetwork()
	x := n.normalize(n.Random(tensor.BFloat16, 32, 16, 16, 32))
	g := n.finishWithGradients(t, n.normalize(n.convolveWith(n.bend(x), 1, 1, 1, 32)))
	t.Setenv(isa.Variable, slices.Max(isa.Available()).String())
	want, _ := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 2}), g)
	eachBF16Set(t, func(t *testing.T, feature string) {
		got, plan := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 2}), g)
		expectNear(t, got, want, 1.0/64)
		expectKernelsWith(t, plan, "pipeline conv/"+feature)
		if feature == "amx" {
			expectKernelsWith(t, plan, " conv-dx/amx", " conv-dw/amx")
		}
	})
}

func TestProductsRoundTheirOwnWeights(t *testing.T) {
	t.Setenv(isa.Variable, "go") // the last bits must be the same on every machine
	isCastOfWeight := func(k devices.Kernel) bool {
		return slices.Contains(k.Ops, "cast") && k.Shape.Equal(tensor.Shape{5, 3})
	}
	for name, c := range map[string]struct {
		rows    int
		isShown bool
		casts   int
	}{"few rows": {rows: 8}, "many rows": {rows: 3000, casts: 1}, "another reader": {rows: 8, isShown: true, casts: 1}} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork()
			w := n.weight(tensor.BFloat16, 5, 3)
			outputs := []*graph.Value{n.Op("matmul", n.Random(w.DType, c.rows, 5), w)}
			if c.isShown {
				outputs = append(outputs, w)
			}
			g := n.finish(t, outputs...)
			got, plan := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 1}), g)
			want, _ := n.runTwoReplicas(t, reference.New(), g)
			expectNear(t, got, want, 0) // sums of five products of bfloat16s are nearly exact, so both round alike
			expectKernels(t, plan, "casts of the weight", c.casts, isCastOfWeight)
		})
	}
}
