package gallery

import . "github.com/trainhost/trainhost/abi/guest"

func init() {
	optimizer("unwritten_slot", func(v Variable, grad, rate Tensor) {
		descend(v, v.Slot("m", Zeros).Read().Scale(0.9).Add(grad), rate)
	})
	optimizer("unfed_slot", func(v Variable, grad, rate Tensor) {
		m := v.Slot("m", Zeros)
		descend(v, m.Assign(m.Read().Scale(0.9)).Add(grad), rate)
	})
	optimizer("unread_slot", func(v Variable, grad, rate Tensor) {
		v.Slot("m", Zeros).MoveToward(grad, 0.1)
		descend(v, grad, rate)
	})
	optimizer("forgetful_slot", func(v Variable, grad, rate Tensor) { descend(v, v.Slot("m", Zeros).Assign(grad.Scale(0.1)), rate) })
	optimizer("odd_anchor", func(v Variable, grad, rate Tensor) {
		start := v.Slot("start", From(v.Read())).Read()
		descend(v, grad.Add(v.Read().Sub(start).Scale(0.01)), rate)
	})
	optimizer("ok_lookahead", func(v Variable, grad, rate Tensor) {
		slow := v.Slot("slow", From(v.Read()))
		descend(v, grad, rate)
		If(Step().Mod(Scalar(50)).Equal(Scalar(49)), func() []Tensor {
			v.Assign(slow.MoveToward(v.Read(), 0.5))
			return nil
		}, nil)
	})

	optimizer("decay_only", func(v Variable, _, rate Tensor) { descend(v, v.Read(), rate) })
	optimizer("growing_decay", func(v Variable, grad, rate Tensor) { descend(v, grad.Sub(v.Read().Scale(0.1)), rate) })
	optimizer("unsigned_step", func(v Variable, grad, rate Tensor) { descend(v, grad.Abs(), rate) })
	optimizer("squared_rate", func(v Variable, grad, rate Tensor) { descend(v, grad.Mul(rate), rate) })
	optimizer("fixed_rate_for_vectors", func(v Variable, grad, rate Tensor) {
		if grad.Rank() == 1 {
			rate = Scalar(0.01)
		}
		descend(v, grad, rate)
	})
	optimizer("needs_an_axis", func(v Variable, grad, rate Tensor) { descend(v, grad.Div(squaredNorm(grad).Shift(1e-8).Sqrt()), rate) })
	optimizer("odd_no_scalars", func(v Variable, grad, rate Tensor) {
		if grad.Rank() == 0 {
			Fail("give scalars to another optimizer")
		}
		descend(v, grad, rate)
	})
	optimizer("late_overflow", func(v Variable, grad, rate Tensor) {
		growth := Step().Cast(Float32).Scale(0.01).Exp()
		descend(v, grad.Mul(growth).Div(growth.Shift(1)), rate)
	})
	optimizer("slower_on_tpu", func(v Variable, grad, rate Tensor) {
		if context, inside := EnclosingTPUContext(); inside {
			grad = grad.Scale(1 / float64(context.Replicas))
		}
		descend(v, grad, rate)
	})
	layer("ok_outside", func(x Tensor) Tensor { return Outside(func() []Tensor { return one(x.Tanh()) })[0] })
}
