package layers

// This file has what lstm and gru share. The product of the inputs with the kernel does not depend on the state, so it is
// one large product before the loop. Products are taken in the input's dtype. Gates and states are float32 whatever that is,
// since a 16-bit state loses the small changes that a long memory is made of.

import "github.com/trainhost/trainhost/abi/guest"

type recurrent struct {
	Units                int         `option:"units,required" min:"1" example:"3" doc:"The width of the state and of the output."`
	Activation           activation  `option:"activation" null:"linear" doc:"The activation of the candidate state."`
	RecurrentActivation  activation  `option:"recurrent_activation" null:"linear" doc:"The activation of the gates."`
	UseBias              bool        `option:"use_bias" doc:"Whether to add the variable bias."`
	RecurrentInitializer initializer `option:"recurrent_initializer" doc:"The name of the initializer of recurrent_kernel."`
	RecurrentRegularizer regularizer `option:"recurrent_regularizer" doc:"The regularizer of recurrent_kernel."`
	Dropout              float64     `option:"dropout" min:"0" below:"1" doc:"The share of the inputs to drop, the same at every step."`
	RecurrentDropout     float64     `option:"recurrent_dropout" min:"0" below:"1" doc:"The same for the state that the gates read."`
	ReturnSequences      bool        `option:"return_sequences" doc:"Whether to give the output of every step, or only the last."`
	ReturnState          bool        `option:"return_state" doc:"Whether to give the last state too, in further outputs."`
	GoBackwards          bool        `option:"go_backwards" doc:"Whether to start at the end. A returned sequence is then reversed."`
	ZeroOutputForMask    bool        `option:"zero_output_for_mask" doc:"Whether padding gives zeros, or repeats the output before it."`
}

var defaultRecurrent = recurrent{Activation: "tanh", RecurrentActivation: "sigmoid", UseBias: true, RecurrentInitializer: "orthogonal"}

// gateKernel is a matrix [width, gates * units], with the dropout of what it multiplies.
type gateKernel struct {
	matrix guest.Tensor
	units  int
	dropout
	// kept is empty, or has bools [batch, width] for all gates, or has them for each.
	kept []guest.Tensor
}

// kernels creates kernel and recurrent_kernel for x [batch, time, features].
func (r recurrent) kernels(x guest.Tensor, gates int) (ofInput, ofState gateKernel) {
	width := gates * r.Units
	input := guest.Weight("kernel", guest.GlorotUniform, x.Dim(2), width)
	state := r.RecurrentRegularizer.weight("recurrent_kernel", r.RecurrentInitializer.withFans(r.Units, width), r.Units, width)
	draws := 1
	if r.RecurrentDropout > 0 { // As in Keras, each gate then drops values of its own.
		draws = gates
	}
	withDropout := func(matrix guest.Tensor, rate float64) gateKernel {
		k := gateKernel{matrix: matrix.Cast(x.DType()), units: r.Units, dropout: dropout{rate}}
		if guest.Training() && rate > 0 {
			for range draws {
				k.kept = append(k.kept, k.draw(x.Dim(0), matrix.Dim(0)))
			}
		}
		return k
	}
	return withDropout(input, r.Dropout), withDropout(state, r.RecurrentDropout)
}

// times maps x [..., batch, width] to float32 [..., batch, (end - first) * units], for the gates from first up to end.
func (k gateKernel) times(x guest.Tensor, first, end int) guest.Tensor {
	if len(k.kept) > 1 && end-first > 1 {
		return guest.Concat(-1, k.times(x, first, first+1), k.times(x, first+1, end))
	}
	if len(k.kept) > 0 {
		x = k.apply(x, k.kept[first%len(k.kept)])
	}
	matrix := k.matrix
	if (end-first)*k.units < matrix.Dim(1) {
		matrix = matrix.Slice(1, first*k.units, end*k.units)
	}
	return x.Cast(matrix.DType()).MatMul(matrix).Cast(guest.Float32)
}

// gate returns one gate's part [batch, units] of z [batch, gates * units].
func (r recurrent) gate(z guest.Tensor, gate int) guest.Tensor {
	return z.Slice(-1, gate*r.Units, (gate+1)*r.Units)
}

// firstState returns the inputs after the sequences, or else zeros. Each of the names is a float32 [batch, units].
func (r recurrent) firstState(inputs []guest.Tensor, names []string) []guest.Tensor {
	rows, given := inputs[0].Dim(0), inputs[1:]
	if len(given) > 0 && len(given) < len(names) {
		guest.Fail("the initial state has only %d of its %d parts; give the inputs [SEQUENCES, H, C]", len(given), len(names))
	}
	state := make([]guest.Tensor, len(names))
	for i := range state {
		switch {
		case len(given) == 0:
			state[i] = guest.Fill(guest.Float32, 0, rows, r.Units)
		case given[i].Rank() != 2 || given[i].Dim(1) != r.Units:
			guest.Fail("the initial %s has shape %v, but must be [batch, %d], as units says", names[i], given[i].Shape(), r.Units)
		default:
			state[i] = given[i].Cast(guest.Float32)
		}
	}
	return state
}

// cell maps a state, and one step's projected input [batch, gates * units], to the next state. Its first part is the output.
type cell func(state []guest.Tensor, projected guest.Tensor) []guest.Tensor

// timeStep is a slice of the sequences. isReal is [batch, 1], or the zero Tensor without a mask.
type timeStep struct{ projected, isReal guest.Tensor }

// run loops over projected [time, batch, gates * units], and returns the layer's outputs. Padding leaves the state as it is.
func (r recurrent) run(step cell, first []guest.Tensor, projected, mask guest.Tensor, stateNames []string) []guest.Tensor {
	steps := timeStep{projected: projected}
	if mask.Exists() {
		steps.isReal = mask.Transpose(1, 0).ExpandTo(3)
	}
	turn := func(state []guest.Tensor, now timeStep) (next []guest.Tensor, output guest.Tensor) {
		next = step(state, now.projected)
		if now.isReal.Exists() {
			for i := range next {
				next[i] = guest.Select(now.isReal, next[i], state[i])
			}
		}
		if r.ReturnSequences {
			output = next[0].Cast(guest.ComputeDType())
		}
		return next, output
	}
	last, all := guest.ScanWith(first, steps, guest.ScanOptions{Reverse: r.GoBackwards}, turn)

	for i := range last {
		last[i] = last[i].Cast(guest.ComputeDType())
	}
	output := r.output(last[0], all, mask)
	if !r.ReturnState {
		guest.Omit(stateNames...)
		return []guest.Tensor{output}
	}
	return append([]guest.Tensor{output}, last...)
}

// output picks the last one [batch, units], or makes [batch, time, units] of all [time, batch, units].
func (r recurrent) output(last, all, mask guest.Tensor) guest.Tensor {
	if r.GoBackwards && mask.Exists() {
		mask = mask.Reverse(1)
	}
	if !r.ReturnSequences {
		if r.ZeroOutputForMask && mask.Exists() {
			return last.FillMasked(mask.Slice(1, -1, mask.Dim(1)), 0)
		}
		return last
	}
	if r.GoBackwards {
		all = all.Reverse(0)
	}
	all = all.Transpose(1, 0, 2)
	if r.ZeroOutputForMask {
		all = all.FillMasked(mask, 0)
	}
	return all.WithMask(mask)
}
