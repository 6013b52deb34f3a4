package pjrt_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/cudatest"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// withGradients returns the program of outputs and their gradients.
func withGradients(t *testing.T, c *graphtest.Case, sources []*graph.Value, outputs ...*graph.Value) devices.Program {
	t.Helper()
	gradients, err := c.Backward(outputs, sources)
	tooltest.Check(t, err)
	g, err := c.Finish(append(gradients, outputs...), nil)
	tooltest.Check(t, err)
	return devices.Program{Replicas: []*graph.Graph{g}}
}

func TestH100CompilesEveryOp(t *testing.T) {
	card := cudatest.Open(t)
	seen := map[string]bool{}
	for _, sample := range graphtest.Samples() {
		isForGPUs := slices.Contains([]string{"max_pool2d", "gather", "gather_along", "merge_rows"}, sample.Op)
		for _, dtype := range sample.DTypes {
			if !cudatest.Everything() && (!isForGPUs || seen[sample.Op]) {
				continue
			}
			seen[sample.Op] = true
			t.Run(sample.Name(dtype), func(t *testing.T) {
				c, inputs, outputs := sample.Trace(dtype)
				_, err := cudatest.Compile(card, withGradients(t, c, inputs, outputs...))
				tooltest.Check(t, err)
			})
		}
	}
}

func TestH100CompilesCollectivesAndLoops(t *testing.T) {
	card := cudatest.Open(t)
	parts := []string{"long_loops"} // which the host drives
	if cudatest.Everything() {
		parts = append(parts, "replicas", "body_replicas", "host_call", "loops", "branches", "variables", "casts", "sorting")
	}
	devicetest.Run(t, func() (devices.Device, error) { return &cudatest.Device{Device: reference.New(), Card: card}, nil }, parts...)
}

func TestH100MultipliesInSixteenBits(t *testing.T) {
	card := cudatest.Open(t)
	for dtype, name := range map[tensor.DType]string{tensor.BFloat16: "bf16", tensor.Float16: "f16"} {
		c := graphtest.NewCase(1)
		var sources, outputs []*graph.Value
		add := func(op string, attrs graph.Attrs, x, y tensor.Shape) {
			operands := []*graph.Value{c.Random(dtype, x...), c.Random(dtype, y...)}
			sources = append(sources, operands...)
			outputs = append(outputs, c.Call(op, attrs, operands...))
		}
		add("conv2d", graph.Attrs{"padding": "same"}, tensor.Shape{4, 12, 12, 16}, tensor.Shape{3, 3, 16, 32})
		add("conv2d", graph.Attrs{"padding": "same", "strides": 2}, tensor.Shape{4, 12, 12, 16}, tensor.Shape{3, 3, 16, 24})
		add("conv2d", graph.Attrs{"padding": "same", "groups": 16}, tensor.Shape{4, 12, 12, 16}, tensor.Shape{3, 3, 1, 16})
		add("matmul", nil, tensor.Shape{256, 128}, tensor.Shape{128, 512})
		instructions, err := cudatest.Compile(card, withGradients(t, c, sources, outputs...))
		tooltest.Check(t, err)
		products := 0
		for _, i := range instructions {
			if i.Op == "dot" || i.Op == "convolution" || strings.HasPrefix(i.Op, "__cu") {
				products++
				t.Log(i)
				if i.Operands[0] != name || i.Operands[1] != name {
					t.Errorf("%v operands reach %s", dtype, i)
				}
			}
		}
		if want := 3 * len(outputs); products != want {
			t.Errorf("in %v there are %d products, want %d", dtype, products, want)
		}
	}
}

func TestH100CompilesFusedAttention(t *testing.T) {
	card := cudatest.Open(t)
	c := graphtest.NewCase(1)
	q, k, v := c.Random(tensor.BFloat16, 2, 4, 128, 64), c.Random(tensor.BFloat16, 2, 4, 128, 64), c.Random(tensor.BFloat16, 2, 4, 128, 64)
	scores := c.Call("matmul", graph.Attrs{"transpose_b": true}, q, k)
	masked := c.Select(c.Random(tensor.Bool, 2, 1, 1, 128), scores, c.Like(scores, -1e9))
	y := c.Op("matmul", c.Op("softmax", masked), v)
	instructions, err := cudatest.Compile(card, withGradients(t, c, []*graph.Value{q, k, v}, y))
	tooltest.Check(t, err)
	for _, want := range []string{
		"__cudnn$fmhaScaleBiasSoftmax(bf16, bf16, bf16, bf16)",
		"__cudnn$fmhaScaleBiasSoftmaxBackward(bf16, bf16, bf16, f32, bf16, bf16, bf16)",
	} {
		if !slices.ContainsFunc(instructions, func(i cudatest.Instruction) bool { return i.String() == want }) {
			t.Errorf("there is no %s", want)
		}
	}
}

func TestH100CheckCanFail(t *testing.T) {
	card := cudatest.Open(t)
	// This is valid StableHLO, so only the GPU's own stage of the compiler can refuse it.
	const unknownCall = `func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
		%y = stablehlo.custom_call @no_such_kernel(%x) : (tensor<2xf32>) -> tensor<2xf32>
		return %y : tensor<2xf32> }`
	if _, err := pjrt.CompileText(card, unknownCall); err == nil || !strings.Contains(err.Error(), "no_such_kernel") {
		t.Errorf("got %v for a call of a kernel that does not exist", err)
	}

	c := graphtest.NewCase(1)
	sums := c.Scatter("add", c.Random(tensor.Float32, 9, 4), c.Values(tensor.Int32, tensor.Shape{50}, 1), c.Random(tensor.Float32, 50, 4))
	forCPUs, err := pjrt.StableHLO(withGradients(t, c, nil, sums))
	tooltest.Check(t, err)
	module, err := pjrt.CompileText(card, forCPUs)
	tooltest.Check(t, err)
	if _, err := cudatest.Inspect(module); err == nil || !strings.Contains(err.Error(), "XLA has added") {
		t.Errorf("got %v for a scatter at repeated indices", err)
	}
}
