// Package attention puts cuDNN's fused kernel in place of the attention in a graph whose gradients have been taken.
//
// The cpu device's kernel runs whatever ops it finds between two products. cuDNN's has one formula, so this package must prove
// that a graph computes that formula. find.go follows the ops from a softmax to the product on each side of it, and masks.go
// says what their masks and biases are. gradient.go takes the gradient of those ops again, and looks for the very same nodes in
// the graph. rewrite.go then builds the calls, and verify.go tries a kernel on a device. What is not proven stays as it is.
package attention

import (
	"math"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The ops have the operands and results of XLA's custom calls. With B rows, H heads, G heads of keys, T queries, S keys and a
// width of D, q is [B, T, H, D], and k and v are [B, S, G, D]. Head h reads the keys of head h / (H / G).
var (
	// Forward maps q, k, v and the bias, if there is one, to the output [B, H, T, D]. If gradients follow, it also gives
	// the logsumexp of each row of scores, [B, H, T] in float32.
	Forward = &graph.Op{Name: "cudnn_attention", Internal: true}
	// Backward maps q, k, v, the logsumexp, the output's gradient, the bias if there is one, and the output to the gradients of
	// q, k, v and perhaps the bias. It takes the output and its gradient in q's shape, and gives gradients with the heads first.
	Backward = &graph.Op{Name: "cudnn_attention_grad", Internal: true}
)

// Kernel is softmax(Scale q k^T + bias) v.
type Kernel struct {
	DType                                        tensor.DType
	Batch, Heads, KeyHeads, Queries, Keys, Width int
	Scale                                        float64
	// Causal hides the keys after each query.
	Causal bool
	// The bias is [BiasBatch, BiasHeads, Queries, Keys]. Both are 0 if there is none.
	BiasBatch, BiasHeads int
	// Gradients says that a Backward node follows, and BiasGradient that it also gives the bias's.
	Gradients, BiasGradient bool
}

// KernelOf returns the kernel of a Forward or Backward node.
func KernelOf(n *graph.Node) Kernel { return n.Attrs["kernel"].(Kernel) }

// HasBias reports whether the bias is among the operands.
func (k Kernel) HasBias() bool { return k.BiasBatch > 0 }

func (k Kernel) biasShape() tensor.Shape {
	return tensor.Shape{k.BiasBatch, k.BiasHeads, k.Queries, k.Keys}
}

const (
	// hiddenBias hides a key. cuDNN mishandles the difference of two huge scores, and JAX keeps to this power of two.
	hiddenBias = -(1 << 41)
	// fewestKeys is the length below which whole scores cost nothing.
	fewestKeys = 16
	// widestHead is cuDNN's limit from Hopper on. Earlier cards stop at 128, which Verify finds out.
	widestHead = 256
	// mostBlocks is CUDA's limit on the further axes of a grid.
	mostBlocks = 65535
)

// isSupported holds the conditions that do not depend on the card or on cuDNN's version.
func (k Kernel) isSupported() bool {
	if k.HasBias() {
		// float16 has no number that is sure to outweigh a score.
		isEven := k.Queries%2 == 0 && k.Keys%2 == 0
		if k.DType != tensor.BFloat16 || k.Gradients && !isEven || k.biasShape().Size() > math.MaxInt32 {
			return false
		}
	}
	largest := tensor.Shape{k.Batch, k.Heads, max(k.Queries, k.Keys), k.Width}
	isInRange := largest.Size() > 0 && largest.Size() <= math.MaxInt32 && max(k.Batch, k.Heads) <= mostBlocks
	hasUsualScale := k.Scale >= 0x1p-20 && k.Scale <= 0x1p20
	hasKernelShape := k.Width%8 == 0 && k.Width <= widestHead && k.Queries > 1 && k.Keys >= fewestKeys
	return k.DType.IsHalf() && hasKernelShape && isInRange && hasUsualScale
}

// operands are those of the forward call, and its results once it is made.
type operands struct {
	q, k, v, bias     *graph.Value
	output, logSumExp *graph.Value
}

func (k Kernel) add(b *graph.Builder, op *graph.Op, inputs []*graph.Value, results []tensor.Type) []*graph.Value {
	n := &graph.Node{Op: op, Attrs: graph.Attrs{"kernel": k}, Origin: b.Origin}
	for _, t := range results {
		n.Outputs = append(n.Outputs, &graph.Value{Type: t})
	}
	return b.Copy(n, inputs)
}

func (k Kernel) byHead(heads, length int) tensor.Type {
	return tensor.Type{DType: k.DType, Shape: tensor.Shape{k.Batch, heads, length, k.Width}}
}

// forward adds the forward call, and fills in its results.
func (k Kernel) forward(b *graph.Builder, o *operands) {
	inputs := []*graph.Value{o.q, o.k, o.v}
	if k.HasBias() {
		inputs = append(inputs, o.bias)
	}
	types := []tensor.Type{k.byHead(k.Heads, k.Queries)}
	if k.Gradients {
		types = append(types, tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{k.Batch, k.Heads, k.Queries}})
	}
	results := k.add(b, Forward, inputs, types)
	o.output = results[0]
	if k.Gradients {
		o.logSumExp = results[1]
	}
}

// backward adds the backward call for a gradient in the shape of the output.
func (k Kernel) backward(b *graph.Builder, o *operands, outputGradient *graph.Value) []*graph.Value {
	inputs := []*graph.Value{o.q, o.k, o.v, o.logSumExp, swapHeads(b, outputGradient)}
	if k.HasBias() {
		inputs = append(inputs, o.bias)
	}
	inputs = append(inputs, swapHeads(b, o.output))
	types := []tensor.Type{k.byHead(k.Heads, k.Queries), k.byHead(k.KeyHeads, k.Keys), k.byHead(k.KeyHeads, k.Keys)}
	if k.BiasGradient {
		types = append(types, o.bias.Type)
	}
	return k.add(b, Backward, inputs, types)
}

// swapHeads turns [B, H, T, D] into [B, T, H, D], and back.
func swapHeads(b *graph.Builder, x *graph.Value) *graph.Value {
	return b.Call("transpose", graph.Attrs{"permutation": []int{0, 2, 1, 3}}, x)
}
