package cluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var square = tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{512, 512}} // a whole bucket

// onTwoRanks compiles the step that build makes of an input x, which is 1 on rank 0 and 2 on rank 1.
func onTwoRanks(t *testing.T, build func(b *graph.Builder, x *graph.Value) []*graph.Value, work func(*Group, devices.Executable, []devices.Feed) error) {
	t.Helper()
	var b graph.Builder
	g, err := b.Finish(build(&b, b.Input("x", square, true)), nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(onAll(2, time.Minute, func(group *Group) error {
		local, err := cpu.New(cpu.Config{Threads: 1})
		if err != nil {
			return err
		}
		defer local.Close()
		compiled, err := group.Spread(local).Compile(devices.Program{Replicas: []*graph.Graph{g}})
		if err != nil {
			return err
		}
		x := tensor.FromFloat64s(square.DType, square.Shape, slices.Repeat([]float64{float64(1 + group.rank)}, square.Shape.Size()))
		return work(group, compiled, []devices.Feed{{"x": x}})
	})...); err != nil {
		t.Error(err)
	}
}

func TestBucketsOverlapAndDoNotAllocate(t *testing.T) {
	const runs = 10
	ctx := t.Context()
	onTwoRanks(t, func(b *graph.Builder, x *graph.Value) []*graph.Value {
		early := b.Op("matmul", x, x)
		return b.Calls("all_reduce", nil, b.Op("matmul", early, x), early)
	}, func(group *Group, compiled devices.Executable, feeds []devices.Feed) (err error) {
		if kernels := compiled.Plan().Kernels; kernels[1].Name != "host_call" || kernels[2].Name == "host_call" {
			return fmt.Errorf("no bucket starts between the products: %v", kernels)
		}
		step := func() {
			if _, err = compiled.Run(ctx, feeds); err == nil {
				_, err = group.Any(ctx, false)
			}
		}
		if step(); group.rank > 0 {
			for range runs + 1 {
				step()
			}
		} else if allocations := testing.AllocsPerRun(runs, step); allocations > 0 {
			return fmt.Errorf("a step allocates %v times", allocations)
		}
		return err
	})
}

func TestSummedLossIsAwaitedLast(t *testing.T) {
	onTwoRanks(t, func(b *graph.Builder, x *graph.Value) []*graph.Value {
		loss := b.Op("neg", b.Op("all_reduce", b.Sum(x)))
		return []*graph.Value{loss, b.Op("all_reduce", b.Op("matmul", x, x))}
	}, func(_ *Group, compiled devices.Executable, _ []devices.Feed) error {
		kernels := compiled.Plan().Kernels
		position := func(op string) int {
			return slices.IndexFunc(kernels, func(k devices.Kernel) bool { return slices.Contains(k.Ops, op) })
		}
		if position("neg") < position("dot") {
			return fmt.Errorf("the product waits for the loss: %v", kernels)
		}
		return nil
	})
}

// A value that is read again, or summed twice, must stay out of the buckets, which the sum overwrites.
func TestBucketsLendTheirMemory(t *testing.T) {
	onTwoRanks(t, func(b *graph.Builder, x *graph.Value) []*graph.Value {
		only, again, twice := b.Scale(x, 10), b.Scale(x, 100), b.Scale(x, 1000)
		sums := b.Calls("all_reduce", nil, only, again, twice, twice)
		return []*graph.Value{b.Op("all_reduce", b.Add(b.Add(b.Add(sums[0], sums[1]), b.Add(sums[2], sums[3])), again))}
	}, func(_ *Group, compiled devices.Executable, feeds []devices.Feed) error {
		if taken := compiled.Plan().ActivationBytes / square.Bytes(); taken != 3 {
			return fmt.Errorf("%d values lie outside the buckets, want again, twice and the output", taken)
		}
		for range 2 {
			outputs, err := compiled.Run(t.Context(), feeds)
			if err != nil {
				return err
			}
			if got := slices.Compact(outputs[0][0].Float64s()); !slices.Equal(got, []float64{2*(30+300+6000) + 300}) {
				return fmt.Errorf("got %v", got[:min(len(got), 8)])
			}
		}
		return nil
	})
}
