package layers

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("layer_norm", layerNorm{Epsilon: 0.001, Center: true, Scale: true}, guest.Info{
		Doc: "gamma (x - mean) / sqrt(variance + epsilon) + beta, with statistics along the last axis.", Variables: []string{"gamma", "beta"},
	})
}

type layerNorm struct {
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the variance."`
	Center  bool    `option:"center" doc:"Whether to add the variable beta."`
	Scale   bool    `option:"scale" doc:"Whether to multiply by the variable gamma."`
}

// Forward computes in float32, whatever x's dtype.
func (n layerNorm) Forward(x guest.Tensor) guest.Tensor {
	needFeatures(x)
	wide := x.Cast(guest.Float32)
	mean, variance := wide.Moments(-1)
	y := wide.Sub(mean).Mul(variance.Shift(n.Epsilon).Rsqrt())
	if n.Scale {
		y = y.Mul(guest.Weight("gamma", guest.Ones, x.Dim(-1)))
	}
	if n.Center {
		y = y.Add(guest.Weight("beta", guest.Zeros, x.Dim(-1)))
	}
	return y.Cast(x.DType())
}
