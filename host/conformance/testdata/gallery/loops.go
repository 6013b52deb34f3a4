package gallery

import . "github.com/trainhost/trainhost/abi/guest"

// overTime maps [batch, time, width] to the last state of a recurrence.
func overTime(x Tensor, step func(state, x Tensor) Tensor) Tensor {
	steps := x.Transpose(1, 0, 2)
	last, _ := Scan(Fill(x.DType(), 0, x.Dim(0), x.Dim(2)), steps, func(state, x Tensor) (Tensor, Tensor) {
		return step(state, x), Tensor{}
	})
	return last
}

func recurrent(name string, step func(state, x Tensor) Tensor) {
	wide(name, sequence, func(x Tensor) Tensor { return overTime(x, step) })
}

func cell(state, x Tensor) Tensor { return state.MatMul(matrix("w", GlorotUniform, x)).Add(x).Tanh() }

func init() {
	recurrent("truncated_recurrence", func(state, x Tensor) Tensor { return cell(state.StopGradient(), x) })
	recurrent("lasting_dropout_in_loop", func(state, x Tensor) Tensor { return cell(dropout(state), x) })
	recurrent("wrong_gradient_in_loop", func(state, x Tensor) Tensor {
		y := cell(state, x)
		return CustomGradient(one(y), one(y.Square()), func(g []Tensor) []Tensor { return one(g[0].Mul(y)) })[0]
	})
	recurrent("ok_recurrence", func(state, x Tensor) Tensor {
		if Training() {
			state = dropout(state)
		}
		y := cell(state, x)
		return y.Add(y.Scale(64).Round().Scale(1.0 / 64).Sub(y).StopGradient())
	})
	layer("endless_loop", func(x Tensor) Tensor { return Repeat(1<<22, x, func(x, _ Tensor) Tensor { return x.Sin() }) })
	RegisterLayer("half_statistics_in_loop", LayerFunc(func(x Tensor) Tensor {
		return overTime(x, func(state, x Tensor) Tensor { return state.Add(x).Mul(squaredNorm(state.Add(x)).Shift(1e-3).Rsqrt()) })
	}), sequence)
}
