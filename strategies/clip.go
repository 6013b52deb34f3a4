package strategies

import (
	"math"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The square of a float32 overflows from 2^64 and vanishes below 2^-63. So the squares of a norm are summed at
// several scales, all in one pass over the gradient, and the largest scale whose sum is finite is used.
const (
	scaleStep = 0x1p80
	// Under a limit from here up, a norm whose squares vanish needs no clipping.
	leastPlainLimit = 0x1p-30
	// leastScaled keeps the scaled squares away from subnormal numbers, which are slow. Next to a sum that is used, it is nothing.
	leastScaled = 0x1p-62
)

// Clipping limits the gradients of an update. At most one of its limits is above zero.
type Clipping struct {
	// Value limits each element, Norm each variable's gradient, and GlobalNorm all of them together.
	Value, Norm, GlobalNorm float64
}

func (t *Trace) clip(gradients []*graph.Value, limit Clipping) []*graph.Value {
	switch {
	case limit.Value > 0:
		for i, g := range gradients {
			gradients[i] = t.Op("clip", g, t.Like(g, -limit.Value), t.Like(g, limit.Value))
		}
	case limit.Norm > 0:
		for i := range gradients {
			t.clipNorm(gradients[i:i+1], limit.Norm)
		}
	case limit.GlobalNorm > 0:
		t.clipNorm(gradients, limit.GlobalNorm)
	}
	return gradients
}

// clipNorm replaces each g by g limit / max(norm, limit), with the norm of all the gradients together.
func (t *Trace) clipNorm(gradients []*graph.Value, limit float64) {
	limit = min(limit, math.MaxFloat32)
	larger := []float64{1}
	if limit < leastPlainLimit {
		larger = append(larger, scaleStep)
	}
	scale, squares := t.Scalar(tensor.Float32, 1/scaleStep), t.sumSquares(gradients, 1/scaleStep)
	for _, candidate := range larger {
		sum := t.sumSquares(gradients, candidate)
		fits := t.Op("is_finite", sum)
		scale, squares = t.Select(fits, t.Like(scale, candidate), scale), t.Select(fits, sum, squares)
	}
	bound := t.Like(scale, limit)
	shrinkage := t.Div(bound, t.Op("maximum", t.Op("sqrt", squares), t.Mul(bound, scale)))
	for i, g := range gradients {
		gradients[i] = t.Mul(t.Mul(g, scale), shrinkage)
	}
}

func (t *Trace) sumSquares(gradients []*graph.Value, scale float64) *graph.Value {
	total := t.Scalar(tensor.Float32, 0)
	for _, g := range gradients {
		if scale != 1 {
			g = t.Op("maximum", t.Scale(t.Op("abs", g), scale), t.Like(g, leastScaled))
		}
		total = t.Add(total, t.Sum(t.Mul(g, g)))
	}
	return total
}
