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

// The batch is too small for convolutions to take the loops into their pipelines.
func TestReplicasShareLargeLoopsAndPools(t *testing.T) {
	n := newNetwork()
	g := n.train(t, n.classifier(tensor.Float32, 20))
	large := func(k devices.Kernel) bool {
		return len(k.Shape) == 4 && k.Shape[0] == 20 && (k.Name == "loop" || strings.Contains(k.Name, "pool"))
	}
	alone := len(slices.DeleteFunc(n.plan(t, g, 1).Kernels, func(k devices.Kernel) bool { return !large(k) }))
	if alone < 16 {
		t.Fatalf("one replica has only %d large loops and pools", alone)
	}
	for _, replicas := range []int{2, 3} {
		expectKernels(t, n.plan(t, g, replicas), "large loops and pools", alone, large)
	}
}

// Shards of different sizes give twins different numbers of tasks, and the last shard gives them none.
func TestTwinsMatchSeparateKernels(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		var program devices.Program
		var feeds []devices.Feed
		for _, rows := range []int{24, 23, 1, 0} {
			n := newNetwork()
			x := n.Uniform(dtype, tensor.Shape{rows, 16, 16, 16}, -8, 8)
			whole := n.Op("floor", x) // so that sums are exact in any order
			pooled := n.Call("max_pool2d", graph.Attrs{"size": 2}, n.Op("relu", whole))
			sums := n.Call("sum", graph.Attrs{"axes": []int{0, 1, 2}}, n.Cast(pooled, tensor.Float32))
			total := n.Cast(n.Op("all_reduce", sums), dtype)
			program.Replicas, feeds = append(program.Replicas, n.finish(t, n.Add(pooled, total), sums)), append(feeds, n.Feed)
		}
		run := func(threads int) (values []float64, kernels int) {
			executable, err := open(t, cpu.Config{Threads: threads}).Compile(program)
			must(t, err)
			outputs, err := executable.Run(t.Context(), feeds)
			must(t, err)
			for _, output := range slices.Concat(outputs...) {
				values = append(values, output.Float64s()...)
			}
			return values, len(executable.Plan().Kernels)
		}
		want, separate := run(1)
		for _, threads := range []int{2, 3, 8} {
			t.Run(fmt.Sprint(dtype, "/threads=", threads), func(t *testing.T) {
				if got, kernels := run(threads); kernels >= separate || !slices.Equal(got, want) {
					t.Errorf("%d kernels instead of %d; equal results: %t", kernels, separate, slices.Equal(got, want))
				}
			})
		}
	}
}
