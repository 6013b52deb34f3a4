// Package methods holds the stock methods, which own the training step.
package methods

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterMethod("sam", sam{Rho: 0.05}, guest.Info{
		Doc: "Sharpness-aware minimization (Foret et al., 2021). The optimizer gets the gradient at w + rho g / norm(g), " +
			"where g is the whole step's gradient of all variables. The logged loss and the layers' state are those at w.",
	})
}

type sam struct {
	Rho float64 `option:"rho" min:"0" doc:"How far the weights move uphill before the gradient is taken."`
}

func (m sam) Step() guest.Tensor {
	variables, state := guest.ModelVariables(), guest.ModelState()
	// The second pass differs from the first only in its weights. It has the same state, and drops the same units.
	var standIns []guest.Tensor
	for _, v := range state {
		standIns = append(standIns, v.Read())
	}
	first := guest.CallModel(guest.ModelCall{Loss: true})
	grads := guest.WeightGradients(first.Loss, variables)

	scale := guest.Scalar(m.Rho).Div(norm(grads).Shift(1e-12))
	for i, v := range variables {
		ascent := grads[i].Cast(guest.Float32).Mul(scale)
		standIns = append(standIns, v.Read().Add(ascent.StopGradient().Cast(v.DType())))
	}
	second := guest.CallModel(guest.ModelCall{
		Loss: true, Variables: slices.Concat(state, variables), Weights: standIns, DiscardWrites: true, RandomAs: &first,
	})
	guest.Minimize("", second.Loss, variables)
	return first.Loss
}

// norm is the L2 norm of all the tensors together.
func norm(tensors []guest.Tensor) guest.Tensor {
	squares := guest.Scalar(0)
	for _, x := range tensors {
		squares = squares.Add(x.Cast(guest.Float32).Square().Sum())
	}
	return squares.Sqrt()
}
