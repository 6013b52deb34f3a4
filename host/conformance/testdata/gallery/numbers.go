package gallery

import . "github.com/trainhost/trainhost/abi/guest"

func squaredNorm(x Tensor) Tensor { return x.Square().SumKeep(-1) }

func within(least, most float64) Info {
	return Info{Inputs: []Input{{Name: "x", Range: []float64{least, most}}}}
}

func init() {
	wide("unit_rows", Info{}, func(x Tensor) Tensor { return x.Div(squaredNorm(x).Sqrt()) })
	wide("epsilon_outside_root", Info{}, func(x Tensor) Tensor { return x.Div(squaredNorm(x).Sqrt().Shift(1e-6)) })
	wide("ok_unit_rows", Info{}, func(x Tensor) Tensor { return x.Mul(squaredNorm(x).Shift(1e-6).Rsqrt()) })
	wide("unit_features", Info{}, func(x Tensor) Tensor {
		features := x.MatMul(matrix("kernel", GlorotUniform, x)).Add(Weight("bias", Zeros, x.Dim(-1)))
		return features.Div(squaredNorm(features).Sqrt())
	})
	wide("min_max", within(1, 2), func(x Tensor) Tensor { return x.Sub(x.MinKeep(-1)).Div(x.MaxKeep(-1).Sub(x.MinKeep(-1))) })
	wide("normalized_zeros", Info{}, func(x Tensor) Tensor {
		w := Weight("w", Zeros, x.Dim(-1))
		return x.Mul(w.Div(squaredNorm(w).Sqrt()))
	})

	wide("naive_softplus", Info{}, func(x Tensor) Tensor { return x.Exp().Log1p() })
	wide("naive_sigmoid", Info{}, func(x Tensor) Tensor { return Scalar(1).Div(x.Neg().Exp().Shift(1)) })
	wide("naive_softmax", Info{}, func(x Tensor) Tensor { return x.Exp().Div(x.Exp().SumKeep(-1)) })
	wide("naive_elu", Info{}, func(x Tensor) Tensor { return Select(x.Greater(Scalar(0)), x, x.Exp().Shift(-1)) })
	wide("ok_softmax", Info{}, func(x Tensor) Tensor {
		powers := x.Sub(x.MaxKeep(-1).StopGradient()).Exp()
		return powers.Div(powers.SumKeep(-1))
	})
	wide("ok_exp", Info{}, Tensor.Exp)
	wide("ok_log", within(0.1, 10), Tensor.Log)
	wide("odd_sqrt", within(0, 4), Tensor.Sqrt)

	wide("ok_cholesky", Info{Inputs: []Input{{Name: "covariance", Shape: []int{3, 3}}}}, Tensor.Cholesky)
	layer("mixed_up_axes", func(x Tensor) Tensor { return x.Reshape(x.Dim(1), x.Dim(0)).Transpose(1, 0) })
}
