package conformance

// A weight whose effect cancels, as a bias before a mean is subtracted, often gets rounding error for a gradient, not zero.
// A true gradient can be as small, behind a small gate. But that one is the same in float32 as in float64.

import (
	"fmt"
	"math"
	"slices"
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
		got := fmt.Sprintf("the gradient of variable %q is only rounding error", w.Name)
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
	if len(faint) == 0 {
		return nil, nil
	}
	batches := trainingBatches(usualRows, usualRows, usualRows)
	exact, err := s.observe(setup{}, batches...)
	if err != nil {
		return nil, err
	}
	rounded, err := s.observe(setup{onCPU: true}, batches...)
	if err != nil {
		return nil, err
	}
	initial, err := s.observe(setup{forwardOnly: true, trueStart: true}, batches[0])
	if err != nil {
		return nil, err
	}
	for _, w := range faint {
		var size, miss float64
		for _, o := range exact {
			if o.quantity != (quantity{variableGradient, w.Name}) {
				continue
			}
			size = max(size, o.extent())
			for i, x := range rounded.find(o).values {
				miss = max(miss, math.Abs(x-o.values[i]))
			}
		}
		if miss > size/4 {
			start := initial.byName(variable)[w.Name].start
			cancelled = append(cancelled, cancelledWeight{w, !slices.ContainsFunc(start, func(x float64) bool { return x != 0 })})
		}
	}
	return cancelled, nil
}
