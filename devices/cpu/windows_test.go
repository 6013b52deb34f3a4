package cpu_test

import (
	"testing"

	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (n *network) slice(x *graph.Value, axis, begin, end int) *graph.Value {
	return n.Call("slice", graph.Attrs{"axis": axis, "begin": begin, "end": end}, x)
}

func (n *network) expectReference(t *testing.T, threads int, step *graph.Graph) {
	t.Helper()
	if at := n.firstMismatch(t, open(t, cpu.Config{Threads: threads}), step); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}

func TestGatesAreReadAndWrittenInPlace(t *testing.T) {
	n := newNetwork()
	const units = 24
	z := n.dense(n.Random(tensor.Float32, 5, 7, 3), 2*units)
	gated := n.Mul(n.Op("sigmoid", n.slice(z, 2, 0, units)), n.Op("tanh", n.slice(z, 2, units, 2*units)))
	step := n.train(t, n.Sum(gated))
	plan := n.plan(t, step, 1)
	expectKernels(t, plan, "slices", 0, named("slice"))
	expectKernels(t, plan, "concatenations", 0, named("concat"))
	n.expectReference(t, 2, step)
}

func TestWindowsMatchReference(t *testing.T) {
	for _, shape := range []tensor.Shape{{3, 5, 40}, {50, 6, 33}, {2, 7, 2100}} {
		n := newNetwork()
		x, width := n.Op("neg", n.Random(tensor.Float32, shape...)), shape[2]/3
		first, second := n.slice(x, 2, 1, 1+width), n.slice(x, 2, shape[2]-width, shape[2])
		position := n.slice(x, 1, 2, 3)
		half := n.slice(n.Cast(x, tensor.BFloat16), 2, 1, 1+width)
		flags := n.slice(n.Op("less", x, n.Like(x, 0)), 2, 2, 2+width)
		mean := func(v *graph.Value, axes ...int) *graph.Value { return n.Call("mean", graph.Attrs{"axes": axes}, v) }
		y := n.Op("tanh", n.Random(tensor.Float32, shape.With(2, 2*width)...))
		low, high := n.slice(y, 2, 0, width), n.slice(y, 2, width, 2*width)
		rotated := n.Concat(2, n.Sub(high, low), n.Mul(low, high)) // which may overwrite y
		n.expectReference(t, 3, n.finish(t,
			n.Mul(position, x), n.Op("neg", n.Reshape(position, tensor.Shape{shape[0], shape[2]})),
			n.Select(flags, n.Cast(half, tensor.Float32), n.Op("neg", n.slice(n.slice(x, 2, 1, shape[2]), 2, 2, 2+width))),
			mean(first, 0), mean(second, 1), mean(first, 2), mean(second, 0, 1, 2),
			n.Concat(0, n.Add(first, second), n.Sub(first, second)), n.Concat(1, n.Mul(first, second), n.Op("exp", first)),
			mean(rotated, 0),
		))
	}
}

func TestGradientsOfOverlappingSlicesMatchReference(t *testing.T) {
	n := newNetwork()
	x := n.weight(tensor.Float32, 6, 40)
	loss := n.Sum(n.Mul(x, x))
	for i, cut := range [][3]int{{1, 0, 8}, {1, 4, 12}, {1, 0, 8}, {1, 20, 30}, {1, 20, 25}, {1, 9, 9}, {0, 1, 3}, {0, 5, 6}} {
		loss = n.Add(loss, n.Sum(n.Op("sin", n.Scale(n.slice(x, cut[0], cut[1], cut[2]), float64(i+2)))))
	}
	gradients, err := n.Gradients(loss, n.Like(loss, 1), n.weights)
	must(t, err)
	n.expectReference(t, 2, n.finish(t, gradients...))
}
