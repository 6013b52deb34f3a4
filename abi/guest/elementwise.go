package guest

// Add is x + y.
func (x Tensor) Add(y Tensor) Tensor { return Op("add", nil, x, y) }

// Sub is x - y.
func (x Tensor) Sub(y Tensor) Tensor { return Op("sub", nil, x, y) }

// Mul is x * y.
func (x Tensor) Mul(y Tensor) Tensor { return Op("mul", nil, x, y) }

// Div is x / y.
func (x Tensor) Div(y Tensor) Tensor { return Op("div", nil, x, y) }

// Pow is x to the power y.
func (x Tensor) Pow(y Tensor) Tensor { return Op("pow", nil, x, y) }

// Mod is the remainder of x / y, with the sign of y.
func (x Tensor) Mod(y Tensor) Tensor { return Op("mod", nil, x, y) }

// Maximum is the larger of x and y.
func (x Tensor) Maximum(y Tensor) Tensor { return Op("maximum", nil, x, y) }

// Minimum is the smaller of x and y.
func (x Tensor) Minimum(y Tensor) Tensor { return Op("minimum", nil, x, y) }

// Equal is x == y.
func (x Tensor) Equal(y Tensor) Tensor { return Op("equal", nil, x, y) }

// NotEqual is x != y.
func (x Tensor) NotEqual(y Tensor) Tensor { return Op("not_equal", nil, x, y) }

// Less is x < y.
func (x Tensor) Less(y Tensor) Tensor { return Op("less", nil, x, y) }

// LessEqual is x <= y.
func (x Tensor) LessEqual(y Tensor) Tensor { return Op("less_equal", nil, x, y) }

// Greater is x > y.
func (x Tensor) Greater(y Tensor) Tensor { return Op("greater", nil, x, y) }

// GreaterEqual is x >= y.
func (x Tensor) GreaterEqual(y Tensor) Tensor { return Op("greater_equal", nil, x, y) }

// And is true where both are.
func (x Tensor) And(y Tensor) Tensor { return Op("and", nil, x, y) }

// Or is true where either is.
func (x Tensor) Or(y Tensor) Tensor { return Op("or", nil, x, y) }

// Scale is x * factor.
func (x Tensor) Scale(factor float64) Tensor { return x.Mul(Scalar(factor)) }

// Shift is x + offset.
func (x Tensor) Shift(offset float64) Tensor { return x.Add(Scalar(offset)) }

// Lerp is x + rate (target - x): a step of an exponential moving average.
func (x Tensor) Lerp(target Tensor, rate float64) Tensor { return x.Add(target.Sub(x).Scale(rate)) }

// Clip limits x to [low, high].
func (x Tensor) Clip(low, high float64) Tensor { return Op("clip", nil, x, Scalar(low), Scalar(high)) }

// Select is x where condition is true, else y.
func Select(condition, x, y Tensor) Tensor { return Op("select", nil, condition, x, y) }

// Cast converts x to dtype.
func (x Tensor) Cast(dtype DType) Tensor { return Op("cast", Attrs{"dtype": dtype}, x) }

// Neg is -x.
func (x Tensor) Neg() Tensor { return Op("neg", nil, x) }

// Abs is the absolute value.
func (x Tensor) Abs() Tensor { return Op("abs", nil, x) }

// Sign is -1, 0 or 1.
func (x Tensor) Sign() Tensor { return Op("sign", nil, x) }

// Square is x * x.
func (x Tensor) Square() Tensor { return Op("square", nil, x) }

// Sqrt is the square root.
func (x Tensor) Sqrt() Tensor { return Op("sqrt", nil, x) }

// Rsqrt is 1 / sqrt(x).
func (x Tensor) Rsqrt() Tensor { return Op("rsqrt", nil, x) }

// Exp is e to the power x.
func (x Tensor) Exp() Tensor { return Op("exp", nil, x) }

// Log is the natural logarithm.
func (x Tensor) Log() Tensor { return Op("log", nil, x) }

// Log1p is log(1 + x).
func (x Tensor) Log1p() Tensor { return Op("log1p", nil, x) }

// Sin is the sine.
func (x Tensor) Sin() Tensor { return Op("sin", nil, x) }

// Cos is the cosine.
func (x Tensor) Cos() Tensor { return Op("cos", nil, x) }

// Tanh is the hyperbolic tangent.
func (x Tensor) Tanh() Tensor { return Op("tanh", nil, x) }

// Sigmoid is 1 / (1 + exp(-x)).
func (x Tensor) Sigmoid() Tensor { return Op("sigmoid", nil, x) }

// Softplus is log(1 + exp(x)).
func (x Tensor) Softplus() Tensor { return Op("softplus", nil, x) }

// Erf is the error function.
func (x Tensor) Erf() Tensor { return Op("erf", nil, x) }

// Relu is max(x, 0).
func (x Tensor) Relu() Tensor { return Op("relu", nil, x) }

// Floor is x rounded down.
func (x Tensor) Floor() Tensor { return Op("floor", nil, x) }

// Ceil is x rounded up.
func (x Tensor) Ceil() Tensor { return Op("ceil", nil, x) }

// Round is x rounded to the nearest integer, ties to even.
func (x Tensor) Round() Tensor { return Op("round", nil, x) }

// IsFinite is true unless x is infinite or NaN.
func (x Tensor) IsFinite() Tensor { return Op("is_finite", nil, x) }

// Not is true where x is false.
func (x Tensor) Not() Tensor { return Op("not", nil, x) }

// StopGradient is x, through which no gradient flows.
func (x Tensor) StopGradient() Tensor { return Op("stop_gradient", nil, x) }
