package probes

import "github.com/trainhost/trainhost/abi/guest"

// Third-party losses and metrics, and layers that matter to them.
func init() {
	for name, layer := range map[string]guest.LayerFunc{
		"spelled_sigmoid": func(x guest.Tensor) guest.Tensor { return guest.Scalar(1).Div(x.Neg().Exp().Shift(1)) },
		"centered":        func(x guest.Tensor) guest.Tensor { return x.Sub(x.MeanKeep(0)) },
		"penalized": func(x guest.Tensor) guest.Tensor {
			guest.AddLoss(x.Cast(guest.Float32).Square())
			return x
		},
		"unit_rows": func(x guest.Tensor) guest.Tensor {
			return x.Div(x.Square().SumKeep(-1).Sqrt().Maximum(guest.Scalar(1e-3)))
		},
		"logarithm": guest.Tensor.Log,
		"masked": func(x guest.Tensor) guest.Tensor { // Its NaN goes nowhere.
			return guest.Select(x.Greater(guest.Scalar(1e9)), x.Neg().Shift(-1).StopGradient().Sqrt(), x)
		},
	} {
		guest.RegisterLayer(name, layer, guest.Info{})
	}
	for name, loss := range map[string]guest.LossFunc{
		"two_norms": func(z, y guest.Tensor) guest.Tensor {
			return z.Sub(y).Square().Sum(-1).Add(z.Sub(y).Abs().Mean(-1).Scale(3))
		},
		"distance": func(z, y guest.Tensor) guest.Tensor { return z.Sub(y).Square().Sum(-1).Shift(1).Sqrt() },
		"log_loss": func(p, y guest.Tensor) guest.Tensor {
			return guest.Select(y.Greater(guest.Scalar(0.5)), p, guest.Scalar(1).Sub(p)).Log().Neg().Mean(-1)
		},
	} {
		guest.RegisterLoss(name, loss, guest.Info{})
	}
	guest.RegisterLoss("sequence", guest.LossFunc(func(z, y guest.Tensor) guest.Tensor {
		return guest.Op("softmax_cross_entropy", nil, z, y).Mean(1)
	}), guest.Info{Inputs: []guest.Input{{Name: "logits"}, {Name: "labels", DType: "int"}}})
	guest.RegisterMetric("mean_output", meanOutput{}, guest.Info{})
	guest.RegisterMetric("worst_of_row", worstOfRow{}, guest.Info{})
}

type meanOutput struct{}

func (meanOutput) Measure(z, _ guest.Tensor) (sum, count guest.Tensor) {
	return z.Sum(), guest.Fill(guest.Float32, float64(z.Size()))
}

type worstOfRow struct{}

func (worstOfRow) Measure(z, y guest.Tensor) (sum, count guest.Tensor) {
	return z.Sub(y).Abs().Max(-1).Sum(), guest.Fill(guest.Float32, float64(z.Dim(0)))
}
