package graph

import (
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

// unaryRule gives the gradient of x from y = f(x) and the gradient g of y.
type unaryRule func(b *Builder, x, y, g *Value) *Value

func defineUnary(name, doc string, d domain, traits Traits, f func(float64) float64, rule unaryRule) {
	op := Op{Name: name, Doc: doc, Inputs: names("x"), Traits: traits, Scalar: func(x, _, _ float64) float64 { return f(x) }}
	if rule != nil {
		op.gradient = func(b *Builder, n *Node, g []*Value) []*Value {
			return list(rule(b, n.Inputs[0], n.Outputs[0], g[0]))
		}
	}
	defineElementwise(op, d.same)
}

func sign(x float64) float64 {
	if x == 0 || math.IsNaN(x) {
		return x
	}
	return math.Copysign(1, x)
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func init() {
	defineUnary("neg", "-x", numbers, Traits{Exact: true}, func(x float64) float64 { return -x },
		func(b *Builder, _, _, g *Value) *Value { return b.Op("neg", g) })
	defineUnary("abs", "The absolute value.", numbers, Traits{Exact: true}, math.Abs,
		func(b *Builder, x, _, g *Value) *Value { return b.Mul(g, b.Op("sign", x)) })
	defineUnary("sign", "-1, 0 or 1. No gradient.", numbers, Traits{NoGradient: true, Exact: true}, sign, nil)
	defineUnary("floor", "Rounds down. No gradient.", floats, Traits{NoGradient: true, Exact: true}, math.Floor, nil)
	defineUnary("ceil", "Rounds up. No gradient.", floats, Traits{NoGradient: true, Exact: true}, math.Ceil, nil)
	defineUnary("round", "Rounds to the nearest integer, ties to even. No gradient.", floats, Traits{NoGradient: true, Exact: true},
		math.RoundToEven, nil)
	defineUnary("sqrt", "The square root.", floats, Traits{KeepsSign: true}, math.Sqrt,
		func(b *Builder, _, y, g *Value) *Value { return b.Div(b.Scale(g, 0.5), y) })
	defineUnary("rsqrt", "1 / sqrt(x)", floats, Traits{}, func(x float64) float64 { return 1 / math.Sqrt(x) },
		func(b *Builder, _, y, g *Value) *Value { return b.Mul(b.Scale(g, -0.5), b.Mul(y, b.Mul(y, y))) })
	defineUnary("exp", "e to the power x.", floats, Traits{Positive: true}, math.Exp,
		func(b *Builder, _, y, g *Value) *Value { return b.Mul(g, y) })
	defineUnary("log", "The natural logarithm.", floats, Traits{}, math.Log,
		func(b *Builder, x, _, g *Value) *Value { return b.Div(g, x) })
	defineUnary("log1p", "log(1 + x), accurate near 0.", floats, Traits{}, math.Log1p,
		func(b *Builder, x, _, g *Value) *Value { return b.Div(g, b.Add(x, b.Like(x, 1))) })
	defineUnary("sin", "The sine of x radians.", floats, Traits{}, math.Sin,
		func(b *Builder, x, _, g *Value) *Value { return b.Mul(g, b.Op("cos", x)) })
	defineUnary("cos", "The cosine of x radians.", floats, Traits{}, math.Cos,
		func(b *Builder, x, _, g *Value) *Value { return b.Op("neg", b.Mul(g, b.Op("sin", x))) })
	defineUnary("tanh", "The hyperbolic tangent.", floats, Traits{}, math.Tanh,
		func(b *Builder, _, y, g *Value) *Value { return b.Mul(g, b.Sub(b.Like(y, 1), b.Mul(y, y))) })
	defineUnary("sigmoid", "1 / (1 + exp(-x))", floats, Traits{Positive: true}, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		func(b *Builder, _, y, g *Value) *Value { return b.Mul(g, b.Mul(y, b.Sub(b.Like(y, 1), y))) })
	defineUnary("erf", "The error function.", floats, Traits{}, math.Erf,
		func(b *Builder, x, _, g *Value) *Value {
			return b.Mul(g, b.Scale(b.Op("exp", b.Op("neg", b.Mul(x, x))), 2/math.SqrtPi))
		})
	defineUnary("relu", "max(x, 0), with gradient 0 at 0.", floats, Traits{Exact: true, KeepsSign: true},
		func(x float64) float64 { return max(x, 0) },
		func(b *Builder, _, y, g *Value) *Value { return b.Mask(b.Op("less", b.Like(y, 0), y), g) })
	defineUnary("softplus", "log(1 + exp(x)), without overflow.", floats, Traits{Positive: true}, softplus,
		func(b *Builder, x, _, g *Value) *Value { return b.Mul(g, b.Op("sigmoid", x)) })
	ops["softplus"].Lower = func(b *Builder, in []*Value, _ Attrs) []*Value {
		return list(b.Add(b.Op("relu", in[0]), b.Op("log1p", b.Op("exp", b.Op("neg", b.Op("abs", in[0]))))))
	}
	defineUnary("not", "Logical negation.", bools, Traits{NoGradient: true}, func(x float64) float64 { return 1 - x }, nil)
	defineFormula("square", "x", "x * x", numbers, func(b *Builder, in []*Value) *Value { return b.Mul(in[0], in[0]) })

	defineElementwise(Op{
		Name: "is_finite", Doc: "True unless x is infinite or NaN.", Inputs: names("x"), Traits: Traits{NoGradient: true},
		Scalar: func(x, _, _ float64) float64 { return truth(!math.IsInf(x, 0) && !math.IsNaN(x)) },
	}, floats.predicate)
	defineElementwise(Op{
		Name: "cast", Doc: "Converts to dtype. Floats round to nearest; integers truncate toward zero.",
		Inputs: names("x"), Attrs: []Attr{dtypeAttr}, Traits: Traits{KeepsElements: true, KeepsSign: true},
		Scalar:   func(x, _, _ float64) float64 { return x },
		gradient: func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Cast(g[0], n.Inputs[0].DType)) },
	}, func(_ []*Value, a Attrs) (tensor.DType, error) { return a.DType(), nil })
}
