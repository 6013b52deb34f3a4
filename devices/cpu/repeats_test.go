package cpu_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (n *network) silu(x *graph.Value) *graph.Value { return n.Mul(x, n.Op("sigmoid", x)) }

// widened passes x through blocks that are wide within, and returns the size of one wide value too.
func (n *network) widened(x *graph.Value, blocks int, inner func(*graph.Value) *graph.Value) (y *graph.Value, wideBytes int) {
	for range blocks {
		wide := inner(n.dense(x, 256))
		x, wideBytes = n.Op("tanh", n.Scale(n.dense(wide, 2), 1.0/16)), wide.Bytes()
	}
	return x, wideBytes
}

func TestBackwardLoopsWriteTheInputsOfProductsAgain(t *testing.T) {
	const blocks = 6
	for name, inner := range map[string]func(*network, *graph.Value) *graph.Value{"silu": (*network).silu, "norm": (*network).layerNorm} {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			n := newNetwork()
			y, wideBytes := n.widened(n.Random(dtype, 2, 128, 2), blocks, func(x *graph.Value) *graph.Value {
				return n.Cast(inner(n, n.Cast(x, tensor.Float32)), dtype)
			})
			if plan := n.plan(t, n.train(t, n.Sum(y)), 1); plan.ActivationBytes > (blocks+3)*wideBytes {
				t.Errorf("%s in %v: %d blocks with values of %d bytes take %d", name, dtype, blocks, wideBytes, plan.ActivationBytes)
			}
		}
	}
}

func TestRepeatedInputsMatchReference(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 2, 128, 2)
	y, _ := n.widened(x, 1, n.silu)
	y, _ = n.widened(y, 1, n.layerNorm)
	n.expectNearReference(t, n.withGradients(t, x, y), 2, 1e-4)
}

// The gradient of a gradient's size makes a product of the first backward pass lead to the loops of the second.
func TestRepeatsCloseNoCycle(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 256, 2)
	y, _ := n.widened(x, 1, n.silu)
	gradients, err := n.Gradients(y, n.Random(y.DType, y.Shape...), n.weights[2:3])
	must(t, err)
	n.expectNearReference(t, n.withGradients(t, x, n.Op("mean", n.Mul(gradients[0], gradients[0]))), 2, 1e-4)
}
