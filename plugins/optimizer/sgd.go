package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("sgd", sgd{common: commonDefaults},
		guest.Info{Doc: "Gradient descent, with optional momentum.", LearningRate: 0.01})
}

type sgd struct {
	Momentum float64 `option:"momentum" min:"0" max:"1" doc:"How much of the velocity each step keeps."`
	Nesterov bool    `option:"nesterov" doc:"Whether to step along the next velocity."`
	common
}

func (o sgd) Update(v guest.Variable, grad, rate guest.Tensor) {
	step := grad.Mul(rate)
	if o.Momentum == 0 {
		o.descend(v, step, rate)
		return
	}
	slot := v.Slot("velocity", guest.Zeros)
	velocity := slot.Assign(slot.Read().Scale(o.Momentum).Add(step))
	if o.Nesterov {
		velocity = velocity.Scale(o.Momentum).Add(step)
	}
	o.descend(v, velocity, rate)
}

func (o sgd) UpdateSparse(v guest.Variable, grad guest.Sparse, rate guest.Tensor) {
	if o.Momentum != 0 || o.WeightDecay != 0 { // Rows without a gradient keep moving.
		o.Update(v, grad.Dense, rate)
		return
	}
	o.descendRows(v, grad.Indices, grad.Values.Mul(rate))
}
