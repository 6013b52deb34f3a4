package gallery

import . "github.com/trainhost/trainhost/abi/guest"

// centering subtracts the batch's mean in training, and its moving average in inference. Each field plants a mistake.
type centering struct {
	neverWrites, neverReads, ignoresFreezing bool
}

func (c centering) forward(x Tensor) Tensor {
	moving := CreateVariable("mean", VariableSpec{Shape: []int{x.Dim(-1)}, Untrainable: true})
	if !Training() && !c.neverReads {
		return x.Sub(moving.Read())
	}
	mean := AllReduce(Sum, x.Sum(0)).Div(GlobalRows().Cast(Float32))
	if Training() && (Trainable() || c.ignoresFreezing) && !c.neverWrites {
		moving.MoveToward(mean, 0.1)
	}
	return x.Sub(mean)
}

func dropout(x Tensor) Tensor {
	return Select(RandomUniform(x.Shape()...).Less(Scalar(0.9)), x.Scale(1/0.9), Scalar(0))
}

type optionalDropout struct {
	Always bool `option:"always"`
}

func (d optionalDropout) Forward(x Tensor) Tensor {
	if d.Always || Training() {
		return dropout(x)
	}
	return x
}

func init() {
	wide("stale_statistics", Info{}, centering{neverWrites: true}.forward)
	wide("unread_statistics", Info{}, centering{neverReads: true}.forward)
	wide("moves_when_frozen", Info{}, centering{ignoresFreezing: true}.forward)
	wide("ok_centering", Info{}, centering{}.forward)
	wide("unwritten_offset", Info{}, func(x Tensor) Tensor {
		return x.Sub(CreateVariable("mean", VariableSpec{Shape: []int{x.Dim(-1)}, Untrainable: true}).Read())
	})
	wide("ok_fixed_projection", Info{}, func(x Tensor) Tensor {
		spec := VariableSpec{Shape: []int{x.Dim(-1), 4}, Initializer: Normal(0, 1), Untrainable: true}
		return x.MatMul(CreateVariable("projection", spec).Read()).Cos()
	})

	layer("lasting_dropout", dropout)
	RegisterLayer("ok_monte_carlo", LayerFunc(dropout), Info{RandomInference: true})
	RegisterLayer("ok_optional_dropout", optionalDropout{}, Info{})
	wide("lasting_noise", Info{}, func(x Tensor) Tensor { return x.Add(RandomNormal(x.Shape()...).Scale(0.1)) })
	wide("odd_sampling", Info{}, func(x Tensor) Tensor {
		mean, logVariance := x.Slice(-1, 0, 3), x.Slice(-1, 3, 6)
		return mean.Add(logVariance.Scale(0.5).Exp().Mul(RandomNormal(mean.Shape()...)))
	})
}
