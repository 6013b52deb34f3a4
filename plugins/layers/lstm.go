package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	state := []guest.Input{{Name: "initial_h", Shape: []int{3}, Optional: true}, {Name: "initial_c", Shape: []int{3}}}
	guest.RegisterMultiLayer("lstm", lstm{recurrent: defaultRecurrent, UnitForgetBias: true, BiasInitializer: "zeros"}, guest.Info{
		Doc:       "Long short-term memory over [batch, time, features], with the gates in the order i, f, c, o. It skips padding.",
		Inputs:    slices.Concat(sequences, state),
		Outputs:   []string{"output", "state_h", "state_c"},
		Variables: []string{"kernel", "recurrent_kernel", "bias"},
	})
}

type lstm struct {
	recurrent
	UnitForgetBias  bool        `option:"unit_forget_bias" doc:"Whether the forget gate's bias starts at 1."`
	BiasInitializer initializer `option:"bias_initializer" doc:"The name of the initializer of bias. With unit_forget_bias it is zeros."`
}

// Forward computes at each step, from z = x kernel + h recurrent_kernel + bias:
//
//	i, f, o = sigmoid(z_i), sigmoid(z_f), sigmoid(z_o)
//	c = f c + i tanh(z_c)
//	h = o tanh(c)
func (l lstm) Forward(inputs []guest.Tensor) []guest.Tensor {
	const gates = 4
	x, mask := splitSequences(inputs[0]) // [batch, time, features]
	kernel, recurrentKernel := l.kernels(x, gates)
	projected := kernel.times(x.Transpose(1, 0, 2), 0, gates) // [time, batch, 4 units]
	if l.UseBias {
		projected = projected.Add(guest.Weight("bias", l.firstBias(), gates*l.Units))
	}

	sigmoid, tanh := l.RecurrentActivation.apply, l.Activation.apply
	step := func(state []guest.Tensor, projected guest.Tensor) []guest.Tensor {
		h, c := state[0], state[1]                             // [batch, units]
		z := projected.Add(recurrentKernel.times(h, 0, gates)) // [batch, 4 units]
		i := sigmoid(l.gate(z, 0))
		f := sigmoid(l.gate(z, 1))
		c = f.Mul(c).Add(i.Mul(tanh(l.gate(z, 2))))
		o := sigmoid(l.gate(z, 3))
		return []guest.Tensor{o.Mul(tanh(c)), c}
	}
	names := []string{"state_h", "state_c"}
	return l.run(step, l.firstState(inputs, names), projected, mask, names)
}

// firstBias lets the cell remember at first, as Jozefowicz, Zaremba and Sutskever (2015) advise.
func (l lstm) firstBias() guest.Initializer {
	if !l.UnitForgetBias {
		return l.BiasInitializer.withFans(4*l.Units, 4*l.Units)
	}
	if l.BiasInitializer != "zeros" {
		guest.Fail("unit_forget_bias starts the other gates' bias at zeros; set it to false to use bias_initializer %.40q", l.BiasInitializer)
	}
	return guest.From(guest.Fill(guest.Float32, 1, l.Units).Pad(l.Units, 2*l.Units))
}
