package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	descentSteps = 20
	epsilonFix   = "Add an epsilon under each root and to each divisor, and count steps from 1: the call's step starts at 0."
)

var descentCheck = check{
	name:     "descent",
	expected: fmt.Sprintf("a vector, a matrix, a convolution kernel and a table each nearer to a minimum after %d updates", descentSteps),
	fix:      "Subtract the update from the variable, keep the gradient's sign, and handle variables of every rank.",
	run: func(s *subject) error {
		problem, usual, err := s.descend(optimizerSetup{})
		if err != nil {
			return cmp.Or(s.checkGradientIsRead(), err)
		}
		if err := s.checkDecay(problem); err != nil {
			return err
		}
		if err := s.checkGradientMatters(problem, usual); err != nil {
			return err
		}
		return s.checkRateMatters(problem, usual)
	},
}

// descend returns the problem with the first learning rate at which every weight gets nearer to its optimum, and that run.
func (s *subject) descend(problem optimizerSetup) (optimizerSetup, history, error) {
	var first error
	for _, problem.rate = range []float64{cmp.Or(s.component.LearningRate, usualRate), usualRate, usualRate / 10} {
		seen, err := s.observe(optimizing(problem), updates(descentSteps)...)
		if err != nil {
			return problem, nil, err
		}
		err = s.checkDescent(problem, seen)
		if err == nil {
			return problem, seen, nil
		}
		first = cmp.Or(first, err)
	}
	return problem, nil, first
}

func (s *subject) checkDescent(problem optimizerSetup, seen history) error {
	if err := seen.checkFinite(epsilonFix); err != nil {
		return err
	}
	last := seen.byName(variable)
	for _, w := range problem.weights() {
		before, after := w.distance(last[w.name].start), w.distance(last[w.name].values)
		// A rule that centers the gradient rightly leaves nothing of one that has an axis of length 1.
		if after < before || slices.Contains(w.shape, 1) {
			continue
		}
		// Weight decay may outweigh a rule whose first steps are tiny. The gradients must then do better than none.
		adrift, err := s.drift(problem, descentSteps)
		if err == nil && after < w.distance(adrift[w.name].values) {
			continue
		}
		return &fault{got: fmt.Sprintf("at learning rate %v, the squared error of %q, a %v, went from %.5g to %.5g",
			problem.rate, w.name, w.typeOf(), before, after)}
	}
	return nil
}

// drift returns the variables after some updates with gradients of zero.
func (s *subject) drift(problem optimizerSetup, steps int) (map[string]observation, error) {
	batches := updates(steps)
	for i := range batches {
		batches[i].gradientScale = new(0.0)
	}
	seen, err := s.observe(optimizing(problem), batches...)
	return seen.byName(variable), err
}

func (s *subject) checkDecay(problem optimizerSetup) error {
	adrift, err := s.drift(problem, 3)
	if err != nil {
		return nil // the zeros check reports it
	}
	o := adrift[usualWeights[1].name]
	for i, x := range o.values {
		if grew := x/o.start[i] > 1+usualTolerance; !grew {
			return nil
		}
	}
	return &fault{
		expected: "weights that do not grow without a gradient",
		got: fmt.Sprintf("with gradients of zero, every element of %v grows, as from %.5g to %.5g",
			o.quantity, o.start[0], o.values[0]),
		fix: "The weight decay probably has the wrong sign. Subtract it from the variable.",
	}
}

// checkGradientMatters turns the gradients round. Weight decay alone can bring a weight nearer to one optimum by luck.
func (s *subject) checkGradientMatters(problem optimizerSetup, usual history) error {
	problem.mirrored = true
	mirrored, err := s.observe(optimizing(problem), updates(descentSteps)...)
	if err != nil {
		return err
	}
	if err := mirrored.checkDiffers(usual); err != nil {
		return err
	}
	if s.checkDescent(problem, mirrored) == nil {
		return nil
	}
	_, _, err = s.descend(problem)
	return err
}

// checkGradientIsRead looks for the cause of a failure to descend. It is nil if that is another.
func (s *subject) checkGradientIsRead() error {
	usual, err := s.observe(setup{}, updates(descentSteps)...)
	if err != nil {
		return nil
	}
	mirrored, err := s.observe(optimizing(optimizerSetup{mirrored: true}), updates(descentSteps)...)
	if err != nil || len(mirrored.sameWeights(usual)) < len(usualWeights) {
		return nil
	}
	return mirrored.checkDiffers(usual)
}

// checkDiffers wants every weight of a run on the mirrored problem to end elsewhere than in the usual one.
func (h history) checkDiffers(usual history) error {
	same := h.sameWeights(usual)
	if len(same) == 0 {
		return nil
	}
	return &fault{
		expected: "updates that follow the gradient", got: fmt.Sprintf("the opposite gradients take %q to the same place", same[0]),
		fix: "The variable is probably never written, or its step has only the weight decay. Make it depend on the gradient.",
	}
}

func (s *subject) checkRateMatters(problem optimizerSetup, usual history) error {
	problem.rate /= 2
	slow, err := s.observe(optimizing(problem), updates(1)...)
	same := slow.sameWeights(usual.at(0))
	if err == nil && len(same) > 0 { // Its first update may only gather statistics.
		slow, err = s.observe(optimizing(problem), updates(descentSteps)...)
		same = slow.sameWeights(usual)
	}
	if err != nil {
		return err
	}
	wrong := &fault{
		expected: "updates that follow the learning rate",
		fix:      "Multiply each step once by its variable's learning_rate tensor, which carries the job's schedule.",
	}
	first := observation{quantity: quantity{variable, usualWeights[0].name}}
	const squared, slack = 4, 0.1
	switch {
	case len(same) == len(usualWeights):
		wrong.got = "halving the learning rate changes nothing"
	case math.Abs(usual.find(first).extent()/slow.find(first).extent()-squared) < slack:
		wrong.got = fmt.Sprintf("halving the learning rate leaves a quarter of the first update of %q", first.name)
	case len(same) > 0: // An optimizer may have a rate of its own for some ranks.
		wrong.got = fmt.Sprintf("halving the learning rate changes nothing for %q", same[0])
		return s.doubt(wrong)
	default:
		return nil
	}
	return wrong
}

// sameWeights names the weights that end in the same place in both runs.
func (h history) sameWeights(other history) (names []string) {
	ours, theirs := h.byName(variable), other.byName(variable)
	for _, w := range usualWeights {
		if slices.Equal(ours[w.name].values, theirs[w.name].values) {
			names = append(names, w.name)
		}
	}
	return names
}

const ranksFix = "Ask for a variable's rank before its axes, and give the others a plain rule. " +
	"A mean or a variance over an axis of length 1 leaves nothing to divide by."

var ranksCheck = check{
	name:     "shapes",
	expected: "updates for a scalar, for axes of length 1, for a wide matrix and for a tensor of rank 3",
	fix:      ranksFix,
	run: func(s *subject) error {
		var all []weight
		for i, shape := range []tensor.Shape{{}, {1}, {1, 5}, {5, 1}, {3, 7}, {2, 3, 4}} {
			all = append(all, weight{name: fmt.Sprintf("layer%d/weight", i+1), shape: shape})
		}
		if _, _, err := s.descend(optimizerSetup{only: all}); err == nil {
			return nil
		}
		if _, _, err := s.descend(optimizerSetup{}); err != nil {
			return blockedBy(descentCheck.name)
		}
		for _, w := range all {
			_, _, err := s.descend(optimizerSetup{only: []weight{w}})
			if err == nil {
				continue
			}
			got := fmt.Sprintf("for a variable of shape %v, %v", w.shape, err)
			_, isStopped := errors.AsType[*stepError](err)
			misfit, _ := errors.AsType[*plugin.MisfitError](err)
			switch {
			case misfit != nil && misfit.Refused:
				s.warn(got, "A job with such a variable must give it to another optimizer, in a group.")
			case !isStopped || s.isStrict():
				return &fault{got: got}
			default: // The job stops with an error before it trains, so no result is wrong.
				s.warn(got, ranksFix)
			}
		}
		return nil
	},
}
