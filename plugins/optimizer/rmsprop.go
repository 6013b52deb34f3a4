package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("rmsprop", rmsProp{Rho: 0.9, Epsilon: 1e-7, common: commonDefaults},
		guest.Info{Doc: "Divides the gradient by the root of its mean square.", LearningRate: 0.001})
}

type rmsProp struct {
	Rho      float64 `option:"rho" min:"0" max:"1" doc:"How much of the mean squared gradient each step keeps."`
	Momentum float64 `option:"momentum" min:"0" max:"1" doc:"How much of the velocity each step keeps."`
	Epsilon  float64 `option:"epsilon" above:"0" doc:"Added inside the root."`
	Centered bool    `option:"centered" doc:"Whether to divide by the gradient's deviation instead."`
	common
}

func (o rmsProp) Update(v guest.Variable, grad, rate guest.Tensor) {
	spread := v.Slot("mean_square", guest.Zeros).MoveToward(grad.Square(), 1-o.Rho)
	if o.Centered {
		mean := v.Slot("mean", guest.Zeros).MoveToward(grad, 1-o.Rho)
		spread = spread.Sub(mean.Square()).Relu() // Rounding can take a steady gradient's variance below zero.
	}
	step := grad.Mul(rate).Div(spread.Shift(o.Epsilon).Sqrt())
	if o.Momentum > 0 {
		velocity := v.Slot("velocity", guest.Zeros)
		step = velocity.Assign(velocity.Read().Scale(o.Momentum).Add(step))
	}
	o.descend(v, step, rate)
}
