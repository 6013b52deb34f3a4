package attention

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// interval holds every value that a term takes in a part of a block. If one of those may be NaN, so are both ends.
// Rounding keeps order, so ends that are computed in float32 bound what float32 computes.
type interval struct{ low, high float32 }

var (
	unknown = interval{float32(math.NaN()), float32(math.NaN())}
	maybe   = interval{0, 1}
	zero    = interval{}
)

// between returns the interval of two values in any order.
func between(x, y float32) interval { return interval{min(x, y), max(x, y)} }

func intervalOf(values []float32) interval {
	result := interval{values[0], values[0]}
	for _, x := range values[1:] {
		result = result.union(interval{x, x})
	}
	return result
}

func (x interval) union(y interval) interval { return interval{min(x.low, y.low), max(x.high, y.high)} }

func (x interval) magnitude() float32 { return max(-x.low, x.high) }

func (x interval) isUnknown() bool { return math.IsNaN(float64(x.low)) }

func (x interval) isFinite() bool { return x.magnitude() <= math.MaxFloat32 }

func (x interval) holdsZero() bool { return x.low <= 0 && x.high >= 0 }

// truth returns the interval of a condition that always holds, or never, or of which neither is known.
func truth(always, never bool) interval {
	switch {
	case always:
		return interval{1, 1}
	case never:
		return zero
	}
	return maybe
}

func (x interval) not() interval { return interval{1 - x.high, 1 - x.low} }

func (x interval) equal(y interval) interval {
	return truth(x.low == y.high && x.high == y.low, x.high < y.low || y.high < x.low)
}

// convert rounds to a dtype.
func (x interval) convert(dtype tensor.DType) interval {
	switch {
	case dtype == tensor.Bool:
		return x.equal(zero).not()
	case dtype == tensor.Float32, x.isUnknown():
		return x
	case dtype.IsInt():
		return x.monotone(math.Trunc)
	}
	return x.monotone(dtype.Convert)
}

func (x interval) monotone(f func(float64) float64) interval {
	return between(float32(f(float64(x.low))), float32(f(float64(x.high))))
}

// apply bounds an instruction. scalar is its op's function.
func apply(op expr.Op, scalar func(x, y, z float64) float64, x, y, z interval) interval {
	switch op {
	case expr.Add:
		return between(x.low+y.low, x.high+y.high).union(between(x.low+y.high, x.high+y.low))
	case expr.Sub:
		return between(x.low-y.high, x.high-y.low).union(between(x.low-y.low, x.high-y.high))
	case expr.Mul:
		if x.holdsZero() && !y.isFinite() || y.holdsZero() && !x.isFinite() {
			return unknown
		}
		return between(x.low*y.low, x.high*y.high).union(between(x.low*y.high, x.high*y.low))
	case expr.Div:
		if y.holdsZero() {
			return unknown
		}
		return between(x.low/y.low, x.high/y.high).union(between(x.low/y.high, x.high/y.low))
	case expr.Maximum, expr.Or:
		return interval{max(x.low, y.low), max(x.high, y.high)}
	case expr.Minimum, expr.And:
		return interval{min(x.low, y.low), min(x.high, y.high)}
	case expr.Less:
		return truth(x.high < y.low, x.low >= y.high)
	case expr.LessEqual:
		return truth(x.high <= y.low, x.low > y.high)
	case expr.Equal:
		return x.equal(y)
	case expr.NotEqual:
		return x.equal(y).not()
	case expr.Not:
		return x.not()
	case expr.IsFinite:
		return truth(x.isFinite(), x.low == x.high && !x.isFinite())
	case expr.Select:
		switch {
		case x.low == 1:
			return y
		case x.high == 0:
			return z
		}
		return y.union(z)
	case expr.Abs:
		return interval{max(0, x.low, -x.high), x.magnitude()}
	case expr.Rsqrt:
		if x.holdsZero() {
			return unknown
		}
		fallthrough
	case expr.Neg, expr.Sign, expr.Sqrt, expr.Exp, expr.Log, expr.Log1p, expr.Tanh, expr.Sigmoid, expr.Erf,
		expr.Floor, expr.Ceil, expr.Round, expr.Relu:
		return x.monotone(func(end float64) float64 { return scalar(end, 0, 0) })
	}
	return unknown
}
