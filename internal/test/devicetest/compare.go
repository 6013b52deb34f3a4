package devicetest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// How far a device may be from the reference is measured for each output: the graph
// is interpreted again with every rounded value disturbed by a few roundings of its
// dtype. That follows cancellation and amplification, and asks for exact results of
// integers and of ops that only move or choose values.
const (
	disturbedRuns = 3
	margin        = 3  // times the largest change that a disturbed run makes
	float32Slack  = 16 // roundings, for the polynomials of transcendental functions
)

// roundoff is the largest relative error of rounding to each floating-point dtype.
var roundoff = map[tensor.DType]float64{tensor.Float32: 0x1p-24, tensor.Float16: 0x1p-11, tensor.BFloat16: 0x1p-8}

// rounds leaves out host calls, which run the same code on every device, and the modes of scatter that only choose values.
func rounds(v *graph.Value) bool {
	chooses := v.Node.Op.Name == "scatter" && slices.Contains([]string{"update", "min", "max"}, v.Node.Attrs.Text("mode"))
	return v.DType.IsFloat() && !v.Node.Op.Exact && !chooses && v.Node.Op.Name != "host_call"
}

// expectation is the reference's outputs for a graph, with the error allowed in each.
type expectation struct {
	outputs    []*tensor.Tensor
	tolerances []float64
	// unstable is set when rounding alone changes an output so much that a fault could hide in it.
	unstable bool
}

func expect(t *testing.T, c *graphtest.Case, g *graph.Graph) expectation {
	t.Helper()
	oracle := reference.New()
	for v, value := range c.Variables {
		must(t, oracle.Write(v, []*tensor.Tensor{value}))
	}
	e := expectation{outputs: run(t, compile(t, oracle, g), c.Feed)[0], tolerances: make([]float64, len(g.Outputs))}
	coarsest := map[*graph.Value]float64{} // the largest roundoff on the way to a value
	for _, node := range g.Nodes {
		for _, output := range node.Outputs {
			if rounds(output) {
				coarsest[output] = roundoff[output.DType]
			}
			if output.DType.IsFloat() && node.Body() != nil {
				coarsest[output] = max(coarsest[output], coarsestIn(node.Body()))
			}
			for _, input := range node.Inputs {
				if output.DType.IsFloat() {
					coarsest[output] = max(coarsest[output], coarsest[input])
				}
			}
		}
	}
	changes := make([]float64, len(g.Outputs))
	for seed := range uint64(disturbedRuns) {
		it := runDisturbed(t, c, g, seed)
		for i, output := range g.Outputs {
			for at, x := range it.Value(output) {
				if change := math.Abs(x - e.outputs[i].At(at)); finite(change) {
					changes[i] = max(changes[i], change)
				}
			}
		}
	}
	for i, output := range g.Outputs {
		if coarsest[output] == 0 {
			continue
		}
		scale := max(magnitude(e.outputs[i]), 1)
		e.tolerances[i] = margin*changes[i] + (float32Slack*roundoff[tensor.Float32]+2*roundoff[output.DType])*scale
		e.unstable = e.unstable || e.tolerances[i] > 4*math.Sqrt(coarsest[output])*scale
	}
	return e
}

func coarsestIn(body *graph.Graph) (coarsest float64) {
	graph.Walk(body.Nodes, func(n *graph.Node, _ float64) {
		for _, output := range n.Outputs {
			coarsest = max(coarsest, roundoff[output.DType])
		}
	})
	return coarsest
}

func runDisturbed(t *testing.T, c *graphtest.Case, g *graph.Graph, seed uint64) *graph.Interpreter {
	t.Helper()
	it := c.Interpreter()
	it.Observe = func(node *graph.Node, results [][]float64) {
		for i, output := range node.Outputs {
			// Disturbed inputs stand for the roundings inside the ops that read them.
			if rounds(output) || node.Op.Name == "input" && output.DType == tensor.Float32 {
				results[i] = slices.Clone(results[i]) // a loop's result can be its input
				disturb(output, results[i], seed<<32+uint64(node.ID))
			}
		}
	}
	it.Start(g)
	must(t, it.Run(t.Context(), g.Nodes))
	return it
}

// disturb keeps equal values equal and whole numbers whole, as rounding does.
func disturb(v *graph.Value, values []float64, seed uint64) {
	terms := 1
	for _, input := range v.Node.Inputs {
		terms = max(terms, input.Shape.Size()/max(len(values), 1))
	}
	size := (float32Slack + math.Sqrt(float64(terms))) * roundoff[tensor.Float32]
	if v.DType.IsHalf() {
		size = 2 * roundoff[v.DType]
	}
	seed = graph.Mix(seed)
	for i, x := range values {
		if x != math.Trunc(x) {
			direction := float64(graph.Mix(math.Float64bits(x)^seed)&2) - 1
			values[i] = v.DType.Convert(x * (1 + direction*size))
		}
	}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func magnitude(t *tensor.Tensor) (largest float64) {
	for _, x := range t.Float64s() {
		if finite(x) {
			largest = max(largest, math.Abs(x))
		}
	}
	return largest
}

// check compares the device with the reference on the graph that computes outputs.
func check(t *testing.T, device devices.Device, c *graphtest.Case, outputs ...*graph.Value) {
	t.Helper()
	g := finish(t, c, outputs...)
	e := expect(t, c, g)
	if e.unstable {
		t.Fatalf("the case is too ill-conditioned to test anything: its tolerances are %v", e.tolerances)
	}
	e.check(t, device, c, g)
}

func (e expectation) check(t *testing.T, device devices.Device, c *graphtest.Case, g *graph.Graph) {
	t.Helper()
	got := evaluate(t, device, c, g)
	if len(got) != len(e.outputs) {
		t.Fatalf("got %d outputs, want %d", len(got), len(e.outputs))
	}
	for i, output := range g.Outputs {
		if err := differ(got[i], e.outputs[i], e.tolerances[i]); err != nil {
			t.Fatalf("output %d (%%%d): %v\n%s", i, output.Node.ID, err, listing(g))
		}
	}
}

// differ describes the first difference beyond tolerance. NaN equals NaN, and 0 equals -0.
func differ(got, want *tensor.Tensor, tolerance float64) error {
	if !got.Type().Equal(want.Type()) || len(got.Data) != len(want.Data) {
		return fmt.Errorf("got %v in %d bytes, want %v", got.Type(), len(got.Data), want.Type())
	}
	for i := range want.Shape.Size() {
		x, y := got.At(i), want.At(i)
		if agree := x == y || math.Abs(x-y) <= tolerance || math.IsNaN(x) && math.IsNaN(y); !agree {
			return fmt.Errorf("element %d of %v is %v, want %v within %.3g", i, want.Type(), x, y, tolerance)
		}
	}
	return nil
}

func sameValues(t *testing.T, what string, got, want []*tensor.Tensor) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d tensors, want %d", what, len(got), len(want))
	}
	for i := range want {
		if err := differ(got[i], want[i], 0); err != nil {
			t.Fatalf("%s, tensor %d: %v", what, i, err)
		}
	}
}

func sameBits(t *testing.T, what string, got, want []*tensor.Tensor) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(x, y *tensor.Tensor) bool { return bytes.Equal(x.Data, y.Data) }) {
		sameValues(t, what, got, want)
		t.Fatalf("%s: the values are equal, but not their bits", what)
	}
}

func listing(g *graph.Graph) string {
	var text strings.Builder
	for _, node := range g.Nodes {
		fmt.Fprintf(&text, "%%%d = %s", node.ID, node.Op.Name)
		for _, input := range node.Inputs {
			fmt.Fprintf(&text, " %%%d.%d", input.Node.ID, input.Index)
		}
		for _, output := range node.Outputs {
			fmt.Fprintf(&text, " -> %v", output.Type)
		}
		fmt.Fprintf(&text, " %.120s\n", node.Attrs.Key())
		if body := node.Body(); body != nil {
			for line := range strings.Lines(listing(body)) {
				text.WriteString("    " + line)
			}
		}
	}
	text.WriteString("return")
	for _, output := range g.Outputs {
		fmt.Fprintf(&text, " %%%d.%d", output.Node.ID, output.Index)
	}
	return text.String() + "\n"
}
