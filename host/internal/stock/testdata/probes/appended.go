package probes

import "github.com/trainhost/trainhost/abi/guest"

func init() { guest.RegisterLayer("appended", appended{}, guest.Info{}) }

// appended puts a variable's elements after each row, so that the labels of the loss "linear" hold its gradient.
type appended struct {
	Variable string `option:"variable"`
	Shape    []int  `option:"shape"`
}

func (a appended) Forward(x guest.Tensor) guest.Tensor {
	w := guest.Weight(a.Variable, guest.Zeros, a.Shape...)
	return guest.Concat(1, x, w.Reshape(1, w.Size()).BroadcastTo(x.Dim(0), w.Size()))
}
