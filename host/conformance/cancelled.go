package conformance

// A weight whose effect cancels, as a bias before a mean is subtracted, often gets rounding error for a gradient, not zero.
// A true gradient can be as small, behind a small gate. The two differ in whether moving the weight changes the float64 result.

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// faintGradient is the share of a step's largest gradient below which another may be rounding error.
const faintGradient = 1e-5

// checkCancelled lets a bias pass beside weights that learn, since that of attention's keys cancels and is usual.
func (s *subject) checkCancelled(search *gradientSearch) error {
	cancelled, err := s.cancelledWeights(search)
	if err != nil {
		return err
	}
	for _, w := range cancelled {
		if len(cancelled) < len(search.weights) && w.startsAtZero {
			continue
		}
		learnsElsewhere := s.someSibling(func(sibling *subject) bool {
			other, err := sibling.searchGradients(setup{}, (*gradientSearch).hasIdleWeight)
			return err == nil && other.find(w.Name) != nil && other.find(w.Name).clear
		})
		if learnsElsewhere {
			continue
		}
		got := fmt.Sprintf("the gradient of variable %q is only rounding error, and moving it changes no result", w.Name)
		fix := "Its effect cancels, as that of a shift before a softmax or of a scale before a normalization does. " +
			"Apply it afterwards, or remove it."
		if w.conditional || len(cancelled) < len(search.weights) {
			s.warn(got, fix)
			continue
		}
		return s.doubt(&fault{got: got, fix: fix})
	}
	return nil
}

type cancelledWeight struct {
	*searchedWeight
	startsAtZero bool
}

func (s *subject) cancelledWeights(search *gradientSearch) (cancelled []cancelledWeight, err error) {
	faint := slices.DeleteFunc(slices.Clone(search.weights), func(w *searchedWeight) bool { return w.clear || w.isIdle() })
	if len(faint) == 0 || s.component.SurrogateGradient {
		return nil, nil
	}
	err = s.withRig(setup{}, func(r *rig) error {
		b := batch{rows: usualRows}
		if _, err := r.run(b); err != nil {
			return err
		}
		o, err := r.newObjective(r.recordingOf(b), r.pointOf(b))
		if err != nil {
			return err
		}
		for _, w := range faint {
			of := tensor.Type{DType: tensor.Float32, Shape: w.Shape}
			change, err := o.slope(w.Name, b.draw(w.Name, of, noBatchAxis, between(0, weightShift)).Float64s(), 1)
			if err != nil {
				return err
			}
			if math.Abs(change) <= o.rounding {
				cancelled = append(cancelled, cancelledWeight{w, false})
			}
		}
		return nil
	})
	if err != nil || len(cancelled) == 0 {
		return nil, err
	}
	seen, err := s.observe(setup{forwardOnly: true, trueStart: true}, batch{rows: usualRows})
	for i, w := range cancelled {
		cancelled[i].startsAtZero = !slices.ContainsFunc(seen.byName(variable)[w.Name].start, func(x float64) bool { return x != 0 })
	}
	return cancelled, err
}
