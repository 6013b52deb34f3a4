package gallery

import . "github.com/trainhost/trainhost/abi/guest"

func loss(name string, info Info, f LossFunc) { RegisterLoss(name, f, info) }

func squaredError(z, y Tensor) Tensor { return z.Sub(y).Square().Mean(-1) }

func cosine(z, y Tensor) Tensor {
	return z.Mul(y).Sum(-1).Mul(z.Square().Sum(-1).Mul(y.Square().Sum(-1)).Shift(1e-6).Rsqrt())
}

type measure func(z, y Tensor) (sum, count Tensor)

func (m measure) Measure(z, y Tensor) (sum, count Tensor) { return m(z, y) }

func init() {
	binary := Info{Inputs: []Input{{Name: "logits"}, {Name: "labels", Range: []float64{0, 1}}}}
	loss("shard_mean_loss", Info{}, func(z, y Tensor) Tensor { return squaredError(z, y).Div(LocalRows().Cast(Float32)) })
	loss("batch_mean_loss", Info{}, func(z, y Tensor) Tensor { return squaredError(z, y).Div(GlobalRows().Cast(Float32)) })
	loss("negated_loss", Info{}, func(z, y Tensor) Tensor { return squaredError(z, y).Neg() })
	loss("ignored_labels", Info{}, func(z, _ Tensor) Tensor { return z.Square().Mean(-1) })
	loss("counting_loss", Info{}, func(z, y Tensor) Tensor { return squaredError(z.Round(), y) })
	loss("root_of_error", Info{}, func(z, y Tensor) Tensor { return squaredError(z, y).Sqrt() })
	loss("log_of_sigmoid", binary, func(z, y Tensor) Tensor {
		p := z.Sigmoid()
		return y.Mul(p.Log()).Add(Scalar(1).Sub(y).Mul(Scalar(1).Sub(p).Log())).Mean(-1).Neg()
	})
	loss("log_of_labels", binary, func(z, y Tensor) Tensor { return y.Mul(y.Log().Sub(z.LogSoftmax(-1))).Sum(-1) })
	loss("odd_similarity", Info{}, cosine)
	loss("ok_cosine_distance", Info{}, func(z, y Tensor) Tensor { return cosine(z, y).Neg() })
	loss("odd_likelihood", Info{Inputs: []Input{{Name: "logits"}, {Name: "labels", DType: "int"}}}, func(z, y Tensor) Tensor {
		return z.SoftmaxCrossEntropy(y).Neg().Exp()
	})
	loss("ok_critic", Info{}, func(z, y Tensor) Tensor { return z.Mul(y).Mean(-1) })
	loss("ok_poisson", binary, func(z, y Tensor) Tensor { return z.Exp().Sub(y.Mul(z)).Mean(-1) })

	layer("summed_penalty", func(x Tensor) Tensor {
		AddLoss(x.Cast(Float32).Square().Sum())
		return x
	})
	RegisterMetric("batch_mean_metric", measure(func(z, y Tensor) (sum, count Tensor) {
		rows := GlobalRows().Cast(Float32)
		return squaredError(z, y).Sum().Div(rows), LocalRows().Cast(Float32).Div(rows)
	}), Info{})
	RegisterMetric("relative_error", measure(func(z, y Tensor) (sum, count Tensor) {
		return z.Sub(y).Div(y).Abs().Mean(-1).Sum(), LocalRows().Cast(Float32)
	}), Info{})
}
