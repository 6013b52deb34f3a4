package recompute_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const (
	f32                 = tensor.Float32
	rows, narrow, broad = 128, 8, 64
)

// network is a stack of residual blocks, each much wider inside than between them.
type network struct {
	*graphtest.Case
	t       *testing.T
	weights []*graph.Value
	// inside is applied to each block's wide value.
	inside    func(n *network, h *graph.Value) *graph.Value
	hostCalls atomic.Int64
}

func (n *network) weight(shape ...int) *graph.Value {
	fed := n.Uniform(f32, shape, -0.3, 0.3)
	w := n.Input(fed.Node.Attrs.Text("name"), fed.Type, false)
	n.weights = append(n.weights, w)
	return w
}

// pass returns a loss and its gradients.
func (n *network) pass(x *graph.Value, blocks int) []*graph.Value {
	first := len(n.weights)
	for range blocks {
		h := n.inside(n, n.Op("tanh", n.Op("matmul", x, n.weight(narrow, broad))))
		x = n.Add(x, n.Op("matmul", h, n.weight(broad, narrow)))
	}
	loss := n.Op("mean", n.Op("square", x))
	gradients, err := n.Gradients(loss, n.Like(loss, 1), n.weights[first:])
	tooltest.Check(n.t, err)
	return append(gradients, loss)
}

func dropout(n *network, h *graph.Value) *graph.Value {
	return n.Mask(n.Op("less", n.Draw("random_uniform", h.Shape), n.Like(h, 0.8)), h)
}

var insides = map[string]func(n *network, h *graph.Value) *graph.Value{
	"dropout": dropout,
	"a product that could fuse with a sum": func(n *network, h *graph.Value) *graph.Value {
		return n.Op("square", n.Add(n.Mul(h, n.Op("sigmoid", h)), h))
	},
	"batch statistics": func(n *network, h *graph.Value) *graph.Value {
		return n.Op("batch_norm", h, n.weight(broad), n.weight(broad))
	},
	"a collective": func(n *network, h *graph.Value) *graph.Value {
		return n.Mul(h, n.Op("all_reduce", n.Op("mean", n.Op("square", h))))
	},
	"a host call": func(n *network, h *graph.Value) *graph.Value {
		count := func(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
			n.hostCalls.Add(1)
			copy(outputs[0].Data, inputs[0].Data)
			return nil
		}
		return n.Mul(h, n.Op("stop_gradient", n.CallHost(count, n.Op("mean", n.Op("square", h)))[0]))
	},
	"a loop": func(n *network, h *graph.Value) *graph.Value {
		scan := graph.Scan{Length: rows, Carries: []*graph.Value{n.weight(broad)}, Sequences: []*graph.Value{h}}
		return devicetest.Scan(n.t, &n.Builder, scan, func(l *graph.Loop) (carries, outputs []*graph.Value) {
			next := n.Op("tanh", n.Add(l.Carries[0], l.Slices[0]))
			return []*graph.Value{next}, []*graph.Value{next}
		})[1]
	},
}

type outcome struct {
	plan      devices.Plan
	values    []float64
	hostCalls int64
}

func (n *network) run(device devices.Device, g *graph.Graph, replicas int, share float64) outcome {
	executable, err := device.Compile(devices.Program{Replicas: slices.Repeat([]*graph.Graph{g}, replicas), Recompute: share})
	tooltest.Check(n.t, err)
	defer executable.Close()
	n.hostCalls.Store(0)
	outputs, err := executable.Run(n.t.Context(), slices.Repeat([]devices.Feed{n.Feed}, replicas))
	tooltest.Check(n.t, err)
	o := outcome{plan: executable.Plan(), hostCalls: n.hostCalls.Load()}
	for _, output := range slices.Concat(outputs...) {
		o.values = append(o.values, output.Float64s()...)
	}
	return o
}

// trace returns the graph of passes that each start from what the one before has found, as those of a method do.
func trace(t *testing.T, inside func(*network, *graph.Value) *graph.Value, passes, blocks int) (*network, *graph.Graph) {
	n := &network{Case: graphtest.NewCase(1), t: t, inside: inside}
	x := n.Random(f32, rows, narrow)
	var outputs []*graph.Value
	for range passes {
		results := n.pass(x, blocks)
		outputs = append(outputs, results...)
		x = n.Add(x, n.Op("mean", results[0]))
	}
	g, err := n.Finish(outputs, nil)
	tooltest.Check(t, err)
	return n, g
}

func TestTheCPUGivesTheSameBitsInLessMemory(t *testing.T) {
	device, err := cpu.New(cpu.Config{Threads: 2})
	tooltest.Check(t, err)
	defer device.Close()
	for name, inside := range insides {
		for _, c := range []struct{ replicas, passes int }{{1, 1}, {2, 1}, {1, 2}} {
			n, g := trace(t, inside, c.passes, 12)
			plain := n.run(device, g, c.replicas, 0)
			previous := plain
			for _, share := range []float64{0.5, 1} {
				got := n.run(device, g, c.replicas, share)
				if !slices.Equal(got.values, plain.values) || got.hostCalls != plain.hostCalls {
					t.Errorf("with %s, %+v: a share of %v changes the results or the host calls", name, c, share)
				}
				if got.plan.ActivationBytes >= previous.plan.ActivationBytes || got.plan.RecomputedBytes <= previous.plan.RecomputedBytes {
					t.Errorf("with %s, %+v: a share of %v takes %d bytes, and a smaller one %d",
						name, c, share, got.plan.ActivationBytes, previous.plan.ActivationBytes)
				}
				previous = got
			}
			if 2*previous.plan.ActivationBytes > plain.plan.ActivationBytes {
				t.Errorf("with %s, %+v: %d of %d bytes are left", name, c, previous.plan.ActivationBytes, plain.plan.ActivationBytes)
			}
		}
	}
}

func TestXLAGivesTheSameResultsInLessMemory(t *testing.T) {
	device, _, err := pjrt.New(pjrt.Config{Library: tooltest.PJRT(t), Replicas: 2})
	tooltest.Check(t, err)
	defer device.Close()
	all := func(n *network, h *graph.Value) *graph.Value {
		return insides["a collective"](n, dropout(n, h))
	}
	n, g := trace(t, all, 1, 5)
	plain, got := n.run(device, g, 2, 0), n.run(device, g, 2, 1)
	if !slices.EqualFunc(got.values, plain.values, func(x, y float64) bool { return math.Abs(x-y) < 1e-5 }) {
		t.Error("the results differ")
	}
	if 2*got.plan.ScratchBytes > plain.plan.ScratchBytes {
		t.Errorf("XLA works in %d bytes, and in %d without recomputing", got.plan.ScratchBytes, plain.plan.ScratchBytes)
	}
}

func TestAReplayRepeatsProductsButNothingThatOthersSee(t *testing.T) {
	_, g := trace(t, func(n *network, h *graph.Value) *graph.Value {
		return insides["a host call"](n, insides["a collective"](n, h))
	}, 1, 6)
	count := func(share float64, what string) int {
		text, err := pjrt.StableHLO(devices.Program{Replicas: []*graph.Graph{g, g}, Recompute: share})
		tooltest.Check(t, err)
		return strings.Count(text, what)
	}
	for what, grows := range map[string]bool{"dot_general": true, "all_reduce": false, "host call": false} {
		plain, got := count(0, what), count(1, what)
		if got == 0 || got < plain || (got > plain) != grows {
			t.Errorf("%s appears %d times, and %d times without recomputing", what, got, plain)
		}
	}
}
