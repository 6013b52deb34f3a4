package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("lamb", lamb{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-7, common: commonDefaults},
		guest.Info{Doc: "Adam's direction, scaled to the norm of each variable, for large batches (You et al., 2020).", LearningRate: 0.001})
}

type lamb struct {
	Beta1   float64 `option:"beta_1" min:"0" below:"1" doc:"How much of the mean gradient each step keeps."`
	Beta2   float64 `option:"beta_2" min:"0" below:"1" doc:"How much of the mean squared gradient each step keeps."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the root of the mean squared gradient."`
	common
}

// Update is w -= rate norm(w) / norm(u) * u, where u = m / (sqrt(v) + epsilon).
func (o lamb) Update(v guest.Variable, grad, rate guest.Tensor) {
	mean := correctedAverage(v.Slot("m", guest.Zeros), grad, o.Beta1)
	meanSquare := correctedAverage(v.Slot("v", guest.Zeros), grad.Square(), o.Beta2)
	direction := mean.Div(meanSquare.Sqrt().Shift(o.Epsilon))
	trust := normRatio(o.decayed(v, rate), direction)
	o.descend(v, direction.Mul(trust.Mul(rate)), rate)
}
