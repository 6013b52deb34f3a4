package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	state := []guest.Input{{Name: "initial_h", Shape: []int{3}, Optional: true}}
	guest.RegisterMultiLayer("gru", gru{recurrent: defaultRecurrent, ResetAfter: true}, guest.Info{
		Doc:       "A gated recurrent unit over [batch, time, features], with the gates in the order z, r, h. It skips padding.",
		Inputs:    slices.Concat(sequences, state),
		Outputs:   []string{"output", "state_h"},
		Variables: []string{"kernel", "recurrent_kernel", "bias"},
	})
}

type gru struct {
	recurrent
	ResetAfter bool `option:"reset_after" doc:"Whether the reset gate acts after the product, which then has a row of bias of its own."`
}

// Forward computes at each step, from p = x kernel + bias and with U for recurrent_kernel:
//
//	z, r = sigmoid(p_z + h U_z), sigmoid(p_r + h U_r)
//	candidate = tanh(p_h + r (h U_h)), or without reset_after tanh(p_h + (r h) U_h)
//	h = z h + (1 - z) candidate
func (g gru) Forward(inputs []guest.Tensor) []guest.Tensor {
	const gates = 3
	x, mask := splitSequences(inputs[0]) // [batch, time, features]
	kernel, recurrentKernel := g.kernels(x, gates)
	inputBias, recurrentBias := g.biases()
	projected := plus(kernel.times(x.Transpose(1, 0, 2), 0, gates), inputBias) // [time, batch, 3 units]

	// Without reset_after, the last gate's product has to wait for r.
	gatesAtOnce := gates - 1
	if g.ResetAfter {
		gatesAtOnce = gates
	}
	sigmoid, tanh := g.RecurrentActivation.apply, g.Activation.apply
	step := func(state []guest.Tensor, p guest.Tensor) []guest.Tensor {
		h := state[0] // [batch, units]
		hU := plus(recurrentKernel.times(h, 0, gatesAtOnce), recurrentBias)
		z := sigmoid(g.gate(p, 0).Add(g.gate(hU, 0)))
		r := sigmoid(g.gate(p, 1).Add(g.gate(hU, 1)))
		var remembered guest.Tensor
		if g.ResetAfter {
			remembered = r.Mul(g.gate(hU, 2))
		} else {
			remembered = recurrentKernel.times(r.Mul(h), 2, gates)
		}
		candidate := tanh(g.gate(p, 2).Add(remembered))
		return []guest.Tensor{candidate.Add(z.Mul(h.Sub(candidate)))}
	}
	names := []string{"state_h"}
	return g.run(step, g.firstState(inputs, names), projected, mask, names)
}

// biases returns what to add to the two products. Either may be the zero Tensor.
func (g gru) biases() (input, recurrent guest.Tensor) {
	switch {
	case g.UseBias && g.ResetAfter:
		bias := guest.Weight("bias", guest.Zeros, 2, 3*g.Units)
		return bias.Slice(0, 0, 1), bias.Slice(0, 1, 2)
	case g.UseBias:
		return guest.Weight("bias", guest.Zeros, 3*g.Units), guest.Tensor{}
	}
	return guest.Tensor{}, guest.Tensor{}
}

func plus(x, bias guest.Tensor) guest.Tensor {
	if !bias.Exists() {
		return x
	}
	return x.Add(bias)
}
