package cpu_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// tangle is a long random step over square matrices. As any value fits any op, it offers the most
// chances to fuse into a cycle, or to overwrite what is still needed.
type tangle struct {
	*network
	side   int
	values []*graph.Value
}

func (g *tangle) pick() *graph.Value {
	if g.Rand.IntN(3) > 0 {
		return g.values[len(g.values)-1-g.Rand.IntN(3)]
	}
	return g.values[g.Rand.IntN(len(g.values))]
}

func (g *tangle) product(x, y *graph.Value) *graph.Value {
	return g.Call("matmul", graph.Attrs{"transpose_a": g.Rand.IntN(2) == 0}, x, y)
}

// next keeps values near 1, so that one tolerance fits all.
func (g *tangle) next() *graph.Value {
	x, y, side := g.pick(), g.pick(), g.side
	squash := func(v *graph.Value) *graph.Value { return g.Op("tanh", g.Scale(v, 2/float64(side))) }
	switch axis := g.Rand.IntN(2); g.Rand.IntN(19) {
	case 0:
		return squash(g.product(x, g.values[0]))
	case 1:
		return squash(g.Add(g.product(x, g.values[axis]), y))
	case 2:
		return squash(g.Add(g.product(x, y), g.product(g.pick(), g.pick())))
	case 3:
		return squash(g.Add(g.product(x, g.values[0]), g.Call("mean", graph.Attrs{"axes": 0}, y)))
	case 4:
		return squash(g.Sub(x, g.Call("max", graph.Attrs{"axes": axis, "keep_dims": true}, y)))
	case 5:
		return squash(g.Add(x, g.Call("slice", graph.Attrs{"axis": axis, "begin": 1, "end": 2}, y)))
	case 6:
		return g.Reshape(g.Op("neg", g.Reshape(x, tensor.Shape{side * side})), x.Shape)
	case 7:
		return g.Scatter("update", x, g.Uniform(tensor.Int32, tensor.Shape{side}, 0, float64(side)), y)
	case 8:
		return g.Scale(g.Op("all_reduce", x), 0.5)
	case 9:
		return g.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, x)
	case 10:
		return g.Op("sin", x)
	case 11, 12:
		return g.Op("maximum", x, g.Op("neg", y))
	case 13:
		return g.Call("softmax", graph.Attrs{"axis": axis}, x)
	case 14: // without its axis, a row's mean lands on a column
		return g.Scale(g.Sub(x, g.Call("mean", graph.Attrs{"axes": 1, "keep_dims": axis == 0}, y)), 0.5)
	case 15:
		return g.Mul(x, g.Op("mean", y))
	}
	return g.Scale(g.Add(x, y), 0.5)
}

func newTangle(t *testing.T, seed uint64, side int) (*tangle, *graph.Graph) {
	g := &tangle{network: &network{Case: graphtest.NewCase(seed)}, side: side}
	for range 6 {
		g.values = append(g.values, g.state(side, side))
	}
	variables := slices.Clone(g.values)
	g.values = append(g.values, g.Random(tensor.Float32, side, side))
	for range 5 + g.Rand.IntN(150) {
		g.values = append(g.values, g.next())
	}
	for _, v := range variables[1:] {
		value := g.pick()
		if value.PerReplica {
			value = g.Op("all_reduce", value)
		}
		g.assign(v, value)
	}
	return g, g.finish(t, g.pick(), g.pick(), g.pick())
}

// outcome runs step once on two replicas, and returns the outputs and the new values of the variables.
func (n *network) outcome(t *testing.T, device devices.Device, step *graph.Graph) (values []float64) {
	for v, value := range n.Variables {
		must(t, device.Write(v, []*tensor.Tensor{value, value}))
	}
	reversed := devices.Feed{}
	for name, value := range n.Feed {
		elements := value.Float64s()
		slices.Reverse(elements)
		reversed[name] = tensor.FromFloat64s(value.DType, value.Shape, elements)
	}
	executable, err := device.Compile(devices.Program{Replicas: []*graph.Graph{step, step}})
	must(t, err)
	outputs, err := executable.Run(t.Context(), []devices.Feed{n.Feed, reversed})
	must(t, err)
	for _, output := range slices.Concat(outputs...) {
		values = append(values, output.Float64s()...)
	}
	for _, update := range step.Updates {
		value, err := device.Read(update.Variable, 1)
		must(t, err)
		values = append(values, value.Float64s()...)
	}
	return values
}

// firstMismatch returns the first element of the outcome on which the two devices differ, or -1.
func (n *network) firstMismatch(t *testing.T, device devices.Device, step *graph.Graph) int {
	got := n.outcome(t, device, step)
	for i, want := range n.outcome(t, reference.New(), step) {
		if near := math.Abs(got[i]-want) <= 1e-5*(1+math.Abs(want)); !near {
			return i
		}
	}
	return -1
}

func TestTangledStepsMatchReference(t *testing.T) {
	device := open(t, cpu.Config{Threads: 2})
	for seed := range uint64(150) {
		side := 4
		if seed%10 == 0 {
			side = 96 // which makes the replicas' loops large enough to run side by side
		}
		g, step := newTangle(t, seed, side)
		if at := g.firstMismatch(t, device, step); at >= 0 {
			t.Errorf("seed %d: element %d differs", seed, at)
		}
	}
}

func TestTrainingMatchesReference(t *testing.T) {
	n := newNetwork()
	step := n.train(t, n.classifier(tensor.Float32, 8))
	if at := n.firstMismatch(t, open(t, cpu.Config{Threads: 2}), step); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}

// The sizes give several tasks, blocks of rows and runs, none of which ends where a line does.
func TestNarrowMovesAndIntegerOpsMatchReference(t *testing.T) {
	n := newNetwork()
	var results []*graph.Value
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Bool} {
		x := n.Random(dtype, 7001, 3)
		first, rest := n.Call("slice", graph.Attrs{"axis": 1, "end": 1}, x), n.Call("slice", graph.Attrs{"axis": 1, "begin": 1}, x)
		results = append(results, n.Concat(1, rest, first))
		if dtype != tensor.Bool {
			results = append(results, n.Call("argmax", graph.Attrs{"axis": 1}, n.Random(dtype, 50, 203)))
		}
	}
	distance := n.Sub(n.Uniform(tensor.Int32, tensor.Shape{3, 23, 1}, -99, 99), n.Uniform(tensor.Int32, tensor.Shape{3, 1, 131}, -99, 99))
	overflowing := n.Mul(distance, n.Like(distance, 1<<25))
	results = append(results, overflowing, n.Select(n.Op("less", distance, n.Like(distance, 5)), distance, overflowing))
	if at := n.firstMismatch(t, open(t, cpu.Config{Threads: 4}), n.finish(t, results...)); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}

func TestLargeTransposesMatchReference(t *testing.T) {
	n := newNetwork()
	var results []*graph.Value
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.Int64, tensor.Bool} {
		x := n.Random(dtype, 9, 35, 3, 19)
		for _, permutation := range [][]int{{0, 3, 1, 2}, {3, 2, 1, 0}, {2, 3, 0, 1}, {1, 0, 2, 3}} {
			results = append(results, n.Call("transpose", graph.Attrs{"permutation": permutation}, x))
		}
	}
	if at := n.firstMismatch(t, open(t, cpu.Config{Threads: 3}), n.finish(t, results...)); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}
