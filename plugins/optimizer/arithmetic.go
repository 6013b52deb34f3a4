package optimizer

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

// updateNumber is t, as a float.
func updateNumber() guest.Tensor { return guest.Step().Shift(1).Cast(guest.Float32) }

// biasCorrection is 1 - beta^t, the weight that an average which started at zero has gathered.
// It equals 2 h / (1 + h) for h = tanh(-t log(beta) / 2), which float32 computes without cancellation.
func biasCorrection(beta float64) guest.Tensor {
	h := updateNumber().Scale(-math.Log(max(beta, math.SmallestNonzeroFloat32)) / 2).Tanh()
	return h.Scale(2).Div(h.Shift(1))
}

// correctedAverage adds x to the moving average in slot, and returns that average without its bias toward zero.
func correctedAverage(slot guest.Variable, x guest.Tensor, beta float64) guest.Tensor {
	return slot.MoveToward(x, 1-beta).Div(biasCorrection(beta))
}

func norm(x guest.Tensor) guest.Tensor { return x.Square().Sum().Sqrt() }

func rootMeanSquare(x guest.Tensor) guest.Tensor { return x.Square().Mean().Sqrt() }

// normRatio is norm(a) / norm(b), or 1 if either is zero.
func normRatio(a, b guest.Tensor) guest.Tensor {
	above, below := norm(a), norm(b)
	neitherIsZero := above.Minimum(below).Greater(guest.Scalar(0))
	return guest.Select(neitherIsZero, above.Div(below), guest.Scalar(1))
}
