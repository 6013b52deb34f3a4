package gallery

import . "github.com/trainhost/trainhost/abi/guest"

func elapsed() Tensor { return GlobalStep().Cast(Float32) }

// when returns change(x) where a condition holds, and else x.
func when(condition, x Tensor, change func(Tensor) Tensor) Tensor {
	return If(condition, func() []Tensor { return one(change(x)) }, func() []Tensor { return one(x) })[0]
}

func afterWarmUp() Tensor { return elapsed().Greater(Scalar(5000)) }

func unit(x Tensor) Tensor { return x.Div(x.Square().Sum().Sqrt()) }

type lateUnguardedNorm struct{}

func (lateUnguardedNorm) Step() Tensor {
	loss := CallModel(ModelCall{Loss: true}).Loss
	variables := ModelVariables()
	gradients := WeightGradients(loss, variables)
	for i, gradient := range gradients {
		gradients[i] = when(afterWarmUp(), gradient, unit)
	}
	ApplyGradients("", variables, gradients)
	return loss
}

func init() {
	layer("late_softplus", func(x Tensor) Tensor {
		return when(afterWarmUp(), x, func(x Tensor) Tensor { return x.Exp().Log1p() })
	})
	wide("ramped_dropout", Info{}, func(x Tensor) Tensor {
		rate := elapsed().Scale(1e-4).Minimum(Scalar(0.5))
		return x.Mul(RandomUniform(x.Shape()...).GreaterEqual(rate).Cast(Float32))
	})
	layer("periodic_gradient", func(x Tensor) Tensor {
		return when(elapsed().Mod(Scalar(100)).Equal(Scalar(99)), x, func(x Tensor) Tensor {
			return CustomGradient(one(x), one(x.Sin()), func(g []Tensor) []Tensor { return g })[0]
		})
	})
	layer("late_centering", func(x Tensor) Tensor {
		return when(afterWarmUp(), x, func(x Tensor) Tensor { return x.Sub(x.MeanKeep(0)) })
	})
	wide("ok_fade_out", Info{}, func(x Tensor) Tensor {
		share := elapsed().Scale(-1e-3).Shift(1).Relu()
		return x.Add(x.MatMul(matrix("w", GlorotUniform, x)).Mul(share))
	})
	optimizer("periodic_division", func(v Variable, grad, rate Tensor) {
		descend(v, when(Step().Mod(Scalar(50)).Equal(Scalar(49)), grad, unit), rate)
	})
	optimizer("odd_never_due", func(v Variable, grad, rate Tensor) {
		scale := v.Slot("scale", Ones)
		scale.Assign(Select(Step().Mod(Scalar(10)).Equal(Scalar(10)), grad.Abs().Shift(1), scale.Read()))
		descend(v, grad.Div(scale.Read()), rate)
	})
	optimizer("ok_seldom_due", func(v Variable, grad, rate Tensor) {
		scale := v.Slot("scale", Ones)
		scale.Assign(Select(Step().Mod(Scalar(500)).Equal(Scalar(499)), grad.Abs().Shift(1), scale.Read()))
		descend(v, grad.Div(scale.Read()), rate)
	})
	optimizer("ok_first_step_sets_up", func(v Variable, grad, rate Tensor) {
		scale := v.Slot("scale", Zeros)
		first := scale.Assign(Select(elapsed().Equal(Scalar(0)), grad.Abs().Shift(1), scale.Read()))
		descend(v, grad.Div(first), rate)
	})
	RegisterMethod("late_unguarded_norm", lateUnguardedNorm{}, Info{})
}
