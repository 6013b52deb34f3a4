// Package optimizer holds the stock optimizers, with the options and formulas of Keras.
//
// Each is only an update rule. The SDK calls it inside one merge_call, after the
// host's reduce_gradients has run a single batch_reduce over all gradients.
//
// In the formulas, w is a variable, g its gradient, and t the number of this update, from 1.
package optimizer

import "github.com/trainhost/trainhost/abi/guest"

// common holds the options that every optimizer has: weight decay, and a moving average of the weights to evaluate with.
type common struct {
	WeightDecay float64 `option:"weight_decay" min:"0" doc:"The share of each weight that a step removes, times the learning rate."`
	UseEMA      bool    `option:"use_ema" doc:"Whether evaluation and the saved model use a moving average of the weights."`
	EMAMomentum float64 `option:"ema_momentum" min:"0" max:"1" doc:"How much of that average each step keeps. It starts at the weights after the first step."`
}

var commonDefaults = common{EMAMomentum: 0.99}

// descend is w -= rate weight_decay w + delta.
func (c common) descend(v guest.Variable, delta, rate guest.Tensor) {
	if c.WeightDecay > 0 {
		delta = c.decay(v, rate).Add(delta)
	}
	c.follow(v, func() { v.AssignSub(delta) })
}

// descendRows is descend for some rows. It is no use with weight decay, which moves all of them.
func (c common) descendRows(v guest.Variable, indices, delta guest.Tensor) {
	c.follow(v, func() { v.ScatterSub(indices, delta) })
}

func (c common) decay(v guest.Variable, rate guest.Tensor) guest.Tensor {
	return v.Read().Mul(rate.Scale(c.WeightDecay))
}

// decayed is what weight decay leaves of w. Keras decays first, so a rule that measures w must measure this.
func (c common) decayed(v guest.Variable, rate guest.Tensor) guest.Tensor {
	if c.WeightDecay == 0 {
		return v.Read()
	}
	return v.Read().Sub(c.decay(v, rate))
}

// follow makes the average follow the writes of update, starting from the weight after the first step.
func (c common) follow(v guest.Variable, update func()) {
	if !c.UseEMA {
		update()
		return
	}
	average := averageOf(v)
	update()
	weight, old := v.Read(), average.Read()
	moved := old.Sub(old.Sub(weight).Scale(1 - c.EMAMomentum))
	average.Assign(guest.Select(guest.Step().Equal(guest.Scalar(0)), weight, moved))
}

func (c common) EvaluationWeight(v guest.Variable) guest.Tensor {
	if !c.UseEMA {
		return guest.Tensor{}
	}
	return averageOf(v).Read()
}

func averageOf(v guest.Variable) guest.Variable { return v.Slot("average", guest.From(v.Read())) }
