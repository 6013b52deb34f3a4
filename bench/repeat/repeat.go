// Package repeat has a layer whose loops are as long and as deeply nested as the memory benchmark likes.
package repeat

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("repeat", repeat{Turns: 2, Depth: 1}, guest.Info{Doc: "Applies x = tanh(x + 1) in nested loops."})
}

type repeat struct {
	Turns int `option:"turns" min:"0" doc:"The turns of each loop."`
	Depth int `option:"depth" min:"0" doc:"The number of loops inside each other."`
}

// Forward keeps nothing of earlier turns. Its gradient, where one is needed, keeps x of every turn.
func (r repeat) Forward(x guest.Tensor) guest.Tensor {
	if r.Depth == 0 {
		return x.Shift(1).Tanh()
	}
	inner := repeat{Turns: r.Turns, Depth: r.Depth - 1}
	return guest.Repeat(r.Turns, x, func(x, _ guest.Tensor) guest.Tensor { return inner.Forward(x) })
}
