package probe

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("random_turns", guest.LayerFunc(randomTurns), guest.Info{})
	guest.RegisterLayer("log_of_log", guest.LayerFunc(logOfLog), guest.Info{})
	guest.RegisterLayer("guarded_root", guest.LayerFunc(guardedRoot), guest.Info{})
	guest.RegisterOptimizer("whitened", whitened{}, guest.Info{LearningRate: 1})
}

// randomTurns gives each row 3 x 2 numbers of its own, from a loop in a branch, and then 3 that all rows share.
func randomTurns(x guest.Tensor) guest.Tensor {
	rows := x.Dim(0)
	type draws struct{ own, shared guest.Tensor }
	return guest.If(x.Sum().IsFinite(), func() []guest.Tensor {
		_, all := guest.ScanWith(struct{}{}, struct{}{}, guest.ScanOptions{Length: 3}, func(none, _ struct{}) (struct{}, draws) {
			return none, draws{guest.RandomUniform(2, rows), guest.RandomUniform(1, 1).BroadcastTo(1, rows)}
		})
		return []guest.Tensor{guest.Concat(0, all.own.Reshape(6, rows), all.shared.Reshape(3, rows)).Transpose(1, 0)}
	}, func() []guest.Tensor {
		return []guest.Tensor{guest.Fill(guest.Float32, 0, rows, 9)}
	})[0]
}

// logOfLog takes the logarithm of a negative number in its second turn. From then on, all its ops give NaN.
func logOfLog(x guest.Tensor) guest.Tensor {
	return guest.Repeat(6, x, func(h, _ guest.Tensor) guest.Tensor { return h.Abs().Sin().Add(h).Shift(-2).Log() })
}

// guardedRoot takes the square root of its input's sum, by an op that refuses a negative one.
func guardedRoot(x guest.Tensor) guest.Tensor {
	total := x.Sum()
	return guest.If(total.Greater(guest.Scalar(0)), func() []guest.Tensor {
		return []guest.Tensor{total.Reshape(1, 1).Cholesky().BroadcastTo(x.Shape()...)}
	}, func() []guest.Tensor { return []guest.Tensor{x} })[0]
}

// whitened subtracts the root of a gradient of one element, which must be positive.
type whitened struct{}

func (whitened) Update(v guest.Variable, grad, _ guest.Tensor) {
	v.AssignSub(grad.Reshape(1, 1).Cholesky().Reshape(v.Shape()...))
}
