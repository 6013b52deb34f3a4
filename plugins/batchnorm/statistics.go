package batchnorm

import "github.com/trainhost/trainhost/abi/guest"

// statistics describe each channel. They are float32, whatever the input's dtype.
type statistics struct {
	mean, variance guest.Tensor
	// count is how many values each mean is of. Moving statistics have none.
	count guest.Tensor
}

// synchronized merges the statistics of all replicas. The variance is taken about the
// global mean, since E[x^2] - E[x]^2 is useless in float32 when the mean is large.
func (s statistics) synchronized() statistics {
	totals := guest.BatchAllReduce(guest.Sum, s.mean.Mul(s.count), s.count)
	mean, count := totals[0].Div(totals[1]), totals[1]
	aboutMean := s.variance.Add(s.mean.Sub(mean).Square())
	return statistics{mean, guest.AllReduce(guest.Sum, aboutMean.Mul(s.count)).Div(count), count}
}

// unbiasedVariance is variance n / (n - 1), or 0 for a single value.
func (s statistics) unbiasedVariance() guest.Tensor {
	return s.variance.Mul(s.count.Div(s.count.Shift(-1).Maximum(guest.Scalar(1))))
}
