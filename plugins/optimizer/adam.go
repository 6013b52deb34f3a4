package optimizer

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	defaults := adam{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-7, averaging: noAveraging}
	guest.RegisterOptimizer("adam", defaults, guest.Info{Doc: "Adam (Kingma and Ba, 2015).", LearningRate: 0.001})
	guest.RegisterOptimizer("adamw", adamW{adam: defaults, WeightDecay: 0.004},
		guest.Info{Doc: "Adam with decoupled weight decay (Loshchilov and Hutter, 2019).", LearningRate: 0.001})
}

type adam struct {
	Beta1   float64 `option:"beta_1" min:"0" below:"1" doc:"How much of the mean gradient each step keeps."`
	Beta2   float64 `option:"beta_2" min:"0" below:"1" doc:"How much of the mean squared gradient each step keeps."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the root of the mean squared gradient."`
	AMSGrad bool    `option:"amsgrad" doc:"Whether to divide by the root of the largest mean squared gradient so far."`
	averaging
}

func (o adam) Update(v guest.Variable, grad, rate guest.Tensor) { o.descend(v, o.step(v, grad, rate)) }

// step is rate sqrt(1 - beta_2^t) / (1 - beta_1^t) * m / (sqrt(v) + epsilon).
func (o adam) step(v guest.Variable, grad, rate guest.Tensor) guest.Tensor {
	mean := v.Slot("m", guest.Zeros).MoveToward(grad, 1-o.Beta1)
	meanSquare := v.Slot("v", guest.Zeros).MoveToward(grad.Square(), 1-o.Beta2)
	if o.AMSGrad {
		largest := v.Slot("v_max", guest.Zeros)
		meanSquare = largest.Assign(largest.Read().Maximum(meanSquare))
	}
	corrected := rate.Mul(warmth(o.Beta2).Sqrt()).Div(warmth(o.Beta1))
	return mean.Mul(corrected).Div(meanSquare.Sqrt().Shift(o.Epsilon))
}

// warmth is 1 - beta^t, the weight that an average which started at zero has gathered.
// It equals 2 h / (1 + h) for h = tanh(-t log(beta) / 2), which float32 computes without cancellation.
func warmth(beta float64) guest.Tensor {
	h := guest.Step().Shift(1).Cast(guest.Float32).Scale(-math.Log(max(beta, math.SmallestNonzeroFloat32)) / 2).Tanh()
	return h.Scale(2).Div(h.Shift(1))
}

type adamW struct {
	adam
	WeightDecay float64 `option:"weight_decay" min:"0" doc:"The share of each weight that a step removes, times the learning rate."`
}

func (o adamW) Update(v guest.Variable, grad, rate guest.Tensor) {
	decay := v.Read().Mul(rate.Scale(o.WeightDecay))
	o.descend(v, decay.Add(o.step(v, grad, rate)))
}
