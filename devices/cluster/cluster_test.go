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
				x := g.newSum(tensor.AlignedBytes(4*count), tensor.Float32)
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
		rank int
		want Placement
	}{
		"unbound":        {[]machine{free, {"b", free.Cores, 6}, free, free}, 3, Placement{2, 3, 2, 2}},
		"bound":          {[]machine{{"a", []int{0, 1}, 2}, {"a", []int{2, 3}, 2}}, 1, Placement{1, 2, 1, 2}},
		"under a quota":  {[]machine{quota, quota}, 0, Placement{1, 2, 0, 2}},
		"oversubscribed": {slices.Repeat([]machine{free}, 7), 0, Placement{1, 7, 0, 1}},
	} {
		if got := place(c.rank, c.all); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
