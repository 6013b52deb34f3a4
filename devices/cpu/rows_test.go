package cpu_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var alongRows = graph.Attrs{"axes": -1, "keep_dims": true}

func (n *network) layerNorm(x *graph.Value) *graph.Value {
	channels := x.Shape[len(x.Shape)-1]
	wide := n.Cast(x, tensor.Float32)
	moments := n.Calls("moments", alongRows, wide)
	y := n.Mul(n.Sub(wide, moments[0]), n.Op("rsqrt", n.Add(moments[1], n.Like(wide, 1e-3))))
	return n.Cast(n.Add(n.Mul(y, n.weight(tensor.Float32, channels)), n.weight(tensor.Float32, channels)), x.DType)
}

// rowFormulas treat each row of x on its own.
var rowFormulas = map[string]func(n *network, x *graph.Value) *graph.Value{
	"layer norm of a sum": func(n *network, x *graph.Value) *graph.Value {
		return n.layerNorm(n.Add(x, n.Random(x.DType, x.Shape...)))
	},
	"rms norm": func(n *network, x *graph.Value) *graph.Value {
		scale := n.Op("rsqrt", n.Add(n.Call("mean", alongRows, n.Mul(x, x)), n.Like(x, 0.5)))
		return n.Mul(n.Mul(x, scale), n.weight(x.DType, x.Shape[2]))
	},
	"softmax": func(n *network, x *graph.Value) *graph.Value { return n.Op("softmax", x) },
	"norm beside a table of positions": func(n *network, x *graph.Value) *graph.Value {
		return n.layerNorm(n.Add(x, n.weight(x.DType, x.Shape[1:]...)))
	},
	"norm of a slice": func(n *network, x *graph.Value) *graph.Value {
		return n.layerNorm(n.Call("slice", graph.Attrs{"axis": 2, "begin": 3}, x))
	},
	"scaled by each row and by all": func(n *network, x *graph.Value) *graph.Value {
		centered := n.Sub(x, n.Call("mean", alongRows, x))
		return n.Mul(centered, n.Add(n.Op("mean", n.Mul(centered, centered)), n.Call("mean", alongRows, n.Mul(centered, x))))
	},
	"cross entropy": func(n *network, x *graph.Value) *graph.Value {
		labels := n.Uniform(tensor.Int32, x.Shape[:2], 0, float64(x.Shape[2]))
		labels = n.Select(n.Random(tensor.Bool, x.Shape[:2]...), labels, n.Like(labels, graph.Padding))
		return n.Op("softmax_cross_entropy", n.Add(x, n.weight(x.DType, x.Shape[2])), labels)
	},
}

// withGradients returns a step that gives y, and the gradients of x and the weights.
func (n *network) withGradients(t *testing.T, x, y *graph.Value) *graph.Graph {
	gradients, err := n.Gradients(y, n.Random(y.DType, y.Shape...), append([]*graph.Value{x}, n.weights...))
	must(t, err)
	return n.finish(t, append(gradients, y)...)
}

func (n *network) expectNearReference(t *testing.T, step *graph.Graph, threads int, tolerance float64) {
	t.Helper()
	got := n.outcome(t, open(t, cpu.Config{Threads: threads}), step)
	for at, want := range n.outcome(t, reference.New(), step) {
		if !(math.Abs(got[at]-want) <= tolerance*(1+math.Abs(want))) {
			t.Fatalf("element %d is %v, want %v", at, got[at], want)
		}
	}
}

// The shapes give a last band that is short, more rows than a partial sum takes, and rows longer than one.
func TestRowFormulasMatchReference(t *testing.T) {
	for name, formula := range rowFormulas {
		for i, c := range []struct {
			dtype     tensor.DType
			shape     tensor.Shape
			tolerance float64
		}{
			{tensor.Float32, tensor.Shape{3, 199, 13}, 1e-4},
			{tensor.Float32, tensor.Shape{2, 2, 4133}, 1e-4},
			{tensor.Float16, tensor.Shape{2, 3, 77}, 2e-2},
		} {
			t.Run(fmt.Sprint(name, c.dtype, c.shape), func(t *testing.T) {
				n := newNetwork()
				x := n.Op("neg", n.Call("transpose", graph.Attrs{"permutation": []int{1, 0, 2}}, n.Random(c.dtype, c.shape...)))
				n.expectNearReference(t, n.withGradients(t, x, formula(n, x)), 3-i, c.tolerance)
			})
		}
	}
}

func TestNormalizationIsOneKernelEachWay(t *testing.T) {
	for _, name := range []string{"layer norm of a sum", "rms norm"} {
		n := newNetwork()
		x := n.Random(tensor.Float32, 4, 32, 64)
		y := n.Op("tanh", n.dense(rowFormulas[name](n, x), 8))
		plan := n.plan(t, n.withGradients(t, x, y), 1)
		expectKernels(t, plan, "chains of "+name, 2, named("rows"))
		expectKernels(t, plan, "other passes of "+name, 0, loopsOver(x.Shape))
	}
}

func TestCrossEntropyAndItsGradientShareOnePass(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		t.Run(dtype.String(), func(t *testing.T) { testOnePassOverLogits(t, dtype) })
	}
}

func testOnePassOverLogits(t *testing.T, dtype tensor.DType) {
	n := newNetwork()
	logits := n.dense(n.Random(dtype, 64, 2), 4096)
	losses := n.Op("softmax_cross_entropy", n.Cast(logits, tensor.Float32), n.Uniform(tensor.Int32, tensor.Shape{64}, 0, 4096))
	weights := n.Op("abs", n.Random(tensor.Float32, 64))
	loss := n.Div(n.Sum(n.Mul(losses, weights)), n.Scale(n.Sum(weights), 2))
	executable, feeds := n.load(t, n.train(t, loss), 1)
	plan := executable.Plan()
	expectKernels(t, plan, "kernels with exp", 1, func(k devices.Kernel) bool { return slices.Contains(k.Ops, "exp") })
	if plan.ActivationBytes > logits.Bytes()*5/4 {
		t.Errorf("logits of %d bytes and their gradient take %d", logits.Bytes(), plan.ActivationBytes)
	}
	expectNoAllocations(t, executable, feeds, 4)
}

func TestComparedOneHotChecksItsIndices(t *testing.T) {
	n := newNetwork()
	indices := n.Values(tensor.Int32, tensor.Shape{4}, 0, graph.Padding, 1<<14, 5)
	executable, feeds := n.load(t, n.finish(t, n.Call("one_hot", graph.Attrs{"depth": 1 << 14}, indices)), 1)
	expectKernels(t, executable.Plan(), "stored one_hots", 0, named("one_hot"))
	var outside *graph.RangeError
	if _, err := executable.Run(t.Context(), feeds); !errors.As(err, &outside) || outside.Index != 1<<14 {
		t.Errorf("got %v, want an error for the third index", err)
	}
}
