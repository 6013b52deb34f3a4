// Package optimizer holds the stock optimizers, with the options and formulas of Keras.
//
// Each is only an update rule. The SDK calls it inside one merge_call, after the
// host's reduce_gradients has run a single batch_reduce over all gradients.
package optimizer

import "github.com/trainhost/trainhost/abi/guest"

// averaging gives an optimizer an exponential moving average of the weights to evaluate with.
type averaging struct {
	UseEMA      bool    `option:"use_ema" doc:"Whether evaluation and the saved model use a moving average of the weights."`
	EMAMomentum float64 `option:"ema_momentum" min:"0" max:"1" doc:"How much of that average each step keeps. It starts at the weights after the first step."`
}

var noAveraging = averaging{EMAMomentum: 0.99}

// follow makes the average follow the writes of update, starting from the weight after the first step.
func (a averaging) follow(v guest.Variable, update func()) {
	if !a.UseEMA {
		update()
		return
	}
	average := averageOf(v)
	update()
	weight, old := v.Read(), average.Read()
	moved := old.Sub(old.Sub(weight).Scale(1 - a.EMAMomentum))
	average.Assign(guest.Select(guest.Step().Equal(guest.Scalar(0)), weight, moved))
}

// descend is w -= delta.
func (a averaging) descend(v guest.Variable, delta guest.Tensor) {
	a.follow(v, func() { v.AssignSub(delta) })
}

// descendRows is descend for some rows.
func (a averaging) descendRows(v guest.Variable, indices, delta guest.Tensor) {
	a.follow(v, func() { v.ScatterSub(indices, delta) })
}

func (a averaging) EvaluationWeight(v guest.Variable) guest.Tensor {
	if !a.UseEMA {
		return guest.Tensor{}
	}
	return averageOf(v).Read()
}

func averageOf(v guest.Variable) guest.Variable { return v.Slot("average", guest.From(v.Read())) }
