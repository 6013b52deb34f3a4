package cpu

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func simplifyElementwise(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	if !n.Op.Elementwise {
		return nil
	}
	result := foldLiterals(b, n, in)
	if result == nil {
		result = beforeBroadcast(b, n, in)
	}
	if result == nil {
		result = applyIdentity(b, n, in)
	}
	if result == nil {
		return nil
	}
	return b.BroadcastTo(result, n.Outputs[0].Shape)
}

func foldLiterals(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	var operands [3]float64
	for i, v := range in {
		operand, known := literalValue(v)
		if !known {
			return nil
		}
		operands[i] = operand
	}
	return b.Scalar(n.Outputs[0].DType, n.Op.Scalar(operands[0], operands[1], operands[2]))
}

// beforeBroadcast applies n to operands that have not been repeated yet.
func beforeBroadcast(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	if !slices.ContainsFunc(in, func(v *graph.Value) bool { return operandOf("broadcast_to", v) != nil }) {
		return nil
	}
	in = slices.Clone(in)
	for i, v := range in {
		small := operandOf("broadcast_to", v)
		if small != nil {
			in[i] = small
		}
	}
	return b.Call(n.Op.Name, n.Attrs, in...)
}

// applyIdentity uses laws such as x * 1 = x. There is none for x + 0, which is not x for x = -0.
func applyIdentity(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	switch n.Op.Name {
	case "mul", "and":
		return operandOtherThan(1, in)
	case "add":
		if sum := gradientsBeforeReshape(b, n, in); sum != nil {
			return sum
		}
		return biasBeforeReshape(b, in[0], in[1])
	case "or":
		return operandOtherThan(0, in)
	case "div":
		if isLiteral(in[1], 1) {
			return in[0]
		}
		if isSoftmaxTotal(in[1]) && in[1].Shape.Size() < in[0].Shape.Size() {
			return b.Mul(in[0], b.Div(b.Like(in[1], 1), in[1]))
		}
	case "neg", "not":
		return operandOf(n.Op.Name, in[0])
	case "pow":
		return expandPower(b, in[0], in[1])
	case "select":
		if isLiteral(in[0], 1) || in[1] == in[2] {
			return in[1]
		}
		if isLiteral(in[0], 0) {
			return in[2]
		}
	case "cast":
		dtype := n.Outputs[0].DType
		if in[0].DType == dtype {
			return in[0]
		}
		x := operandOf("cast", in[0])
		if x != nil && fitsIn(x.DType, in[0].DType) {
			return b.Cast(x, dtype)
		}
	}
	return nil
}

// isSoftmaxTotal reports whether v is the sum of exp(x - max(x)) in float32. That is at least 1, so its reciprocal can stand in for it.
func isSoftmaxTotal(v *graph.Value) bool {
	exps := operandOf("sum", v)
	if exps == nil || v.DType != tensor.Float32 {
		return false
	}
	shifted := operandOf("exp", exps)
	if shifted == nil || shifted.Node.Op.Name != "sub" {
		return false
	}
	x, largest := shifted.Node.Inputs[0], shifted.Node.Inputs[1]
	return operandOf("max", largest) == x && v.Node.Attrs.Bool("keep_dims") && largest.Node.Attrs.Key() == v.Node.Attrs.Key()
}

// biasBeforeReshape brings a bias next to its product, whose rows were [batch, time], say.
func biasBeforeReshape(b *graph.Builder, x, bias *graph.Value) *graph.Value {
	isRow := len(bias.Shape) == 2 && bias.Shape[0] == 1 && x.Shape.Size() > bias.Shape.Size()
	if isRow && graph.Underlying(x).Node.Op.Name == "dot" {
		return b.Add(x, b.Reshape(bias, bias.Shape[1:]))
	}
	product := operandOf("reshape", x)
	if product == nil || product.Node.Op.Name != "dot" || len(x.Shape) == 0 ||
		!bias.Shape.Equal(x.Shape[len(x.Shape)-1:]) || !bias.Shape.Equal(product.Shape[1:]) {
		return nil
	}
	return b.Reshape(b.Add(product, bias), x.Shape)
}

// gradientsBeforeReshape brings the sum of an input's gradients next to their products, so that one adds to the other's result.
func gradientsBeforeReshape(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	x, y := operandOf("reshape", in[0]), operandOf("reshape", in[1])
	if !n.Origin.Backward || x == nil || y == nil || !x.Shape.Equal(y.Shape) || !in[0].Shape.Equal(in[1].Shape) {
		return nil
	}
	if len(x.Shape) != 2 || operandOf("dot", x) == nil && operandOf("dot", y) == nil {
		return nil
	}
	return b.Reshape(b.Add(x, y), in[0].Shape)
}

func operandOtherThan(neutral float64, in []*graph.Value) *graph.Value {
	for i, v := range in {
		if isLiteral(v, neutral) {
			return in[1-i]
		}
	}
	return nil
}

// fitsIn reports whether every value of type narrow is also one of type wide.
func fitsIn(narrow, wide tensor.DType) bool {
	return narrow == tensor.Bool || narrow.IsHalf() && wide == tensor.Float32 || narrow == tensor.Int32 && wide == tensor.Int64
}

// expandPower turns small whole powers, which have no vector form, into products.
func expandPower(b *graph.Builder, x, exponent *graph.Value) *graph.Value {
	const mostFactors = 4
	for factors := -mostFactors; factors <= mostFactors; factors++ {
		if factors == 0 || !isLiteral(exponent, float64(factors)) {
			continue
		}
		base := b.Cast(x, tensor.Float32)
		if factors < 0 {
			base = b.Div(b.Like(base, 1), base)
		}
		product := base
		for range max(factors, -factors) - 1 {
			product = b.Mul(product, base)
		}
		return b.Cast(product, x.DType)
	}
	return nil
}
