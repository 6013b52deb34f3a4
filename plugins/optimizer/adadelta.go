package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("adadelta", adadelta{Rho: 0.95, Epsilon: 1e-7, common: commonDefaults},
		guest.Info{Doc: "Scales the gradient by the size of recent updates over that of recent gradients.", LearningRate: 0.001})
}

type adadelta struct {
	Rho     float64 `option:"rho" min:"0" max:"1" doc:"How much of both mean squares each step keeps."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added inside both roots."`
	common
}

func (o adadelta) Update(v guest.Variable, grad, rate guest.Tensor) {
	gradSquare := v.Slot("grad_square", guest.Zeros).MoveToward(grad.Square(), 1-o.Rho)
	deltaSquare := v.Slot("delta_square", guest.Zeros)
	delta := grad.Mul(deltaSquare.Read().Shift(o.Epsilon).Sqrt()).Div(gradSquare.Shift(o.Epsilon).Sqrt())
	deltaSquare.MoveToward(delta.Square(), 1-o.Rho)
	o.descend(v, delta.Mul(rate), rate)
}
