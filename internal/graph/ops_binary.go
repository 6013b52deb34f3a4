package graph

import (
	"fmt"
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

// binaryRule gives the gradients of x and y from z = f(x, y) and the gradient g of z.
type binaryRule func(b *Builder, x, y, z, g *Value) (dx, dy *Value)

func defineBinary(name, doc string, d domain, traits Traits, f func(x, y float64) float64, rule binaryRule) {
	defineElementwise(Op{
		Name: name, Doc: doc, Inputs: names("x y"), Traits: traits,
		Scalar: func(x, y, _ float64) float64 { return f(x, y) },
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			return list(rule(b, n.Inputs[0], n.Inputs[1], n.Outputs[0], g[0]))
		},
	}, d.same)
}

func defineComparison(name, doc string, d domain, holds func(x, y float64) bool) {
	defineElementwise(Op{
		Name: name, Doc: doc, Inputs: names("x y"), Traits: Traits{NoGradient: true},
		Scalar: func(x, y, _ float64) float64 { return truth(holds(x, y)) },
	}, d.predicate)
}

// route sends g to the first operand where condition holds, and to the second elsewhere.
func route(b *Builder, condition, g *Value) (first, second *Value) {
	return b.Mask(condition, g), b.Select(condition, b.Like(g, 0), g)
}

// powGradient keeps infinities out of the terms that it masks, since a second gradient multiplies those by 0.
func powGradient(b *Builder, x, y, z, g *Value) (dx, dy *Value) {
	zero, one := b.Like(x, 0), b.Like(x, 1)
	matters := b.Op("not_equal", y, zero)
	base := x
	exponent, known := Constant(y)
	if !known || exponent == 0 {
		// At y = 0 the slope is 0, but it still changes with y. So it is masked only where the powers of x below 0 overflow.
		matters = b.Op("or", matters, b.Op("is_finite", b.Div(one, b.Mul(x, x))))
		base = b.Select(matters, x, one)
	}
	dx = b.Mask(matters, b.Mul(b.Mul(g, y), b.Op("pow", base, b.Sub(y, one))))
	positive := b.Op("less", zero, x)
	dy = b.Mask(positive, b.Mul(b.Mul(g, z), b.Op("log", b.Select(positive, x, one))))
	return dx, dy
}

func floorMod(b *Builder, in []*Value) *Value {
	x, y := in[0], in[1]
	if x.DType.IsFloat() {
		// A 16-bit quotient would round to the wrong integer, or overflow.
		x, y = b.Cast(x, tensor.Float32), b.Cast(y, tensor.Float32)
		return b.Cast(b.Sub(x, b.Mul(b.Op("floor", b.Div(x, y)), y)), in[0].DType)
	}
	rest := b.Sub(x, b.Mul(b.Div(x, y), y))
	wrongSign := b.Op("less", b.Mul(b.Op("sign", rest), b.Op("sign", y)), b.Like(x, 0))
	return b.Add(rest, b.Mask(wrongSign, y))
}

func init() {
	defineBinary("add", "x + y", numbers, Traits{KeepsSign: true}, func(x, y float64) float64 { return x + y },
		func(_ *Builder, _, _, _, g *Value) (dx, dy *Value) { return g, g })
	defineBinary("sub", "x - y", numbers, Traits{}, func(x, y float64) float64 { return x - y },
		func(b *Builder, _, _, _, g *Value) (dx, dy *Value) { return g, b.Op("neg", g) })
	defineBinary("mul", "x * y", numbers, Traits{KeepsSign: true}, func(x, y float64) float64 { return x * y },
		func(b *Builder, x, y, _, g *Value) (dx, dy *Value) { return b.Mul(g, y), b.Mul(g, x) })
	defineBinary("div", "x / y. Integers truncate toward zero.", numbers, Traits{KeepsSign: true},
		func(x, y float64) float64 { return x / y },
		func(b *Builder, _, y, z, g *Value) (dx, dy *Value) {
			dx = b.Div(g, y)
			return dx, b.Op("neg", b.Mul(dx, z))
		})
	defineBinary("pow", "x to the power y.", floats, Traits{}, math.Pow, powGradient)
	defineBinary("maximum", "The larger operand. At a tie, x gets the gradient.", numbers, Traits{Exact: true, KeepsSign: true},
		func(x, y float64) float64 { return max(x, y) },
		func(b *Builder, x, y, _, g *Value) (dx, dy *Value) { return route(b, b.Op("less_equal", y, x), g) })
	defineBinary("minimum", "The smaller operand. At a tie, x gets the gradient.", numbers, Traits{Exact: true, KeepsSign: true},
		func(x, y float64) float64 { return min(x, y) },
		func(b *Builder, x, y, _, g *Value) (dx, dy *Value) { return route(b, b.Op("less_equal", x, y), g) })
	defineFormula("mod", "x y", "The remainder of x / y, with the sign of y.", numbers, floorMod)
	defineFormula("clip", "x low high", "x limited to [low, high].", numbers,
		func(b *Builder, in []*Value) *Value { return b.Op("minimum", b.Op("maximum", in[0], in[1]), in[2]) })

	defineComparison("equal", "x == y", anything, func(x, y float64) bool { return x == y })
	defineComparison("not_equal", "x != y", anything, func(x, y float64) bool { return x != y })
	defineComparison("less", "x < y", numbers, func(x, y float64) bool { return x < y })
	defineComparison("less_equal", "x <= y", numbers, func(x, y float64) bool { return x <= y })
	defineFormula("greater", "x y", "x > y", numbers,
		func(b *Builder, in []*Value) *Value { return b.Op("less", in[1], in[0]) })
	defineFormula("greater_equal", "x y", "x >= y", numbers,
		func(b *Builder, in []*Value) *Value { return b.Op("less_equal", in[1], in[0]) })
	defineComparison("and", "True where both are.", bools, func(x, y float64) bool { return x != 0 && y != 0 })
	defineComparison("or", "True where either is.", bools, func(x, y float64) bool { return x != 0 || y != 0 })

	defineElementwise(Op{
		Name: "select", Doc: "x where condition is true, else y.", Inputs: names("condition x y"),
		Traits: Traits{Exact: true, KeepsSign: true},
		Scalar: func(condition, x, y float64) float64 {
			if condition != 0 {
				return x
			}
			return y
		},
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			dx, dy := route(b, n.Inputs[0], g[0])
			return list(nil, dx, dy)
		},
	}, func(in []*Value, _ Attrs) (tensor.DType, error) {
		if in[0].DType != tensor.Bool {
			return 0, fmt.Errorf("the condition is %v, not bool", in[0].DType)
		}
		return in[1].DType, anything.check(in[1:]...)
	})
}
