package layers

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("layer_norm", layerNorm{Axis: []int{-1}, Epsilon: 0.001, Center: true, Scale: true}, guest.Info{
		Doc: "gamma (x - mean) / sqrt(variance + epsilon) + beta, with statistics along axis.", Variables: []string{"gamma", "beta"},
	})
}

type layerNorm struct {
	Axis    []int   `option:"axis" doc:"The axis, or axes, of the statistics and of the variables."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the variance."`
	Center  bool    `option:"center" doc:"Whether to add the variable beta."`
	Scale   bool    `option:"scale" doc:"Whether to multiply by the variable gamma."`
}

// Forward computes in float32, whatever x's dtype.
func (n layerNorm) Forward(x guest.Tensor) guest.Tensor {
	axes := featureAxes(x, n.Axis)
	wide := x.Cast(guest.Float32)
	mean, variance := wide.Moments(axes...)
	y := wide.Sub(mean).Mul(variance.Shift(n.Epsilon).Rsqrt())
	if n.Scale {
		y = y.Mul(weightAlong(x, axes, "gamma", guest.Ones))
	}
	if n.Center {
		y = y.Add(weightAlong(x, axes, "beta", guest.Zeros))
	}
	return y.Cast(x.DType())
}
