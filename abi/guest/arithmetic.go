package guest

// Scale is x * factor.
func (x Tensor) Scale(factor float64) Tensor { return x.Mul(Scalar(factor)) }

// Shift is x + offset.
func (x Tensor) Shift(offset float64) Tensor { return x.Add(Scalar(offset)) }

// Lerp is x + rate (target - x): a step of an exponential moving average.
func (x Tensor) Lerp(target Tensor, rate float64) Tensor { return x.Add(target.Sub(x).Scale(rate)) }
