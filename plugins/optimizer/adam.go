package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	defaults := adam{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-7, common: commonDefaults}
	guest.RegisterOptimizer("adam", defaults, guest.Info{Doc: "Adam (Kingma and Ba, 2015).", LearningRate: 0.001})

	defaults.WeightDecay = 0.004
	guest.RegisterOptimizer("adamw", defaults,
		guest.Info{Doc: "Adam with decoupled weight decay (Loshchilov and Hutter, 2019).", LearningRate: 0.001})
}

type adam struct {
	Beta1   float64 `option:"beta_1" min:"0" below:"1" doc:"How much of the mean gradient each step keeps."`
	Beta2   float64 `option:"beta_2" min:"0" below:"1" doc:"How much of the mean squared gradient each step keeps."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the root of the mean squared gradient."`
	AMSGrad bool    `option:"amsgrad" doc:"Whether to divide by the root of the largest mean squared gradient so far."`
	common
}

func (o adam) Update(v guest.Variable, grad, rate guest.Tensor) {
	o.descend(v, o.step(v, grad, rate), rate)
}

// step is rate sqrt(1 - beta_2^t) / (1 - beta_1^t) * m / (sqrt(v) + epsilon).
func (o adam) step(v guest.Variable, grad, rate guest.Tensor) guest.Tensor {
	mean := v.Slot("m", guest.Zeros).MoveToward(grad, 1-o.Beta1)
	meanSquare := v.Slot("v", guest.Zeros).MoveToward(grad.Square(), 1-o.Beta2)
	if o.AMSGrad {
		largest := v.Slot("v_max", guest.Zeros)
		meanSquare = largest.Assign(largest.Read().Maximum(meanSquare))
	}
	corrected := rate.Mul(biasCorrection(o.Beta2).Sqrt()).Div(biasCorrection(o.Beta1))
	return mean.Mul(corrected).Div(meanSquare.Sqrt().Shift(o.Epsilon))
}
