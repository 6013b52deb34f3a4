package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func addReplica(_ context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	outputs[0].Set(0, inputs[0].At(0)+float64(replica))
	return nil
}

// stepWithBodies has a loop between two sums, and a branch that only replicas with a positive x take. Both add their replica's number.
func stepWithBodies(t *testing.T) *graph.Graph {
	b := &graph.Builder{}
	x := b.Input("x", tensor.Type{DType: tensor.Float32}, true)
	s := graph.Scan{Length: 3, Carries: []*graph.Value{b.Op("all_reduce", x)}}
	looped := devicetest.Scan(t, b, s, func(loop *graph.Loop) (_, _ []*graph.Value) {
		return graphtest.CallHost(b, addReplica, loop.Carries...), nil
	})[0]
	branched := devicetest.If(b, b.Op("less", b.Like(x, 0), x), x, func() *graph.Value {
		return graphtest.CallHost(b, addReplica, looped)[0]
	})
	g, err := b.Finish([]*graph.Value{looped, branched, b.Op("all_reduce", branched)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// runWithBodies runs that step on two replicas of one of two ranks.
func runWithBodies(ctx context.Context, group *Group, g *graph.Graph) error {
	local, err := cpu.New(cpu.Config{Threads: 1})
	if err != nil {
		return err
	}
	defer local.Close()
	compiled, err := group.Spread(local).Compile(devices.Program{Replicas: []*graph.Graph{g, g}})
	if err != nil {
		return err
	}
	var feeds []devices.Feed
	for _, x := range [][]float64{{-1, 20}, {-3, 84}}[group.rank] {
		feeds = append(feeds, devices.Feed{"x": tensor.Scalar(tensor.Float32, x)})
	}
	outputs, err := compiled.Run(ctx, feeds)
	if err != nil {
		return err
	}
	const total = -1 + 104 - 3 + 112
	wants := [][]float64{{100, -1, total}, {103, 104, total}, {106, -3, total}, {109, 112, total}}
	for i, own := range outputs {
		replica := 2*group.rank + i
		if got := []float64{own[0].At(0), own[1].At(0), own[2].At(0)}; !slices.Equal(got, wants[replica]) {
			return fmt.Errorf("replica %d got %v, want %v", replica, got, wants[replica])
		}
	}
	return nil
}

func TestBodiesAcrossRanks(t *testing.T) {
	g := stepWithBodies(t)
	if err := errors.Join(onAll(2, time.Minute, func(group *Group) error { return runWithBodies(t.Context(), group, g) })...); err != nil {
		t.Error(err)
	}
}

func TestBodiesUnderMPI(t *testing.T) {
	if os.Getenv(tooltest.RankVariable) == "" {
		tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
			if output, err := launcher.Command(t, 2, os.Args[0], "-test.run=^TestBodiesUnderMPI$").CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
		return
	}
	group, err := Join(t.Context(), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	if err := runWithBodies(t.Context(), group, stepWithBodies(t)); err != nil {
		group.Fail(err)
		t.Error(err)
	}
	if _, err := group.Close(); err != nil {
		t.Error(err)
	}
}
