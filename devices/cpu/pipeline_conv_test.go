package cpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func (n *network) convolveWith(x *graph.Value, size, stride, groups, filters int) *graph.Value {
	attrs := graph.Attrs{"padding": "same", "strides": stride, "groups": groups}
	return n.Call("conv2d", attrs, x, n.Add(n.weight(x.DType, size, size, x.Shape[3]/groups, filters), n.Like(x, -1.0/16)))
}

// bend is an activation with no kink, at which two roundings could give different gradients.
func (n *network) bend(x *graph.Value) *graph.Value { return n.Mul(x, n.Add(x, n.Like(x, 1))) }

// convBlocks take images of 8 channels.
var convBlocks = map[string]func(n *network, x *graph.Value) *graph.Value{
	"inverted residual": func(n *network, x *graph.Value) *graph.Value {
		y := n.bend(n.normalize(n.convolveWith(x, 1, 1, 1, 12)))
		y = n.bend(n.normalize(n.convolveWith(y, 3, 1, 12, 12)))
		return n.Add(n.normalize(n.convolveWith(y, 1, 1, 1, 8)), x)
	},
	"bias and pool": func(n *network, x *graph.Value) *graph.Value {
		y := n.bend(n.Add(n.convolveWith(x, 1, 1, 1, 8), n.weight(x.DType, 8)))
		return n.convolveWith(n.Call("avg_pool2d", graph.Attrs{"size": 3, "padding": "same"}, y), 3, 2, 4, 8)
	},
	"one filter on two branches": func(n *network, x *graph.Value) *graph.Value {
		filter := n.weight(x.DType, 1, 1, 8, 8)
		return n.Mul(n.Op("conv2d", x, filter), n.Op("conv2d", n.bend(x), filter))
	},
	"gate from each image's mean": func(n *network, x *graph.Value) *graph.Value {
		y := n.convolveWith(x, 3, 1, 8, 8)
		y = n.Mul(y, n.Call("mean", graph.Attrs{"axes": []int{1, 2}, "keep_dims": true}, n.bend(y)))
		rows := n.Reshape(n.convolveWith(y, 1, 1, 1, 8), tensor.Shape{x.Shape[0], x.Shape[1] * x.Shape[2], 8})
		return n.normalize(n.bend(rows))
	},
}

func hasPipedConv(k devices.Kernel) bool { return strings.HasPrefix(k.Name, "pipeline conv") }

// gradientsOf returns a block's step, whose outputs are its result and all gradients. The images have 512 KiB.
func gradientsOf(t *testing.T, dtype tensor.DType, block func(*network, *graph.Value) *graph.Value) (*network, *graph.Graph) {
	n := newNetwork()
	x := n.Random(dtype, 256/dtype.Size(), 16, 16, 8)
	y := block(n, x)
	gradients, err := n.Gradients(y, n.Random(dtype, y.Shape...), append(n.weights, x))
	must(t, err)
	gradients = slices.DeleteFunc(gradients, func(v *graph.Value) bool { return v == nil }) // of unused weights
	last := len(gradients) - 1
	return n, n.finish(t, append(n.Calls("all_reduce", nil, gradients[:last]...), gradients[last], y)...)
}

func (n *network) runTwoReplicas(t *testing.T, device devices.Device, g *graph.Graph) ([]*tensor.Tensor, devices.Plan) {
	for v, value := range n.Variables {
		must(t, device.Write(v, []*tensor.Tensor{value, value}))
	}
	executable, err := device.Compile(devices.Program{Replicas: []*graph.Graph{g, g}})
	must(t, err)
	outputs, err := executable.Run(t.Context(), []devices.Feed{n.Feed, n.Feed})
	must(t, err)
	return outputs[1], executable.Plan()
}

// expectNear allows an error of tolerance times the largest value of each output.
func expectNear(t *testing.T, got, want []*tensor.Tensor, tolerance float64) {
	t.Helper()
	for i := range want {
		values := want[i].Float64s()
		largest := max(1, slices.Max(values), -slices.Min(values))
		for element, x := range got[i].Float64s() {
			if !(math.Abs(x-values[element]) <= tolerance*largest) {
				t.Fatalf("element %d of output %d is %v, want %v", element, i, x, values[element])
			}
		}
	}
}

func TestPipedConvolutionsMatchReference(t *testing.T) {
	n, g := gradientsOf(t, tensor.Float32, convBlocks["inverted residual"])
	got, plan := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 2}), g)
	expectKernels(t, plan, "pipelines of three layers", 6, hasPipedConv)
	want, _ := n.runTwoReplicas(t, reference.New(), g)
	expectNear(t, got, want, 1e-4)
}

// More threads than images rule pipelines out, which gives the results to expect.
func TestPipedConvolutionsMatchSeparateKernels(t *testing.T) {
	for name, block := range convBlocks {
		for dtype, tolerance := range map[tensor.DType]float64{tensor.Float32: 1e-4, tensor.BFloat16: 3e-2} {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) {
				n, g := gradientsOf(t, dtype, block)
				want, separate := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 151}), g)
				expectKernels(t, separate, "pipelines on too many threads", 0, hasPipedConv)
				for _, threads := range []int{1, 3} {
					got, piped := n.runTwoReplicas(t, open(t, cpu.Config{Threads: threads}), g)
					if !slices.ContainsFunc(piped.Kernels, hasPipedConv) {
						t.Errorf("no convolution is in a pipeline on %d threads", threads)
					}
					expectNear(t, got, want, tolerance)
				}
			})
		}
	}
}

// randomImageLayers is a random graph over images of one shape, in which any value may have several readers.
func randomImageLayers(n *network, x *graph.Value) *graph.Value {
	values := []*graph.Value{x}
	pick := func() *graph.Value { return values[max(0, len(values)-1-n.Rand.IntN(2)*n.Rand.IntN(5))] }
	shared := n.weight(x.DType, 1, 1, 8, 8)
	layers := []func(x *graph.Value) *graph.Value{
		func(x *graph.Value) *graph.Value {
			return n.convolveWith(x, 1+2*n.Rand.IntN(2), 1, 1<<n.Rand.IntN(4), 8)
		},
		func(x *graph.Value) *graph.Value { return n.normalize(n.convolveWith(x, 3, 1, 1, 8)) },
		func(x *graph.Value) *graph.Value { return n.Add(n.Op("conv2d", x, shared), pick()) },
		func(x *graph.Value) *graph.Value { return n.Add(n.convolveWith(x, 1, 1, 1, 8), n.weight(x.DType, 8)) },
		func(x *graph.Value) *graph.Value {
			attrs := graph.Attrs{"size": []int{16, 16}, "strides": 2, "padding": "same"}
			return n.Call("conv2d_transpose", attrs, n.convolveWith(x, 3, 2, 1, 8), n.weight(x.DType, 2, 2, 8, 8))
		},
		func(x *graph.Value) *graph.Value {
			wide := n.convolveWith(n.Call("concat", graph.Attrs{"axis": 3}, n.bend(x), n.bend(pick())), 1, 1, 1, 16)
			gate := n.Op("sigmoid", n.Call("slice", graph.Attrs{"axis": 3, "begin": 8, "end": 16}, wide))
			return n.Mul(n.Call("slice", graph.Attrs{"axis": 3, "end": 8}, wide), gate)
		},
		func(x *graph.Value) *graph.Value {
			return n.Call("avg_pool2d", graph.Attrs{"size": 2, "strides": 1, "padding": "same"}, x)
		},
		func(x *graph.Value) *graph.Value {
			axes := [][]int{{0}, {3}, {1, 2}, {0, 1, 2}}[n.Rand.IntN(4)]
			return n.Sub(x, n.Call("mean", graph.Attrs{"axes": axes, "keep_dims": true}, pick()))
		},
		func(x *graph.Value) *graph.Value { return n.Add(n.Scale(x, 0.5), pick()) },
		func(x *graph.Value) *graph.Value { return n.Op("tanh", x) },
	}
	for range 4 + n.Rand.IntN(10) {
		values = append(values, layers[n.Rand.IntN(len(layers))](pick()))
	}
	return n.convolveWith(n.Add(values[len(values)-1], pick()), 1, 1, 1, 8)
}

func TestRandomPipelinesMatchSeparateKernels(t *testing.T) {
	seeds := uint64(2)
	if tooltest.Thorough() {
		seeds = 40
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n, g := gradientsOf(t, tensor.Float32, func(n *network, x *graph.Value) *graph.Value {
				n.Rand = rand.New(rand.NewPCG(seed, 0))
				return randomImageLayers(n, x)
			})
			want, _ := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 151}), g)
			got, _ := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 1 + int(seed%4)}), g)
			expectNear(t, got, want, 1e-3)
		})
	}
}

// Which thread takes which bands differs from run to run.
func TestPipedStepsRepeatTheirBits(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 67, 16, 16, 16)
	y := n.convolve(n.bend(n.normalize(n.convolve(x, 16))), 16)
	gradients, err := n.Gradients(y, n.Random(x.DType, y.Shape...), n.weights)
	must(t, err)
	executable, feeds := n.load(t, n.finish(t, gradients...), 1)
	expectKernels(t, executable.Plan(), "pipelines", 3, hasPipedConv)
	var first []byte
	for run := range 6 {
		outputs, err := executable.Run(t.Context(), feeds)
		must(t, err)
		var bits []byte
		for _, output := range outputs[0] {
			bits = append(bits, output.Data...)
		}
		if run == 0 {
			first = bits
		} else if !slices.Equal(bits, first) {
			t.Fatalf("run %d gives other bits", run)
		}
	}
}

func TestNormalizedLayersStoreOneValueEach(t *testing.T) {
	const layers = 6
	n := newNetwork()
	x := n.Random(tensor.Float32, 64, 16, 16, 16)
	for range layers {
		x = n.Op("relu", n.normalize(n.convolve(x, 16)))
	}
	executable, feeds := n.load(t, n.train(t, n.Sum(n.convolve(x, 1))), 1)
	if taken := executable.Plan().ActivationBytes; taken > (layers+3)*x.Bytes() {
		t.Errorf("%d layers of %d bytes take %d", layers, x.Bytes(), taken)
	}
	expectNoAllocations(t, executable, feeds, 2)
}

// The first rows of each image, which estimate its mean, are unlike the rest, and all values are far from zero.
func TestMomentsAfterConvolutionKeepTheirPrecision(t *testing.T) {
	n := newNetwork()
	x := n.Uniform(tensor.Float32, tensor.Shape{16, 32, 32, 8}, 1000, 1001)
	x = n.Add(x, n.Uniform(tensor.Float32, tensor.Shape{16, 32, 1, 1}, 0, 4))
	y := n.Call("conv2d", graph.Attrs{"groups": 8}, x, n.Fill(tensor.Type{DType: x.DType, Shape: tensor.Shape{1, 1, 1, 8}}, 2))
	g := n.finish(t, n.Calls("moments", graph.Attrs{"axes": []int{0, 1, 2}}, y)...)
	got, plan := n.runTwoReplicas(t, open(t, cpu.Config{Threads: 2}), g)
	expectKernels(t, plan, "pipelines", 1, hasPipedConv)
	want, _ := n.runTwoReplicas(t, reference.New(), g)
	expectNear(t, got, want, 2e-5)
}
