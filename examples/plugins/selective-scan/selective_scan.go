// Package selectivescan is the state-space layer of Mamba (Gu and Dao, 2023), without the convolution and the gate around it.
//
// Each channel has a state of a few numbers, which decays and takes in the input:
//
//	h = exp(delta a) h + delta b x
//	y = c . h + d x
//
// The layer is selective because delta, b and c depend on the input. A small delta keeps the state and ignores
// the position, and a large one replaces the state.
package selectivescan

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("selective_scan", selectiveScan{StateSize: 16, Selective: true}, guest.Info{
		Doc:       "A diagonal state-space model whose step size and projections depend on the input, as in Mamba.",
		Inputs:    []guest.Input{{Name: "x", Shape: []int{5, 3}}},
		Variables: []string{"delta_bias", "delta_kernel", "b_bias", "b_kernel", "c_bias", "c_kernel", "log_a", "d"},
	})
}

type selectiveScan struct {
	StateSize int  `option:"state_size" min:"1" doc:"The size of each channel's state."`
	Selective bool `option:"selective" doc:"If false, delta, b and c are the same at every position, as in S4D."`
}

// position is what one turn of the loop reads.
type position struct {
	x, delta guest.Tensor // [batch, channels, 1]
	b, c     guest.Tensor // [batch, 1, state]
}

// Forward maps [batch, length, channels] to the same shape.
func (s selectiveScan) Forward(input guest.Tensor) guest.Tensor {
	if input.Rank() != 3 {
		guest.Fail("the input has shape %v, not [batch, length, channels]; put an embedding or a reshape before this layer", input.Shape())
	}
	batch, length, channels := input.Dim(0), input.Dim(1), input.Dim(2)
	// A scan runs along the first axis. A 16-bit state would lose what small steps add to it.
	x := input.Cast(guest.Float32).Transpose(1, 0, 2)
	positions := position{
		x:     x.Reshape(length, batch, channels, 1),
		delta: s.project("delta", x, channels, -2).Softplus().Reshape(length, batch, channels, 1),
		b:     s.project("b", x, s.StateSize, 1).Reshape(length, batch, 1, s.StateSize),
		c:     s.project("c", x, s.StateSize, 1).Reshape(length, batch, 1, s.StateSize),
	}
	rates := guest.Iota(s.StateSize).Cast(guest.Float32).Log1p().BroadcastTo(channels, s.StateSize)
	a := guest.Weight("log_a", guest.From(rates), channels, s.StateSize).Exp().Neg() // starts as -1, -2, ...
	d := guest.Weight("d", guest.Ones, channels)

	empty := guest.Fill(guest.Float32, 0, batch, channels, s.StateSize)
	_, y := guest.Scan(empty, positions, func(h guest.Tensor, p position) (next, y guest.Tensor) {
		h = p.delta.Mul(a).Exp().Mul(h).Add(p.delta.Mul(p.b).Mul(p.x))
		return h, h.Mul(p.c).Sum(-1)
	})
	return y.Add(d.Mul(x)).Transpose(1, 0, 2).Cast(input.DType())
}

// project maps [length, batch, channels] to [length, batch, units].
func (s selectiveScan) project(name string, x guest.Tensor, units int, initialBias float64) guest.Tensor {
	bias := guest.Weight(name+"_bias", guest.Constant(initialBias), units)
	if !s.Selective {
		return bias.BroadcastTo(x.Dim(0), x.Dim(1), units)
	}
	return x.MatMul(guest.Weight(name+"_kernel", guest.GlorotUniform, x.Dim(-1), units)).Add(bias)
}
