// Package batchnorm is the stock batch_norm layer:
//
//	y = gamma (x - mean) / sqrt(variance + epsilon) + beta
//
// Training uses the batch's statistics and folds them into moving ones, which
// inference uses. Each replica keeps its own moving statistics, so updating them
// takes no communication; evaluation and the saved model see their mean.
package batchnorm

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	defaults := batchNorm{Momentum: 0.99, Epsilon: 0.001, Center: true, Scale: true, Fused: true, RenormMomentum: 0.99}
	guest.RegisterLayer("batch_norm", defaults, guest.Info{
		Doc: "Normalizes each channel by the batch's statistics in training, and by their moving averages in inference. " +
			"Padding does not count.",
		Inputs: []guest.Input{{Name: "x", Shape: []int{3, 2, 4}}},
		Variables: []string{
			"gamma", "beta", "moving_mean", "moving_variance",
			"renorm_mean", "renorm_mean_weight", "renorm_stddev", "renorm_stddev_weight",
		},
		PerReplicaStatistics: true,
	})
}

type batchNorm struct {
	Momentum         float64   `option:"momentum" min:"0" max:"1" doc:"How much of the moving statistics each batch keeps."`
	Epsilon          float64   `option:"epsilon" above:"0" doc:"Added to the variance."`
	Center           bool      `option:"center" doc:"Whether to add the variable beta."`
	Scale            bool      `option:"scale" doc:"Whether to multiply by the variable gamma."`
	Axis             []int     `option:"axis" doc:"The axis, or axes, of the channels. The last one unless set."`
	DataFormat       *string   `option:"data_format" choices:"NHWC NCHW" doc:"Another way to give the axis: NHWC is the last, NCHW is 1."`
	Fused            bool      `option:"fused" doc:"Whether to use the host's batch_norm op where it applies, or primitive ops. The result is the same."`
	Unbiased         bool      `option:"unbiased_moving_variance" doc:"Whether the moving variance takes the batch's times n / (n - 1), as PyTorch's does."`
	Synchronized     bool      `option:"synchronized" doc:"Whether to use the statistics of the global batch, not of each replica's share."`
	VirtualBatchSize *int      `option:"virtual_batch_size" min:"1" doc:"Ghost batch norm: normalizes interleaved groups of this many rows, each alone."`
	Renorm           bool      `option:"renorm" doc:"Batch renormalization: corrects the batch's statistics toward their averages."`
	RenormMomentum   float64   `option:"renorm_momentum" min:"0" below:"1" doc:"How much of those averages each batch keeps."`
	RenormClipping   *clipping `option:"renorm_clipping" doc:"Bounds on the corrections r and d."`
}

func (n batchNorm) Forward(x guest.Tensor) guest.Tensor {
	n.checkOptions()
	x, mask := x.SplitMask()
	return n.forward(x, n.layoutOf(x, mask)).WithMask(mask)
}

func (n batchNorm) forward(x guest.Tensor, layout layout) guest.Tensor {
	gamma, beta := layout.parameter("gamma", n.Scale, 1), layout.parameter("beta", n.Center, 0)
	state := n.newState(layout)
	// One cast serves both the statistics and the output. Their gradients nearly cancel, so they must meet in float32.
	wide := x.Cast(guest.Float32)
	switch {
	case !guest.Training() || !guest.Trainable():
		return n.normalize(wide, state.moving(layout), layout.spread(gamma), layout.spread(beta)).Cast(x.DType())
	case n.Fused && len(layout.axes) == 1 && !n.Synchronized && !n.Renorm && n.VirtualBatchSize == nil && !layout.mask.Exists():
		y, mean, variance := x.BatchNormWith(gamma, beta, layout.axes[0], guest.BatchNormOptions{Epsilon: &n.Epsilon})
		n.updateMoving(state, statistics{mean: mean, variance: variance, count: layout.count()}, layout)
		return y
	}

	grouped := layout.group(wide)
	batch := layout.measure(grouped)
	if n.Synchronized {
		batch = batch.synchronized()
	}
	overall := layout.overGroups(batch)
	if n.Renorm {
		r, d := n.corrections(state, overall)
		gamma, beta = gamma.Mul(r), beta.Add(gamma.Mul(d))
		overall.ifAny(func() { n.updateRenorm(state, overall, layout) })
	} else {
		overall.ifAny(func() { n.updateMoving(state, overall, layout) })
	}
	return n.normalize(grouped, batch, layout.spread(gamma), layout.spread(beta)).Reshape(layout.input...).Cast(x.DType())
}

func (n batchNorm) normalize(x guest.Tensor, by statistics, gamma, beta guest.Tensor) guest.Tensor {
	scale := gamma.Mul(by.variance.Shift(n.Epsilon).Rsqrt())
	return x.Sub(by.mean).Mul(scale).Add(beta)
}

func (n batchNorm) checkOptions() {
	switch {
	case n.Synchronized && n.VirtualBatchSize != nil:
		guest.Fail("synchronized widens the batch and virtual_batch_size narrows it; choose one")
	case n.Unbiased && n.Renorm:
		guest.Fail("unbiased_moving_variance does not apply with renorm, whose moving variance comes from its own averages; choose one")
	case n.RenormClipping != nil && !n.Renorm:
		guest.Fail("renorm_clipping needs renorm: true")
	case n.RenormClipping != nil:
		n.RenormClipping.check()
	}
}
