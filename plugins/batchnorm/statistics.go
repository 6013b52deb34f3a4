package batchnorm

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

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
	offset := s.mean.Sub(mean)
	sums := guest.BatchAllReduce(guest.Sum, offset.Mul(s.count), s.variance.Add(offset.Square()).Mul(s.count))
	// The offsets add up to the mean's rounding error. With that taken out, a constant channel is exactly its mean.
	residual := sums[0].Div(count).StopGradient()
	excess := residual.Square().Minimum(guest.Scalar(math.MaxFloat32)) // An infinite variance must not turn into NaN.
	return statistics{mean.Add(residual), sums[1].Div(count).Sub(excess).Maximum(guest.Scalar(0)), count}
}

// unbiasedVariance is variance n / (n - 1), or 0 for a single value.
func (s statistics) unbiasedVariance() guest.Tensor {
	return s.variance.Mul(s.count.Div(s.count.Shift(-1).Maximum(guest.Scalar(1))))
}
