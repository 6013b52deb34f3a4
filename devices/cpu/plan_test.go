package cpu_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func expectNoAllocations(t *testing.T, executable devices.Executable, feeds []devices.Feed, runs int) {
	t.Helper()
	if count := testing.AllocsPerRun(runs, func() {
		_, err := executable.Run(t.Context(), feeds)
		must(t, err)
	}); count > 0 {
		t.Errorf("a run allocates %v times", count)
	}
}

func expectKernels(t *testing.T, plan devices.Plan, what string, want int, matches func(devices.Kernel) bool) {
	t.Helper()
	var found []string
	for _, k := range plan.Kernels {
		if matches(k) {
			found = append(found, fmt.Sprint(k.Name, k.Shape, k.Ops))
		}
	}
	if len(found) != want {
		t.Errorf("got %d %s, want %d:\n%s", len(found), what, want, strings.Join(found, "\n"))
	}
}

func named(name string) func(devices.Kernel) bool {
	return func(k devices.Kernel) bool { return k.Name == name }
}

func loopsOver(shape tensor.Shape) func(devices.Kernel) bool {
	return func(k devices.Kernel) bool { return k.Name == "loop" && k.Shape.Equal(shape) }
}

func anyKernel(devices.Kernel) bool { return true }

func TestAdamIsOneLoopInPlace(t *testing.T) {
	for _, conditional := range []bool{false, true} {
		n := newNetwork()
		var apply *graph.Value
		if conditional {
			apply = n.Random(tensor.Bool)
		}
		n.adam(n.state(100, 30), n.Random(tensor.Float32, 100, 30), apply)
		plan := n.plan(t, n.finish(t), 1)
		expectKernels(t, plan, "kernels", 1, anyKernel)
		if plan.ActivationBytes != 0 {
			t.Errorf("the update takes %d bytes", plan.ActivationBytes)
		}
	}
}

func TestBatchNormTakesTwoPassesEachWay(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16} {
		n := newNetwork()
		x, residual := n.Random(dtype, 32, 8, 8, 16), n.Random(dtype, 32, 8, 8, 16)
		y := n.Op("relu", n.Add(n.normalize(x), residual))
		expectKernels(t, n.plan(t, n.finish(t, y), 1), "forward passes", 2, loopsOver(x.Shape))
		gradients, err := n.Gradients(y, n.convolve(y, 16), append(n.weights[:2:2], x, residual))
		must(t, err)
		expectKernels(t, n.plan(t, n.finish(t, append(gradients, y)...), 1), "passes", 4, loopsOver(x.Shape))
	}
}

func TestBackwardPassRecomputesCheapValues(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 32, 8, 8, 16)
	y := n.Op("relu", n.normalize(x))
	gradients, err := n.Gradients(y, n.convolve(y, 16), []*graph.Value{x})
	must(t, err)
	if plan := n.plan(t, n.finish(t, y, gradients[0]), 1); plan.ActivationBytes > 3*x.Bytes()+x.Bytes()/16 {
		t.Errorf("y, dy and dx of %d bytes take %d", x.Bytes(), plan.ActivationBytes)
	}
}

func TestReplicasShareKernels(t *testing.T) {
	n := newNetwork()
	g := n.train(t, n.classifier(tensor.Float32, 8))
	for _, replicas := range []int{1, 3} {
		plan := n.plan(t, g, replicas)
		for op, want := range map[string]int{"conv": 3, "conv_input_grad": 2, "conv_kernel_grad": 3, "dot": 3, "sqrt": len(n.weights)} {
			expectKernels(t, plan, "kernels with "+op, want, func(k devices.Kernel) bool { return slices.Contains(k.Ops, op) })
		}
		expectKernels(t, plan, "copies", 0, named("copy"))
	}
}

func TestBiasIsPartOfTheProduct(t *testing.T) {
	n := newNetwork()
	expectKernels(t, n.plan(t, n.finish(t, n.dense(n.Random(tensor.Float32, 4, 3, 5), 6)), 2), "kernels", 1, anyKernel)
}

func TestResidualIsPartOfTheProduct(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 2, 4, 4, 3)
	expectKernels(t, n.plan(t, n.finish(t, n.Add(n.convolve(x, 8), n.convolve(x, 8))), 2), "kernels", 2, anyKernel)
}

func TestAnInputsGradientsAreAddedUpByTheirProducts(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 2, 8, 16)
	y := n.Concat(0, n.dense(x, 4), n.dense(x, 4), n.dense(x, 4))
	gradients, err := n.Gradients(y, n.Random(y.DType, y.Shape...), []*graph.Value{x})
	must(t, err)
	step := n.finish(t, gradients...)
	expectKernels(t, n.plan(t, step, 1), "kernels", 3, anyKernel)
	if at := n.firstMismatch(t, open(t, cpu.Config{Threads: 2}), step); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}

func TestWeightIsUpdatedBeforeEarlierLayersGradients(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 64, 256)
	const layers = 16
	for range layers {
		x = n.dense(x, 256)
	}
	plan := n.plan(t, n.train(t, n.Sum(x)), 1)
	if limit := (layers+2)*x.Bytes() + 2*n.weights[0].Bytes(); plan.ActivationBytes > limit {
		t.Errorf("the plan takes %d bytes, more than the activations and two gradients, which take %d", plan.ActivationBytes, limit)
	}
}

func TestSparseUpdatesLeaveTheTableInPlace(t *testing.T) {
	n := newNetwork()
	table, indices := n.state(1<<12, 8), n.Values(tensor.Int32, tensor.Shape{3}, 7, 9, 7)
	once := n.Scatter("sub", table, indices, n.Op("gather", table, indices))
	n.assign(table, n.Scatter("mul", once, indices, n.Random(tensor.Float32, 3, 8)))
	plan := n.plan(t, n.finish(t, n.Op("gather", n.Cast(once, tensor.Float16), indices), n.Op("gather", table, n.Op("abs", indices))), 1)
	expectKernels(t, plan, "copies", 0, named("copy"))
	if plan.ActivationBytes > table.Bytes()/64 {
		t.Errorf("three rows take %d bytes", plan.ActivationBytes)
	}
}

func TestHalfPrecisionHalvesActivations(t *testing.T) {
	bytes := func(dtype tensor.DType) float64 {
		n := newNetwork()
		return float64(n.plan(t, n.train(t, n.classifier(dtype, 64)), 1).ActivationBytes)
	}
	if ratio := bytes(tensor.Float16) / bytes(tensor.Float32); ratio > 0.6 {
		t.Errorf("float16 takes %.2f of the memory of float32", ratio)
	}
}

func TestRunAllocatesNothing(t *testing.T) {
	for i, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		n := newNetwork()
		loss := n.classifier(dtype, 32)
		table, indices := n.state(50, 64), n.Uniform(tensor.Int64, tensor.Shape{300}, 0, 50)
		rows := n.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, n.Op("gather", table, indices))
		rows = n.Concat(1, n.Call("slice", graph.Attrs{"axis": 1, "begin": 1}, rows), n.Random(tensor.Float32, 64, 1))
		merged := n.Calls("merge_rows", graph.Attrs{"rows": 50}, indices, n.Reshape(rows, tensor.Shape{300, 64}))
		n.assign(table, n.Scatter("max", table, merged[0], merged[1]))
		counts := n.Add(n.Op("argmax", rows), n.Call("iota", graph.Attrs{"length": 64}))
		executable, feeds := n.load(t, n.train(t, n.Add(loss, n.Cast(n.Sum(counts), tensor.Float32))), 1+i)
		// The average rounds down, which forgives the runtime's own rare allocations.
		if count := testing.AllocsPerRun(8, func() {
			_, err := executable.Run(t.Context(), feeds)
			must(t, err)
		}); count > 0 {
			t.Errorf("a run in %v allocates %v times", dtype, count)
		}
	}
}

func TestProfileTimesEveryKernel(t *testing.T) {
	n := newNetwork()
	n.Origin = graph.Origin{Scope: "layer1", Component: "custom"}
	g := n.finish(t, n.Op("exp", n.Random(tensor.Float32, 1<<20)))
	executable, err := open(t, cpu.Config{Profile: true}).Compile(devices.Program{Replicas: []*graph.Graph{g}})
	must(t, err)
	for range 64 { // some clocks tick once a millisecond
		_, err = executable.Run(t.Context(), []devices.Feed{n.Feed})
		must(t, err)
	}
	if k := executable.Plan().Kernels[0]; k.Elapsed <= 0 || !slices.Equal(k.Origins, []graph.Origin{n.Origin}) || !slices.Equal(k.Ops, []string{"exp"}) {
		t.Errorf("got %+v", k)
	}
}

func BenchmarkCompile(b *testing.B) {
	for _, layers := range []int{3, 100, 1000} {
		b.Run(fmt.Sprint("layers=", layers), func(b *testing.B) {
			n := newNetwork()
			x := n.Random(tensor.Float32, 32, 16)
			for range layers {
				x = n.Op("relu", n.normalize(n.dense(x, 16)))
			}
			g := n.train(b, n.Sum(x))
			for b.Loop() {
				device, err := cpu.New(cpu.Config{})
				must(b, err)
				_, err = device.Compile(devices.Program{Replicas: []*graph.Graph{g}})
				must(b, err)
				must(b, device.Close())
			}
			b.ReportMetric(float64(len(g.Nodes)), "nodes")
		})
	}
}
