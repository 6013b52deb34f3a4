package layers

// robust_dense is a first layer for a table's standardized columns. It learns three things about each column before it mixes them:
// how far out a value still counts, a curve, and how much the column matters. The smooth clip and the scale follow RealMLP
// (Holzmüller, Grinsztajn and Steinwart, 2024). The curve is a cheap stand-in for its numeric embeddings.

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("robust_dense", robustDense{Limit: 5, Bins: 8}, guest.Info{
		Doc: "A dense layer for standardized columns, which first clips each smoothly, bends it and scales it. " +
			"With c = limit exp(10 reach) and z = x / (1 + (x / c)^4)^(1/4), it is ((z + curve(z)) scale) kernel + bias.",
		Variables: []string{"reach", "curve", "scale", "kernel", "bias"},
	})
}

type robustDense struct {
	Units int     `option:"units,required" min:"1" example:"3" doc:"The length of the output's last axis."`
	Limit float64 `option:"limit" above:"0" example:"1.5" doc:"The size that no clipped value exceeds at first. Each column learns its own."`
	Bins  int     `option:"bins" min:"0" max:"256" doc:"The straight pieces of each column's curve, from -2 to 2. With 0 there is no curve."`
}

// Forward maps [batch, ..., columns] to [batch, ..., units]. It shapes the columns in float32.
func (r robustDense) Forward(x guest.Tensor) guest.Tensor {
	needFeatures(x)
	z := r.clip(x.Cast(guest.Float32))
	if r.Bins > 0 {
		z = z.Add(r.curve(z))
	}
	z = z.Mul(guest.Weight("scale", guest.Ones, x.Dim(-1)))
	return dense{Units: r.Units, UseBias: true}.Forward(z.Cast(x.DType()))
}

// clip leaves values well within a column's limit as they are, and brings all others to just under it.
// Training widens the limit of a column whose far values follow the trend, and narrows it where they mislead.
func (r robustDense) clip(x guest.Tensor) guest.Tensor {
	const (
		// pace lets a limit change severalfold within a few dozen steps, at a learning rate that suits the other weights.
		pace = 10
		// A limit stays within exp(mostGrowth) times of its start, so that 16 bits can hold what comes out.
		mostGrowth = 6
		// farthest is where the result has long been flat. It keeps the fourth power finite, also for an infinite x.
		farthest = 1e6
	)
	growth := guest.Weight("reach", guest.Zeros, x.Dim(-1)).Scale(pace).Clip(-mostGrowth, mostGrowth)
	x = x.Clip(-farthest*r.Limit, farthest*r.Limit)
	ratio := x.Mul(growth.Neg().Exp().Scale(1 / r.Limit))
	return x.Mul(ratio.Square().Square().Shift(1).Sqrt().Rsqrt())
}

// curve is a piecewise linear function of each column: the weighted sum of ramps, each of which goes from -1 to 1 within its bin.
func (r robustDense) curve(z guest.Tensor) guest.Tensor {
	const low, high = -2.0, 2.0
	width := (high - low) / float64(r.Bins)
	middles := make([]float64, r.Bins)
	for bin := range middles {
		middles[bin] = low + width*(float64(bin)+0.5)
	}
	columns := z.Dim(-1)
	distances := z.Reshape(-1, 1, columns).Sub(guest.FromValues(guest.Float32, middles, r.Bins, 1)) // [rows, bins, columns]
	ramps := distances.Scale(2/width).Clip(-1, 1)
	heights := guest.Weight("curve", guest.Zeros, r.Bins, columns)
	return ramps.Mul(heights).Sum(1).Reshape(append([]int{-1}, z.Shape()[1:]...)...)
}
