package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("lion", lion{Beta1: 0.9, Beta2: 0.99, common: commonDefaults},
		guest.Info{Doc: "Steps by the sign of a blend of the gradient and its momentum (Chen et al., 2023).", LearningRate: 0.001})
}

type lion struct {
	Beta1 float64 `option:"beta_1" above:"0" max:"1" doc:"The momentum's share of the blend."`
	Beta2 float64 `option:"beta_2" min:"0" max:"1" doc:"How much of the momentum each step keeps."`
	common
}

// Update is w -= rate sign(beta_1 m + (1 - beta_1) g), with the m from before this gradient.
func (o lion) Update(v guest.Variable, grad, rate guest.Tensor) {
	momentum := v.Slot("momentum", guest.Zeros)
	direction := momentum.Read().Lerp(grad, 1-o.Beta1).Sign()
	momentum.MoveToward(grad, 1-o.Beta2)
	o.descend(v, direction.Mul(rate), rate)
}
