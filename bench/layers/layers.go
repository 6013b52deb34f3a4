// Package layers has the benchmark's sequence layers as a third party would write them: from primitive ops, with no tuning.
package layers

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	sequence := []guest.Input{{Name: "x", Shape: []int{3, 4}}}
	guest.RegisterLayer("plain_attention", attention{}, guest.Info{Doc: "Self-attention with several heads.", Inputs: sequence})
	guest.RegisterLayer("plain_positions", guest.LayerFunc(positions), guest.Info{Doc: "Adds a vector for each position.", Inputs: sequence})
	guest.RegisterLayer("plain_lstm", lstm{}, guest.Info{Doc: "An unrolled LSTM that gives the state of every step.", Inputs: sequence})
}

func project(name string, x guest.Tensor, units int) guest.Tensor {
	return x.MatMul(guest.Weight(name, guest.GlorotUniform, x.Dim(-1), units).Cast(x.DType()))
}

type attention struct {
	Heads  int  `option:"num_heads,required" min:"1" example:"2" doc:"The number of heads, which divide the channels among them."`
	Causal bool `option:"causal" doc:"Whether a token sees only itself and those before it."`
}

// Forward maps [batch, length, channels] to the same.
func (a attention) Forward(x guest.Tensor) guest.Tensor {
	length, channels := x.Dim(1), x.Dim(2)
	width := channels / a.Heads
	heads := func(name string) guest.Tensor {
		return project(name, x, channels).Reshape(-1, length, a.Heads, width).Transpose(0, 2, 1, 3)
	}
	q, k, v := heads("query"), heads("key"), heads("value")
	scores := q.MatMulT(k).Cast(guest.Float32).Scale(1 / math.Sqrt(float64(width)))
	if a.Causal {
		at := guest.Iota(length)
		scores = guest.Select(at.LessEqual(at.Reshape(length, 1)), scores, guest.Scalar(math.Inf(-1)))
	}
	mixed := scores.Softmax(-1).Cast(x.DType()).MatMul(v)
	return project("output", mixed.Transpose(0, 2, 1, 3).Reshape(-1, length, channels), channels)
}

func positions(x guest.Tensor) guest.Tensor {
	return x.Add(guest.Weight("embeddings", guest.Normal(0, 0.02), x.Dim(1), x.Dim(2)).Cast(x.DType()))
}

type lstm struct {
	Units int `option:"units,required" min:"1" example:"2" doc:"The width of the state."`
}

// Forward maps [batch, length, channels] to [batch, length, units].
func (l lstm) Forward(x guest.Tensor) guest.Tensor {
	n := l.Units
	driven := project("kernel", x, 4*n).Add(guest.Weight("bias", guest.Zeros, 4*n).Cast(x.DType()))
	h := guest.Fill(x.DType(), 0, x.Dim(0), n)
	c := h
	states := make([]guest.Tensor, x.Dim(1))
	for t := range states {
		z := driven.Slice(1, t, t+1).Reshape(-1, 4*n).Add(project("recurrent_kernel", h, 4*n))
		gate := func(i int) guest.Tensor { return z.Slice(1, i*n, (i+1)*n) }
		c = gate(1).Sigmoid().Mul(c).Add(gate(0).Sigmoid().Mul(gate(2).Tanh()))
		h = gate(3).Sigmoid().Mul(c.Tanh())
		states[t] = h.Reshape(-1, 1, n)
	}
	return guest.Concat(1, states...)
}
