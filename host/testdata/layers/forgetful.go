package layers

import (
	. "github.com/trainhost/trainhost/abi/guest"
)

func init() {
	RegisterArchitecture("forgetful", forgetful{}, Info{ClassNames: map[Task]string{CausalLM: "Forgetful"}})
}

// forgetful looks at all earlier tokens, and keeps no cache.
type forgetful struct{}

func (forgetful) Forward(_ Task, tokens Tokens) Tensor {
	const vocabulary = 320
	sums := Weight("table", Zeros, vocabulary, vocabulary).Gather(tokens.IDs).Cumsum(1)
	return sums.Mul(sums.Scale(9).Sin())
}
