// Package adam is Adam as a third party would write it from the paper: here with primitive ops alone, and in kernel.go as
// a Wasm kernel.
package adam

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("plain_adam", adam{}, guest.Info{Doc: "Adam with the paper's constants.", LearningRate: 1e-3})
}

const beta1, beta2, epsilon = 0.9, 0.999, 1e-8

type adam struct{}

func (adam) Update(w guest.Variable, g, rate guest.Tensor) {
	t := guest.Step().Cast(guest.Float32).Shift(1)
	// average returns the bias-corrected moving average of x.
	average := func(name string, x guest.Tensor, beta float64) guest.Tensor {
		slot := w.Slot(name, guest.Zeros)
		mean := slot.Assign(slot.Read().Scale(beta).Add(x.Scale(1 - beta)))
		return mean.Div(guest.Scalar(1).Sub(guest.Scalar(beta).Pow(t)))
	}
	m, v := average("m", g, beta1), average("v", g.Mul(g), beta2)
	w.AssignSub(rate.Mul(m).Div(v.Sqrt().Shift(epsilon)))
}
