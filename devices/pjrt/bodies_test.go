package pjrt

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// tinyBudget makes the host drive all but the smallest loops.
var tinyBudget = budget{nodes: 12, operations: 1 << 30}

func TestDeviceWithDrivenLoops(t *testing.T) {
	library := tooltest.PJRT(t)
	parts := []string{"body_errors"}
	if tooltest.Thorough() {
		parts = append(parts, "loops", "body_replicas")
	}
	devicetest.Run(t, func() (devices.Device, error) {
		opened, _, err := New(Config{Library: library, Replicas: 3})
		if err == nil {
			opened.(*device).budget = tinyBudget
		}
		return opened, err
	}, parts...)
}

func kernelNames(e devices.Executable) (names []string) {
	for _, k := range e.Plan().Kernels {
		names = append(names, strings.Repeat("  ", k.Depth)+k.Name)
	}
	return names
}

func TestALongLoopGivesTheSameInPieces(t *testing.T) {
	c := graphtest.NewCase(1)
	first := []*graph.Value{c.Random(tensor.Int32, 2)}
	scan := graph.Scan{Length: 11, Reverse: true, Carries: first, Sequences: []*graph.Value{c.Random(tensor.Int32, 11, 2)}}
	outputs := devicetest.Scan(t, &c.Builder, scan, func(loop *graph.Loop) (carries, outputs []*graph.Value) {
		return []*graph.Value{c.Sub(loop.Slices[0], loop.Carries[0])}, []*graph.Value{c.Mul(loop.Carries[0], loop.Turn)}
	})
	for _, turns := range []float64{3, 20} {
		last := devicetest.While(t, &c.Builder, c.Values(tensor.Int32, nil, turns), 7, first, func(loop *graph.Loop) []*graph.Value {
			return []*graph.Value{c.Add(loop.Carries[0], loop.Turn)}
		})
		outputs = append(outputs, last...)
	}
	g, err := c.Finish(outputs, nil)
	must(t, err)

	run := func(loops budget) (kernels []string, results []*tensor.Tensor) {
		d := open(t, 1)
		d.budget = loops
		executable, err := d.Compile(devices.Program{Replicas: []*graph.Graph{g}})
		must(t, err)
		outputs, err := executable.Run(t.Context(), []devices.Feed{c.Feed})
		must(t, err)
		return kernelNames(executable), outputs[0]
	}
	kernels, want := run(cpuBudget)
	if !slices.Equal(kernels, []string{"xla program"}) {
		t.Errorf("short loops run as %q", kernels)
	}
	kernels, got := run(tinyBudget)
	inPieces := []string{"host control flow", "  xla program", "  xla program"}
	if !slices.Equal(kernels, slices.Concat([]string{"xla program"}, inPieces, inPieces, inPieces)) {
		t.Errorf("long loops run as %q", kernels)
	}
	for i := range want {
		if !slices.Equal(got[i].Data, want[i].Data) {
			t.Errorf("output %d is %v, want %v", i, got[i].Float64s(), want[i].Float64s())
		}
	}
}

// The factor of a matrix that is not positive definite is an error, which shows whether the host computed it.
func TestABranchThatIsNotTakenDoesNoWorkOnTheHost(t *testing.T) {
	d, c := open(t, 2), graphtest.NewCase(1)
	v := &graph.Variable{Name: "v", Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{1, 1}}}
	old, taken := c.Variable(v), c.Input("taken", tensor.Type{DType: tensor.Bool}, false)
	next := devicetest.If(&c.Builder, taken, old, func() *graph.Value {
		factor := c.Op("cholesky", c.Op("neg", old))
		c.Origin.OnHost = true
		defer func() { c.Origin.OnHost = false }()
		return c.Add(factor, factor)
	})
	g, err := c.Finish(nil, []graph.Update{{Variable: v, Value: next}})
	must(t, err)
	executable, err := d.Compile(devices.Program{Replicas: []*graph.Graph{g, g}})
	must(t, err)
	want := []string{"host control flow", "  xla program", "  host op", "  outside scope", "xla program"}
	if got := kernelNames(executable); !slices.Equal(got, want) {
		t.Errorf("the plan is %q", got)
	}
	step := func(taken float64) error {
		feed := devices.Feed{"taken": tensor.Scalar(tensor.Bool, taken)}
		_, err := executable.Run(t.Context(), []devices.Feed{feed, feed})
		return err
	}
	must(t, d.Write(v, slices.Repeat([]*tensor.Tensor{tensor.FromFloat64s(v.DType, v.Shape, []float64{-9})}, 2)))
	must(t, step(1))
	must(t, step(0))
	value, err := d.Read(v, 1)
	must(t, err)
	if value.At(0) != 6 || d.client.Buffers() != 4 {
		t.Errorf("got %v in %d buffers, want 6 in 4: each replica's variable and its small input", value.At(0), d.client.Buffers())
	}
	mustMention(t, step(1), "positive definite")
}

func TestReplicasShareAHostOpOnlyOnEqualInputs(t *testing.T) {
	var b graph.Builder
	matrix := func(x float64) *tensor.Tensor {
		return tensor.FromFloat64s(tensor.Float32, tensor.Shape{1, 1}, []float64{x})
	}
	g, err := b.Finish([]*graph.Value{b.Op("cholesky", b.Input("x", matrix(0).Type(), true))}, nil)
	must(t, err)
	executable, err := open(t, 3).Compile(devices.Program{Replicas: []*graph.Graph{g, g, g}})
	must(t, err)
	outputs, err := executable.Run(t.Context(), []devices.Feed{{"x": matrix(4)}, {"x": matrix(4)}, {"x": matrix(9)}})
	must(t, err)
	if outputs[0][0].At(0) != 2 || outputs[1][0] != outputs[0][0] || outputs[2][0].At(0) != 3 {
		t.Errorf("got %v", outputs)
	}
}
