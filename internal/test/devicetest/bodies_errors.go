package devicetest

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

const strayText = originText + "index 7 is out of range: it must be from 0 to 4"

func testErrorsInBodies(t *testing.T, device devices.Device) {
	t.Run("index in a scan", func(t *testing.T) { testIndexInScan(t, device) })
	t.Run("index in a while", func(t *testing.T) { testIndexInWhile(t, device) })
	t.Run("index in a branch", func(t *testing.T) { testIndexInBranch(t, device) })
	t.Run("host call", func(t *testing.T) { testHostCallInLoop(t, device) })
	t.Run("effects", func(t *testing.T) { testEffectsInBodies(t, device) })
}

// failsOnlyWith checks that g fails while one element of a fed tensor is bad, and that it gives the same before and after.
func failsOnlyWith(t *testing.T, device devices.Device, c *graphtest.Case, g *graph.Graph, fed *graph.Value, at int, bad float64) {
	t.Helper()
	executable := compile(t, device, g)
	before := run(t, executable, c.Feed)[0]
	value := c.Feed[fed.Node.Attrs.Text("name")]
	good := value.At(at)
	value.Set(at, bad)
	_, err := executable.Run(t.Context(), []devices.Feed{c.Feed})
	mustSay(t, err, strayText)
	value.Set(at, good)
	sameBits(t, "the run after an error", run(t, executable, c.Feed)[0], before)
}

// testIndexInScan has the stray index in a turn that good ones follow, in a loop inside another.
func testIndexInScan(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	c.Origin = origin
	indices := c.Values(tensor.Int32, tensor.Shape{2, 3, 5}, 4, 0, graph.Padding, 1)
	outer := graph.Scan{Length: 2, Carries: list(c.Random(tensor.Float32, 5, 2)), Sequences: list(indices)}
	y := Scan(t, &c.Builder, outer, func(loop *graph.Loop) (_, _ []*graph.Value) {
		inner := graph.Scan{Length: 3, Carries: loop.Carries, Sequences: loop.Slices}
		return Scan(t, &c.Builder, inner, func(loop *graph.Loop) (_, _ []*graph.Value) {
			return list(c.Op("gather", loop.Carries[0], loop.Slices[0])), nil
		}), nil
	})
	failsOnlyWith(t, device, c, finish(t, c, y...), indices, 6, 7)
}

// testIndexInWhile would meet the stray index in its third turn.
func testIndexInWhile(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	c.Origin = origin
	turns, indices := c.Values(tensor.Int32, nil, 2), c.Values(tensor.Int32, tensor.Shape{4}, 1, 2, 7, 3)
	table := c.Random(tensor.Float32, 5, 2)
	y := While(t, &c.Builder, turns, 4, list(c.Random(tensor.Float32, 2)), func(loop *graph.Loop) []*graph.Value {
		return list(c.Add(loop.Carries[0], c.Op("gather", table, c.Op("gather", indices, loop.Turn))))
	})
	failsOnlyWith(t, device, c, finish(t, c, y...), turns, 0, 4)
}

// testIndexInBranch has the stray index in a branch that is not taken at first, and in a loop without turns.
func testIndexInBranch(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	c.Origin = origin
	taken, table := c.Values(tensor.Bool, nil, 0), c.Random(tensor.Float32, 5, 5)
	strays := c.Values(tensor.Int32, tensor.Shape{5}, 7)
	y := If(&c.Builder, taken, table, func() *graph.Value { return c.Op("gather", c.Op("matmul", table, table), strays) })
	never := Scan(t, &c.Builder, graph.Scan{Carries: list(y)}, func(loop *graph.Loop) (_, _ []*graph.Value) {
		return list(c.Op("gather", loop.Carries[0], strays)), nil
	})
	failsOnlyWith(t, device, c, finish(t, c, never...), taken, 0, 1)
}

// testHostCallInLoop ends a loop in its third turn, by an error and by a cancellation.
func testHostCallInLoop(t *testing.T, device devices.Device) {
	errBroken := errors.New("the kernel broke")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var calls int
	var inThirdTurn func() error
	count := func(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
		calls++
		outputs[0].Set(0, inputs[0].At(0)+1)
		if calls == 3 {
			return inThirdTurn()
		}
		return nil
	}
	c := graphtest.NewCase(1)
	c.Origin = origin
	s := graph.Scan{Length: 6, Carries: list(c.Values(tensor.Float32, nil, 10))}
	y := Scan(t, &c.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) { return c.CallHost(count, loop.Carries...), nil })
	executable := compile(t, device, finish(t, c, y...))

	inThirdTurn = func() error { return errBroken }
	_, err := executable.Run(ctx, []devices.Feed{c.Feed})
	mustSay(t, err, originText+"the kernel broke")
	if !errors.Is(err, errBroken) || calls != 3 {
		t.Errorf("a loop whose third call fails made %d and returned %v", calls, err)
	}

	calls = 0
	inThirdTurn = func() error { cancel(); return nil }
	_, err = executable.Run(ctx, []devices.Feed{c.Feed})
	if !errors.Is(err, context.Canceled) || calls != 3 {
		t.Errorf("a loop that is cancelled in its third call made %d and returned %v", calls, err)
	}
	sameValues(t, "the run after both", run(t, executable, c.Feed)[0], []*tensor.Tensor{tensor.Scalar(tensor.Float32, 16)})
}

// testEffectsInBodies has loops and branches that exist only for their effects. Each replica must have its own, in order.
func testEffectsInBodies(t *testing.T, device devices.Device) {
	var mutex sync.Mutex
	seen := make([][]float64, 2)
	record := graphtest.HostFunc(func(_ context.Context, replica int, inputs, _ []*tensor.Tensor) error {
		mutex.Lock()
		defer mutex.Unlock()
		seen[replica] = append(seen[replica], inputs[0].At(0))
		return nil
	})
	c := graphtest.NewCase(1)
	note := func(v *graph.Value) {
		c.Calls("host_call", graph.Attrs{"func": record, "results": []tensor.Type(nil)}, v)
	}
	note(c.Scalar(tensor.Int32, 100))
	for range 2 { // equal loops, whose results are used too
		s := graph.Scan{Length: 2, Reverse: true, Carries: list(c.Scalar(tensor.Int32, 0))}
		note(Scan(t, &c.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) {
			note(loop.Turn)
			return list(c.Add(loop.Carries[0], c.Like(loop.Turn, 5))), nil
		})[0])
	}
	own := c.Input("own", flagType, true)
	Scan(t, &c.Builder, graph.Scan{Length: 3}, func(loop *graph.Loop) (_, _ []*graph.Value) {
		defer c.Guarded(c.Op("and", own, c.Op("less", c.Like(loop.Turn, 0), loop.Turn)))()
		note(c.Op("neg", loop.Turn))
		return nil, nil
	})
	note(c.Scalar(tensor.Int32, 200))
	g := finish(t, c)
	run(t, compile(t, device, g, g), devices.Feed{"own": flag(false)}, devices.Feed{"own": flag(true)})
	for replica, want := range [][]float64{{100, 1, 0, 10, 1, 0, 10, 200}, {100, 1, 0, 10, 1, 0, 10, -1, -2, 200}} {
		if !slices.Equal(seen[replica], want) {
			t.Errorf("replica %d saw %v, want %v", replica, seen[replica], want)
		}
	}
}

// testLongLoops cancels loops that would take centuries, and that call nothing which could notice.
func testLongLoops(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	turns := c.Values(tensor.Int32, nil, math.MaxInt32)
	x := c.Random(tensor.Float32, 3)
	whiles := While(t, &c.Builder, turns, math.MaxInt32, list(x), func(outer *graph.Loop) []*graph.Value {
		return While(t, &c.Builder, turns, math.MaxInt32, outer.Carries, func(inner *graph.Loop) []*graph.Value {
			return list(c.Op("sin", inner.Carries[0]))
		})
	})
	endless := graph.Scan{Length: math.MaxInt32, Carries: list(x)}
	scans := Scan(t, &c.Builder, endless, func(outer *graph.Loop) (_, _ []*graph.Value) {
		endless.Carries = outer.Carries
		return Scan(t, &c.Builder, endless, func(inner *graph.Loop) (_, _ []*graph.Value) {
			return list(c.Op("sin", inner.Carries[0])), nil
		}), nil
	})
	for _, outputs := range [][]*graph.Value{whiles, scans} {
		executable := compile(t, device, finish(t, c, outputs...))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := executable.Run(ctx, []devices.Feed{c.Feed})
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an endless %s returned %v", outputs[0].Node.Op.Name, err)
		}
	}
	check(t, device, c, c.Op("exp", x))
}
