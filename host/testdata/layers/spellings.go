package layers

import (
	. "github.com/trainhost/trainhost/abi/guest"
)

func init() {
	RegisterArchitecture("spellings", spellings{}, Info{ClassNames: map[Task]string{CausalLM: "Spellings"}})
}

// spellings multiplies by each of its weights in another way.
type spellings struct{}

func (spellings) Forward(_ Task, tokens Tokens) Tensor {
	const vocabulary, inputs, outputs = 320, 4, 6
	weight := func(module string, shape ...int) Tensor { return Weight(module+".weight", Zeros, shape...) }
	batch, time := tokens.IDs.Dim(0), tokens.IDs.Dim(1)
	x := weight("table", vocabulary, inputs).Gather(tokens.IDs).Reshape(batch*time, inputs)

	y := x.MatMul(weight("plain", inputs, outputs))
	y = y.Add(x.MatMul(weight("transposed", outputs, inputs).Transpose(1, 0)))
	y = y.Add(Einsum("ri,oi->ro", x, weight("einsum", outputs, inputs)))
	y = y.Add(weight("left", outputs, inputs).MatMulT(x).Transpose(1, 0))
	y = Repeat(2, y, func(y, _ Tensor) Tensor {
		return y.Add(x.Mul(y.Slice(1, 0, inputs).Cos()).MatMul(weight("looped", inputs, outputs)))
	})
	branch := weight("branch", inputs, outputs)
	y = If(GlobalStep().Less(Scalar(100)),
		func() []Tensor { return []Tensor{y.Add(x.MatMul(branch))} },
		func() []Tensor { return []Tensor{x.Abs().Neg().Sqrt().MatMul(branch)} })[0] // NaN, which must reach no gradient
	both := weight("both", inputs, outputs)
	x = y.Add(x.MatMul(both)).Tanh().MatMulT(both)
	return x.MatMul(weight("out", inputs, vocabulary)).Reshape(batch, time, vocabulary)
}
