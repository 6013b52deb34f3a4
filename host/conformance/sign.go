package conformance

import (
	"fmt"
	"math"
)

// signCheck wants a loss that does not reward bad predictions.
// A linear one, such as a critic's, falls in one direction and rises in the other.
var signCheck = check{
	name:     "sign",
	expected: "a loss that is no lower for wild predictions than for mild ones",
	fix:      "Training minimizes the loss, so its sign is probably wrong. Negate a likelihood or a similarity, and not an error.",
	run: func(s *subject) error {
		if len(s.inputs) < 2 || s.spanOf(0).isInt {
			return inapplicable("it takes no labels, or its predictions are integers")
		}
		return s.withRig(setup{forwardOnly: true}, func(r *rig) error {
			r.checkAgreement()
			return r.checkWildPredictions()
		})
	},
}

func (r *rig) boundsPredictions() bool { return r.inputs[0].Min != nil || r.inputs[0].Max != nil }

// meanLosses returns the loss for the predictions that each factor gives. It is NaN after an error, which the extremes check reports.
func (r *rig) meanLosses(prediction func(factor float64, i int, usual float64) float64, factors ...float64) (means []float64) {
	for _, factor := range factors {
		chosen := extreme{element: func(_ span, i int, usual float64) float64 { return prediction(factor, i, usual) }}
		mean := math.NaN()
		if seen, err := r.runFromStart(batch{rows: usualRows, distortion: &distortion{extreme: chosen, share: 1}}); err == nil {
			mean = seen.only(output)[0].mean()
		}
		means = append(means, mean)
	}
	return means
}

func (r *rig) checkWildPredictions() error {
	if r.boundsPredictions() {
		return nil
	}
	const size, margin = 100, 5
	means := r.meanLosses(func(factor float64, _ int, usual float64) float64 { return factor * usual }, 0, size, -size)
	if limit := means[0] - margin*(math.Abs(means[0])+1); means[1] < limit && means[2] < limit {
		return &fault{got: fmt.Sprintf("the mean loss is %.4g for predictions of zero, %.4g for large random ones "+
			"and %.4g for their opposites", means[0], means[1], means[2])}
	}
	return nil
}

// checkAgreement finds the wrong sign of a bounded loss. It only warns, since a label may also say what not to predict.
func (r *rig) checkAgreement() {
	leanings := r.leanings()
	if leanings == nil {
		return
	}
	of := r.spanOf(0)
	toward := func(factor float64, i int, _ float64) float64 { return of.limit(of.at((1 + factor*leanings[i]) / 2)) }
	means := r.meanLosses(toward, 1, 0.5, -1)
	agreeing, halfway, opposed := means[0], means[1], means[2]
	margin := usualTolerance * (math.Abs(agreeing) + math.Abs(opposed))
	isCritic := !r.boundsPredictions() && math.Abs(halfway-(3*agreeing+opposed)/4) <= margin
	if agreeing > opposed+margin && !isCritic {
		r.warn(fmt.Sprintf("the mean loss is %.4g for predictions that agree with the labels, and %.4g for their opposites",
			agreeing, opposed),
			"Training minimizes the loss, so its sign is probably wrong. That is right only if a large label asks for a small prediction, "+
				"as of a distance.")
	}
}

// leanings says for each prediction how large its label is, from -1 to 1. It is nil if the labels do not match the predictions.
func (s *subject) leanings() (leanings []float64) {
	predictions, of := s.inputType(0, usualRows).Shape, s.spanOf(1)
	labels := s.example(1, batch{rows: usualRows})
	isClasses := of.isInt && labels.Shape.Equal(predictions[:len(predictions)-1])
	if !isClasses && !labels.Shape.Equal(predictions) {
		return nil
	}
	for _, label := range labels.Float64s() {
		if !isClasses {
			leanings = append(leanings, 2*(label-of.low)/(of.high-of.low)-1)
			continue
		}
		for class := range predictions[len(predictions)-1] {
			leaning := -1.0
			if float64(class) == label {
				leaning = 1
			}
			leanings = append(leanings, leaning)
		}
	}
	return leanings
}
