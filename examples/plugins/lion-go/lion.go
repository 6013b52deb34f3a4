// Package lion is the optimizer of "Symbolic Discovery of Optimization Algorithms" (Chen et al., 2023).
package lion

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("lion", lion{Beta1: 0.9, Beta2: 0.99}, guest.Info{
		Doc:          "Steps by the sign of an interpolation between the momentum and the gradient.",
		LearningRate: 1e-4,
	})
}

type lion struct {
	Beta1       float64 `option:"beta_1" min:"0" below:"1" doc:"The momentum's share of the update."`
	Beta2       float64 `option:"beta_2" min:"0" below:"1" doc:"How much of the momentum each step keeps."`
	WeightDecay float64 `option:"weight_decay" min:"0" doc:"Decoupled weight decay."`
}

func (o lion) Update(w guest.Variable, g, rate guest.Tensor) {
	momentum := w.Slot("momentum", guest.Zeros)
	m := momentum.Read()
	update := m.Scale(o.Beta1).Add(g.Scale(1 - o.Beta1)).Sign()
	w.AssignSub(rate.Mul(update.Add(w.Read().Scale(o.WeightDecay))))
	momentum.Assign(m.Scale(o.Beta2).Add(g.Scale(1 - o.Beta2)))
}
