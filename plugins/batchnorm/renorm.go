package batchnorm

import "github.com/trainhost/trainhost/abi/guest"

// Batch renormalization (Ioffe, 2017), as in TensorFlow 1.x:
//
//	y = gamma (r (x - mean) / stddev + d) + beta

type clipping struct {
	RMin *float64 `option:"rmin" min:"0" doc:"The least r."`
	RMax *float64 `option:"rmax" above:"0" doc:"The greatest r."`
	DMax *float64 `option:"dmax" min:"0" doc:"The greatest magnitude of d."`
}

func (c clipping) check() {
	if c.RMin != nil && c.RMax != nil && *c.RMin > *c.RMax {
		guest.Fail("renorm_clipping has rmin %v above rmax %v", *c.RMin, *c.RMax)
	}
}

func (c clipping) apply(r, d guest.Tensor) (clippedR, clippedD guest.Tensor) {
	if c.RMin != nil {
		r = r.Maximum(guest.Scalar(*c.RMin))
	}
	if c.RMax != nil {
		r = r.Minimum(guest.Scalar(*c.RMax))
	}
	if c.DMax != nil {
		d = d.Clip(-*c.DMax, *c.DMax)
	}
	return r, d
}

// average is a moving average that starts at zero. Its weight, which moves from 0 toward 1, undoes that bias.
type average struct {
	value, weight guest.Variable
}

func newAverage(name string, owner guest.Variable) average {
	return average{newStatistic(name, guest.Zeros, owner.Shape(), owner), newStatistic(name+"_weight", guest.Zeros, nil, owner)}
}

// completedBy fills the weight that the average still lacks with the batch's value.
func (a average) completedBy(batch guest.Tensor) guest.Tensor {
	return a.value.Read().Add(guest.Scalar(1).Sub(a.weight.Read()).Mul(batch))
}

// update folds in the batch's value, and returns the unbiased average.
func (a average) update(batch guest.Tensor, rate float64) guest.Tensor {
	return a.value.MoveToward(batch, rate).Div(a.weight.MoveToward(guest.Scalar(1), rate))
}

// corrections returns r and d, which are constants to the backward pass.
func (n batchNorm) corrections(s state, batch statistics) (r, d guest.Tensor) {
	stddev := batch.variance.Shift(n.Epsilon).Sqrt()
	averageMean, averageStddev := s.renormMean.completedBy(batch.mean), s.renormStddev.completedBy(stddev)
	r, d = stddev.Div(averageStddev), batch.mean.Sub(averageMean).Div(averageStddev)
	if n.RenormClipping != nil {
		r, d = n.RenormClipping.apply(r, d)
	}
	return r.StopGradient(), d.StopGradient()
}

// updateRenorm moves the averages toward the batch, and the moving statistics toward the averages.
func (n batchNorm) updateRenorm(s state, batch statistics, l layout) {
	if !n.hasStatistics(l) {
		return
	}
	mean := s.renormMean.update(batch.mean, 1-n.RenormMomentum)
	stddev := s.renormStddev.update(batch.variance.Shift(n.Epsilon).Sqrt(), 1-n.RenormMomentum)
	n.updateMoving(s, statistics{mean: mean, variance: stddev.Square().Shift(-n.Epsilon)}, l)
}
