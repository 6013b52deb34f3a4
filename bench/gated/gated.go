// Package gated is the twin of gated.py, which python_plugins.py times it against.
package gated

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("gated", gated{Hidden: 512}, guest.Info{Doc: "A residual block with RMS normalization and a gated hidden layer."})
	guest.RegisterOptimizer("signum", signum{Momentum: 0.9}, guest.Info{
		Doc: "Steps by the sign of the gradients' moving average.", LearningRate: 0.001,
	})
}

type gated struct {
	Hidden int `option:"hidden"`
}

func (g gated) Forward(x guest.Tensor) guest.Tensor {
	kernel := func(name string, rows, columns int) guest.Tensor {
		return guest.Weight(name, guest.GlorotUniform, rows, columns).Cast(x.DType())
	}
	width := x.Dim(-1)
	normalized := x.Div(x.Mul(x).MeanKeep(-1).Shift(1e-6).Sqrt())
	gate := normalized.MatMul(kernel("gate", width, g.Hidden)).Tanh()
	return x.Add(gate.Mul(normalized.MatMul(kernel("up", width, g.Hidden))).MatMul(kernel("down", g.Hidden, width)))
}

type signum struct {
	Momentum float64 `option:"momentum"`
}

func (o signum) Update(w guest.Variable, grad, rate guest.Tensor) {
	average := w.Slot("average", guest.Zeros)
	w.AssignSub(rate.Mul(average.Assign(average.Read().Scale(o.Momentum).Add(grad.Scale(1 - o.Momentum))).Sign()))
}
