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
	// mayBeEmpty says that count can be 0 at run time, when all values are padding.
	mayBeEmpty bool
}

// divisor is count, but never 0.
func (s statistics) divisor() guest.Tensor {
	if !s.mayBeEmpty {
		return s.count
	}
	return s.count.Maximum(guest.Scalar(1))
}

// ifAny makes the writes of update only if the statistics are of any values.
func (s statistics) ifAny(update func()) {
	if !s.mayBeEmpty {
		update()
		return
	}
	guest.If(s.count.Greater(guest.Scalar(0)), func() []guest.Tensor {
		update()
		return nil
	}, nil)
}

// synchronized merges the statistics of all replicas. The variance is taken about the
// global mean, since E[x^2] - E[x]^2 is useless in float32 when the mean is large.
func (s statistics) synchronized() statistics {
	totals := guest.BatchAllReduce(guest.Sum, s.mean.Mul(s.count), s.count)
	all := statistics{count: totals[1], mayBeEmpty: s.mayBeEmpty}
	count := all.divisor()
	mean := totals[0].Div(count)
	offset := s.mean.Sub(mean)
	sums := guest.BatchAllReduce(guest.Sum, offset.Mul(s.count), s.variance.Add(offset.Square()).Mul(s.count))
	// The offsets add up to the mean's rounding error. With that taken out, a constant channel is exactly its mean.
	residual := sums[0].Div(count).StopGradient()
	excess := residual.Square().Minimum(guest.Scalar(math.MaxFloat32)) // An infinite variance must not turn into NaN.
	all.mean = mean.Add(residual)
	all.variance = sums[1].Div(count).Sub(excess).Maximum(guest.Scalar(0))
	return all
}

// unbiasedVariance is variance n / (n - 1), or 0 for a single value.
func (s statistics) unbiasedVariance() guest.Tensor {
	return s.variance.Mul(s.count.Div(s.count.Shift(-1).Maximum(guest.Scalar(1))))
}
