package layers

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("relu", guest.LayerFunc(guest.Tensor.Relu), guest.Info{Doc: "max(x, 0)"})
	guest.RegisterLayer("tanh", guest.LayerFunc(guest.Tensor.Tanh), guest.Info{Doc: "The hyperbolic tangent."})
	guest.RegisterLayer("sigmoid", guest.LayerFunc(guest.Tensor.Sigmoid), guest.Info{Doc: "1 / (1 + exp(-x))"})
	guest.RegisterLayer("gelu", guest.LayerFunc(gelu), guest.Info{Doc: "x (1 + erf(x / sqrt(2))) / 2"})
	guest.RegisterLayer("dropout", dropout{}, guest.Info{
		Doc: "In training, zeroes each value with probability rate and scales up the rest to keep the mean.",
	})
}

// gelu computes in float32, since 1 + erf cancels for negative x.
func gelu(x guest.Tensor) guest.Tensor {
	wide := x.Cast(guest.Float32)
	return wide.Scale(0.5).Mul(wide.Scale(1 / math.Sqrt2).Erf().Shift(1)).Cast(x.DType())
}

type dropout struct {
	Rate float64 `option:"rate,required" min:"0" below:"1" example:"0.25" doc:"The share of values to zero."`
}

func (d dropout) Forward(x guest.Tensor) guest.Tensor {
	if !guest.Training() || d.Rate == 0 {
		return x
	}
	kept := guest.RandomUniform(x.Shape()...).GreaterEqual(guest.Scalar(d.Rate))
	scaled := x.Cast(guest.Float32).Scale(1 / (1 - d.Rate)) // A factor rounded to 16 bits would shift the mean.
	return guest.Select(kept, scaled, guest.Scalar(0)).Cast(x.DType())
}
