package devicetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

var origin = graph.Origin{Scope: "layer1", Component: "custom (plugin.wasm)"}

const originText = `in "layer1", custom (plugin.wasm): `

func mustMention(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that mentions %s", err, text)
	}
}

func mustSay(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || err.Error() != text {
		t.Errorf("got error: %v\nwant:      %s", err, text)
	}
}

func testHostCall(t *testing.T, device devices.Device) {
	errBroken := errors.New("the kernel broke")
	var broken atomic.Bool
	var effects atomic.Int32
	c := graphtest.NewCase(1)
	c.Origin = origin
	x := c.Op("neg", c.Values(tensor.Float32, tensor.Shape{2}, 1, 2))
	y := c.CallHost(func(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
		if replica == 1 && broken.Load() {
			return errBroken
		}
		return addReplica(ctx, replica, inputs, outputs)
	}, x)[0]
	effect := graphtest.HostFunc(func(context.Context, int, []*tensor.Tensor, []*tensor.Tensor) error {
		effects.Add(1)
		return nil
	})
	c.Calls("host_call", graph.Attrs{"func": effect, "results": []tensor.Type(nil)}, y)
	g := finish(t, c, c.Op("all_reduce", c.Add(x, y)))
	executable, feeds := compile(t, device, g, g), []devices.Feed{c.Feed, c.Feed}

	broken.Store(true)
	_, err := executable.Run(t.Context(), feeds)
	mustSay(t, err, originText+"the kernel broke")
	if !errors.Is(err, errBroken) {
		t.Errorf("%v does not wrap the function's error", err)
	}

	broken.Store(false)
	effects.Store(0)
	want := tensor.FromFloat64s(tensor.Float32, x.Shape, []float64{-3, -7})
	sameValues(t, "the run after an error", run(t, executable, feeds...)[1], []*tensor.Tensor{want})
	if effects.Load() != 2 {
		t.Errorf("a call without results ran %d times on 2 replicas", effects.Load())
	}
}

func testIndexErrors(t *testing.T, device devices.Device) {
	for _, op := range []string{"gather", "index_add", "one_hot", "merge_rows", "softmax_cross_entropy"} {
		for dtype, strays := range map[tensor.DType][]float64{tensor.Int32: {5, -1}, tensor.Int64: {-1, 1<<32 + 1}} {
			t.Run(op+"/"+dtype.String(), func(t *testing.T) {
				c := graphtest.NewCase(1)
				c.Origin = origin
				indices := c.Values(dtype, tensor.Shape{3}, 4, graph.Padding, 0)
				table, rows := c.Random(tensor.Float32, 5, 5), c.Random(tensor.Float32, 3, 5)
				var y *graph.Value
				noun := "index"
				switch op {
				case "gather":
					y = c.Op(op, table, indices)
				case "index_add":
					y = c.Op(op, table, indices, rows)
				case "one_hot":
					y = c.Call(op, graph.Attrs{"depth": 5}, indices)
				case "merge_rows":
					y = c.Call(op, graph.Attrs{"rows": 5}, indices, rows)
				default:
					y, noun = c.Op(op, rows, indices), "label"
				}
				executable := compile(t, device, finish(t, c, y))
				before := run(t, executable, c.Feed)[0]
				for _, stray := range strays {
					c.Feed["x0"].Set(2, stray)
					_, err := executable.Run(t.Context(), []devices.Feed{c.Feed})
					mustSay(t, err, fmt.Sprintf("%s%s %.0f is out of range: it must be from 0 to 4", originText, noun, stray))
				}
				c.Feed["x0"].Set(2, 0)
				sameBits(t, "the run after an error", run(t, executable, c.Feed)[0], before)
			})
		}
	}
}

func testCancellation(t *testing.T, device devices.Device) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := graphtest.NewCase(1)
	x := c.Random(tensor.Float32, 3)
	plain := compile(t, device, finish(t, c, c.Op("exp", x)))
	g := finish(t, c, c.Op("all_reduce", c.CallHost(func(ctx context.Context, _ int, _, _ []*tensor.Tensor) error {
		cancel()
		return ctx.Err()
	}, x)[0]))
	if _, err := compile(t, device, g, g).Run(ctx, []devices.Feed{c.Feed, c.Feed}); !errors.Is(err, context.Canceled) {
		t.Errorf("a run cancelled in a host call returned %v", err)
	}
	if _, err := plain.Run(ctx, []devices.Feed{c.Feed}); !errors.Is(err, context.Canceled) {
		t.Errorf("a run cancelled beforehand returned %v", err)
	}
	run(t, plain, c.Feed)
}

func testWrongFeed(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	executable := compile(t, device, finish(t, c, c.Op("exp", c.Random(tensor.Float32, 2, 3))))
	for _, feed := range []devices.Feed{
		{},
		{"x0": tensor.New(tensor.Float32, tensor.Shape{3, 2})},
		{"x0": tensor.New(tensor.Float32, tensor.Shape{1, 3})},
		{"x0": tensor.New(tensor.Int32, tensor.Shape{2, 3})},
	} {
		_, err := executable.Run(t.Context(), []devices.Feed{feed})
		mustMention(t, err, `"x0"`)
		mustMention(t, err, "float32[2, 3]")
	}
	run(t, executable, c.Feed)
}
