// Package mixtureofexperts has a mixture of experts with top-k routing (Shazeer et al., 2017), and the load-balancing loss of
// the Switch Transformer (Fedus et al., 2021).
package mixtureofexperts

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("mixture_of_experts", mixture{Experts: 4, TopK: 2, Balance: 0.01}, guest.Info{
		Doc:       "A router sends each token to the top_k best of several small networks, and mixes their results.",
		Variables: []string{"router", "up", "down"},
	})
}

type mixture struct {
	Units   int     `option:"units,required" min:"1" example:"3" doc:"The width of each expert's hidden layer."`
	Experts int     `option:"experts" min:"1" doc:"The number of experts."`
	TopK    int     `option:"top_k" min:"1" doc:"The number of experts that a token goes to."`
	Balance float64 `option:"balance" min:"0" doc:"The weight of the loss that spreads the tokens over the experts."`
}

// Forward maps [batch, ..., channels] to the same shape. Each vector of channels is a token.
func (m mixture) Forward(x guest.Tensor) guest.Tensor {
	if m.TopK > m.Experts {
		guest.Fail("top_k is %d, but there are only %d experts; lower it", m.TopK, m.Experts)
	}
	channels := x.Dim(-1)
	router := guest.Weight("router", guest.GlorotUniform, channels, m.Experts)
	up := guest.Weight("up", guest.Normal(0, math.Sqrt(2/float64(channels))), m.Experts, channels, m.Units)
	down := guest.Weight("down", guest.Normal(0, math.Sqrt(1/float64(m.Units))), m.Experts, m.Units, channels)

	// In 16 bits, experts would tie for a token.
	preference := x.Cast(guest.Float32).MatMul(router).Softmax(-1) // [batch, ..., experts]
	_, best := preference.TopK(m.TopK, -1)                         // [batch, ..., top_k]
	chosen := best.OneHot(m.Experts).Sum(-2)                       // [batch, ..., experts], 0 or 1
	if guest.Training() {
		m.balance(preference, chosen)
	}

	// Shapes are static, so every expert computes every token, and the gate is 0 where it was not chosen. A limit on each
	// expert's tokens would save that work, but which it dropped would depend on how the batch is split among replicas.
	gates := preference.Mul(chosen).Cast(x.DType())
	hidden := guest.Einsum("...c,ecu->...eu", x, up.Cast(x.DType())).Relu()
	return guest.Einsum("...e,...eu,euc->...c", gates, hidden, down.Cast(x.DType()))
}

// balance adds the loss experts * sum(load * mean preference), which is 1 when the load is even.
func (m mixture) balance(preference, chosen guest.Tensor) {
	// The load is that of the whole batch. A product of one replica's means would change with the number of replicas.
	counts := guest.AllReduce(guest.Sum, chosen.Reshape(-1, m.Experts).Sum(0))
	load := counts.Div(counts.Sum())
	guest.AddLoss(preference.Mul(load).Sum(-1).Scale(m.Balance * float64(m.Experts)))
	guest.Summary("busiest", load.Max())
}
