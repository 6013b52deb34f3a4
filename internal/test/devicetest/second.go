package devicetest

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// testSecondGradients leaves out the element-wise ops, whose gradients are further ones.
func testSecondGradients(t *testing.T, device devices.Device) {
	for _, sample := range graphtest.Samples() {
		if graph.Lookup(sample.Op).Elementwise || !slices.Contains(sample.DTypes, tensor.Float32) {
			continue
		}
		t.Run(sample.Name(tensor.Float32), func(t *testing.T) {
			c, inputs, outputs := sample.Trace(tensor.Float32)
			first, err := c.Backward(c.Curved(outputs), inputs)
			must(t, err)
			second, err := c.Backward(first, inputs)
			must(t, err)
			if len(second) > 0 {
				check(t, device, c, slices.Concat(second, first)...)
			}
		})
	}
	t.Run("all_gather over replicas", func(t *testing.T) { testGatheredGradients(t, device) })
}

// testGatheredGradients differentiates the sum over two replicas of weights * gathered², twice.
func testGatheredGradients(t *testing.T, device devices.Device) {
	vector := func(values ...float64) *tensor.Tensor {
		return tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(values)}, values)
	}
	var b graph.Builder
	x := b.Input("x", vector(0, 0).Type(), true)
	weights := b.Input("weights", vector(0, 0, 0, 0).Type(), true)
	gathered := b.Call("all_gather", graph.Attrs{"replicas": 2}, x)
	first, err := b.Gradients(b.Mul(gathered, gathered), weights, list(x))
	must(t, err)
	second, err := b.Gradients(first[0], b.Fill(x.Type, 1), list(x))
	must(t, err)
	g, err := b.Finish(slices.Concat(first, second), nil)
	must(t, err)
	got := run(t, compile(t, device, g, g),
		devices.Feed{"x": vector(1, 2), "weights": vector(1, 2, 3, 4), graph.ReplicaInput: tensor.Scalar(tensor.Int32, 0)},
		devices.Feed{"x": vector(3, 4), "weights": vector(10, 20, 30, 40), graph.ReplicaInput: tensor.Scalar(tensor.Int32, 1)})
	sameValues(t, "replica 0", got[0], []*tensor.Tensor{vector(22, 88), vector(22, 44)})
	sameValues(t, "replica 1", got[1], []*tensor.Tensor{vector(198, 352), vector(66, 88)})
}
