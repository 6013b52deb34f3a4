package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// onAll runs work on each rank of a new group, closes the group, and returns what work did.
func onAll(size int, timeout time.Duration, work func(g *Group) error) []error {
	errs := make([]error, size)
	var ranks sync.WaitGroup
	for rank, g := range InProcess(size, timeout) {
		ranks.Go(func() {
			if errs[rank] = work(g); errs[rank] != nil {
				g.Fail(errs[rank])
			}
			_, _ = g.Close()
		})
	}
	ranks.Wait()
	return errs
}

func TestCollectives(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5, 7, 8, 11} {
		bits := make([][]byte, size)
		err := errors.Join(onAll(size, time.Minute, func(g *Group) error {
			for _, count := range []int{0, 1, 5, halvingBytes/4 + 3} {
				x := g.newSum(tensor.Float32, count)
				values := tensor.View[float32](x.data)
				term := func(rank, i int) float32 { return float32(math.Sin(float64(rank*31 + i))) }
				for i := range values {
					values[i] = term(g.rank, i)
				}
				if err := g.run(t.Context(), x); err != nil {
					return err
				}
				for i, got := range values {
					for rank := range size {
						got -= term(rank, i)
					}
					if !(math.Abs(float64(got)) < 1e-5) {
						return fmt.Errorf("element %d of %d is off by %g", i, count, got)
					}
				}
				bits[g.rank] = append(bits[g.rank], x.data...)
			}
			part := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank)}, rank%3*5) }
			parts, err := g.Gather(t.Context(), part(g.rank))
			for rank, got := range parts {
				if !bytes.Equal(got, part(rank)) {
					return fmt.Errorf("the part of rank %d is %v", rank, got)
				}
			}
			return err
		})...)
		if err != nil || len(slices.CompactFunc(bits, bytes.Equal)) != 1 {
			t.Errorf("%d ranks got different bits, or the error %v", size, err)
		}
	}
}

func TestFailureReachesEveryRank(t *testing.T) {
	errs := onAll(5, time.Minute, func(g *Group) error {
		if g.rank == 3 {
			return errors.New("no disk")
		}
		_, err := g.Any(t.Context(), false)
		return err
	})
	for rank, err := range errs {
		if rank != 3 && fmt.Sprint(err) != "rank 3: no disk" {
			t.Errorf("rank %d got %v", rank, err)
		}
	}
}

// Rank 0 waits for rank 2, which is not at fault.
func TestStalledRankIsNamed(t *testing.T) {
	errs := onAll(4, 2*time.Second, func(g *Group) error {
		if g.rank == 3 {
			<-g.failed
		}
		_, err := g.Any(t.Context(), false)
		return err
	})
	if !strings.Contains(fmt.Sprint(errs[0]), "rank 3 has stalled") {
		t.Errorf("got %v", errs[0])
	}
}

func TestPlacement(t *testing.T) {
	free, quota := machine{"a", []int{0, 1, 2, 3, 4, 5}, 6}, machine{"a", []int{0, 1, 2, 3, 4, 5}, 4}
	for name, c := range map[string]struct {
		all  []machine
		want Placement
	}{
		"unbound":        {[]machine{free, free, free, {"b", free.Cores, 6}}, Placement{2, 3, 2}},
		"bound":          {[]machine{{"a", []int{0, 1}, 2}, {"a", []int{2, 3}, 2}}, Placement{1, 2, 2}},
		"under a quota":  {[]machine{quota, quota}, Placement{1, 2, 2}},
		"oversubscribed": {slices.Repeat([]machine{free}, 7), Placement{1, 7, 1}},
	} {
		if got := place(c.all[0], c.all); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// chain sums two products over the ranks. The first takes a whole bucket, and the second is computed from it.
func chain(t *testing.T) (*graph.Graph, devices.Feed) {
	var b graph.Builder
	of := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{512, 512}}
	x := b.Input("x", of, true)
	early := b.Op("matmul", x, x)
	late := b.Op("matmul", early, x)
	g, err := b.Finish(b.Calls("all_reduce", nil, late, early), nil)
	if err != nil {
		t.Fatal(err)
	}
	return g, devices.Feed{"x": tensor.New(of.DType, of.Shape)}
}

func TestBucketsOverlapAndDoNotAllocate(t *testing.T) {
	g, feed := chain(t)
	const runs = 10
	ctx, feeds := t.Context(), []devices.Feed{feed}
	err := errors.Join(onAll(2, time.Minute, func(group *Group) error {
		local, err := cpu.New(cpu.Config{Threads: 1})
		if err != nil {
			return err
		}
		defer local.Close()
		compiled, err := group.Spread(local).Compile(devices.Program{Replicas: []*graph.Graph{g}})
		if err != nil {
			return err
		}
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
	})...)
	if err != nil {
		t.Error(err)
	}
}
