package gallery

import . "github.com/trainhost/trainhost/abi/guest"

// pooling registers a layer that maps [batch, time, width] to [batch, width], given 1 at real positions and 0 at padding.
func pooling(name string, pool func(x, isReal Tensor) Tensor) {
	wide(name, sequence, func(x Tensor) Tensor {
		x, mask := x.SplitMask()
		return pool(x, Fill(Float32, 1, x.Dim(0), x.Dim(1), 1).FillMasked(mask, 0))
	})
}

func init() {
	pooling("mean_of_padding", func(x, _ Tensor) Tensor { return x.Mean(1) })
	pooling("padded_length", func(x, isReal Tensor) Tensor { return x.Mul(isReal).Mean(1) })
	pooling("empty_row", func(x, isReal Tensor) Tensor { return x.Mul(isReal).Sum(1).Div(isReal.Sum(1)) })
	pooling("carry_through_padding", func(x, _ Tensor) Tensor { return overTime(x, cell) })
	pooling("ok_masked_mean", func(x, isReal Tensor) Tensor { return x.Mul(isReal).Sum(1).Div(isReal.Sum(1).Maximum(Scalar(1))) })
}
