package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	defaults := adafactor{Beta2Decay: -0.8, Epsilon1: 1e-30, Epsilon2: 1e-3, ClipThreshold: 1, RelativeStep: true, common: commonDefaults}
	guest.RegisterOptimizer("adafactor", defaults, guest.Info{
		Doc:          "Keeps a matrix's mean squared gradient as a row and a column, to save memory (Shazeer and Stern, 2018).",
		LearningRate: 0.001,
	})
}

type adafactor struct {
	Beta2Decay    float64 `option:"beta_2_decay" max:"0" doc:"Update t keeps 1 - t^beta_2_decay of the mean squared gradient."`
	Epsilon1      float64 `option:"epsilon_1" above:"0" doc:"Added to the squared gradient."`
	Epsilon2      float64 `option:"epsilon_2" min:"0" doc:"A step is in proportion to the variable's root mean square, or to this if it is more."`
	ClipThreshold float64 `option:"clip_threshold" above:"0" doc:"The largest root mean square of the scaled gradient."`
	RelativeStep  bool    `option:"relative_step" doc:"Changes nothing, as in Keras: the rate of update t is at most 1 / sqrt(t) either way."`
	common
}

// Update is w -= min(rate, 1 / sqrt(t)) max(rms(w), epsilon_2) u / max(1, rms(u) / clip_threshold), where u = g / sqrt(v).
func (o adafactor) Update(v guest.Variable, grad, rate guest.Tensor) {
	direction := o.normalize(v, grad)
	excess := rootMeanSquare(direction).Scale(1 / o.ClipThreshold).Maximum(guest.Scalar(1))
	size := rootMeanSquare(o.decayed(v, rate)).Maximum(guest.Scalar(o.Epsilon2))
	relativeRate := rate.Minimum(updateNumber().Rsqrt())
	o.descend(v, direction.Mul(relativeRate.Mul(size).Div(excess)), rate)
}

// normalize is g / sqrt(v). Over the last two axes, v is the product rows * columns / mean(rows).
func (o adafactor) normalize(v guest.Variable, grad guest.Tensor) guest.Tensor {
	square := grad.Square().Shift(o.Epsilon1)
	if grad.Rank() < 2 {
		return grad.Div(o.average(v, "v", square).Sqrt())
	}
	rows := o.average(v, "rows", square.MeanKeep(-1))       // [..., height, 1]
	columns := o.average(v, "columns", square.MeanKeep(-2)) // [..., 1, width]
	// The roots are taken apart, because v itself underflows to 0 where a row and a column have had no gradient.
	rowScale := rows.MeanKeep(-2).Sqrt().Div(rows.Sqrt())
	return grad.Mul(rowScale).Mul(columns.Rsqrt())
}

// average adds x to the moving average in a slot. The first x has all the weight, so there is no bias to correct.
func (o adafactor) average(v guest.Variable, name string, x guest.Tensor) guest.Tensor {
	slot := v.SlotShaped(name, guest.Zeros, x.Shape()...)
	share := updateNumber().Pow(guest.Scalar(o.Beta2Decay))
	kept := slot.Read().Mul(guest.Scalar(1).Sub(share))
	return slot.Assign(kept.Add(x.Mul(share)))
}
