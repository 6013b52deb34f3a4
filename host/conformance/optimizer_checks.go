package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

const reducedGradientFix = "Read each gradient after reduce_gradients, which replaces it with the one to apply. " +
	"A reduction of the plugin's own misses accumulation, loss scaling and clipping."

func optimizing(o optimizerSetup) setup { return setup{optimizerSetup: o} }

func updates(count int) []batch { return trainingBatches(slices.Repeat([]int{usualRows}, count)...) }

const descentSteps = 20

var descentCheck = check{
	name:     "descent",
	expected: fmt.Sprintf("a vector, a matrix, a convolution kernel and a table each nearer to the minimum of a quadratic after %d updates", descentSteps),
	fix:      "Subtract the update from the variable, and handle variables of every rank.",
	run: func(s *subject) error {
		var first error
		for _, rate := range []float64{cmp.Or(s.component.LearningRate, usualRate), usualRate, usualRate / 10} {
			seen, err := s.observe(optimizing(optimizerSetup{rate: rate}), updates(descentSteps)...)
			if err != nil {
				return err
			}
			if err = checkDescent(seen, rate); err == nil {
				return s.checkRateMatters()
			}
			first = cmp.Or(first, err)
		}
		return first
	},
}

func checkDescent(seen history, rate float64) error {
	if err := seen.checkFinite("Add an epsilon under each root and to each divisor, and count steps from 1: the call's step starts at 0."); err != nil {
		return err
	}
	for _, w := range weights {
		last := seen.find(observation{quantity: quantity{variable, w.name}, number: descentSteps - 1})
		if before, after := w.distance(last.start), w.distance(last.values); after >= before {
			return &fault{got: fmt.Sprintf("at learning rate %v, the squared error of %q, a %v, went from %.5g to %.5g", rate, w.name, last.Type, before, after)}
		}
	}
	return nil
}

func (s *subject) checkRateMatters() error {
	slow, err := s.observe(optimizing(optimizerSetup{rate: usualRate / 2}), updates(3)...)
	if err != nil {
		return err
	}
	fast, err := s.observe(setup{}, updates(3)...)
	if err != nil || fast.differsFrom(slow, sameBits) != nil {
		return err
	}
	return &fault{
		expected: "updates that follow the learning rate", got: "halving the learning rate changes nothing",
		fix: "Multiply by each variable's learning_rate tensor, which carries the job's schedule.",
	}
}

var zerosCheck = check{
	name:     "zeros",
	expected: "finite values after a weight, a gradient or a learning rate of zero",
	fix:      "Biases start at zero, gradients vanish, and a warm-up starts at rate 0. Guard divisions by a norm or a sum of rates with an epsilon or a select.",
	run: func(s *subject) error {
		for _, c := range []struct {
			what  string
			setup optimizerSetup
			first batch
		}{
			{"weights", optimizerSetup{zeroWeights: true}, batch{rows: usualRows}},
			{"gradients", optimizerSetup{}, batch{rows: usualRows, zeroGradients: true}},
			{"a learning rate", optimizerSetup{}, batch{rows: usualRows, zeroRate: true}},
		} {
			seen, err := s.observe(optimizing(c.setup), c.first, batch{number: 1, rows: usualRows})
			if err != nil {
				return err
			}
			if err := seen.checkFinite(""); err != nil {
				return &fault{got: fmt.Sprintf("starting with %s of zero, %v", c.what, err)}
			}
		}
		return nil
	},
}

var stepsCheck = check{
	name:     "steps",
	expected: "a counter that advances once for each update",
	fix: "Use the call's step. A counter of the plugin's own is written once, outside the loop over the variables, " +
		"and inside merge_call or with aggregation ONLY_FIRST_REPLICA.",
	run: func(s *subject) error {
		const replicas = 3
		alone, err := s.observe(setup{}, updates(3)...)
		if err != nil {
			return err
		}
		together, err := s.observe(setup{replicas: replicas}, updates(3)...)
		if err != nil {
			return err
		}
		var result error = inapplicable("it keeps no counter, and the host advances global_step")
		for _, o := range alone.at(0) {
			switch stride, spread := alone.strideOf(o), together.strideOf(o); {
			case stride == 0:
			case spread != stride:
				return &fault{got: fmt.Sprintf("%v advances by %v in an update on %d replicas, but by %v on one", o.quantity, spread, replicas, stride)}
			case stride == float64(len(weights)):
				return &fault{got: fmt.Sprintf("%v advances by %v in an update of %v variables", o.quantity, stride, stride)}
			default:
				result = nil
			}
		}
		return result
	},
}

// strideOf returns the whole number by which a scalar variable grows in each of three steps, or 0 if it is no counter.
func (h history) strideOf(like observation) float64 {
	stride := 0.0
	for like.number = range 3 {
		o := h.find(like)
		if len(o.values) != 1 || o.start == nil {
			return 0
		}
		growth := o.values[0] - o.start[0]
		if like.number == 0 {
			stride = growth
		}
		if growth != stride*float64(like.number+1) || stride != math.Round(stride) {
			return 0
		}
	}
	return stride
}

var accumulationCheck = check{
	name:     "accumulation",
	expected: "the update of one batch from its two halves, with train.accumulate 2",
	fix:      reducedGradientFix,
	run: func(s *subject) error {
		const half = 3
		want, err := s.observe(setup{}, trainingBatches(2*half, 2*half, 2*half)...)
		if err != nil {
			return err
		}
		return s.withRig(optimizing(optimizerSetup{accumulate: 2}), func(r *rig) error {
			for _, b := range trainingBatches(half, half, half) {
				if _, err := r.run(b); err != nil {
					return err
				}
				b.first = half
				got, err := r.run(b)
				if err == nil {
					err = got.differsFrom(want, s.tolerance()).against("from the whole batch", "")
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	},
}

var clippingCheck = check{
	name:     "clipping",
	expected: "the update of a clipped gradient when the job sets clipvalue or clipnorm",
	fix:      reducedGradientFix,
	run: func(s *subject) error {
		unclipped, err := s.observe(optimizing(optimizerSetup{dense: true}), updates(3)...)
		if err != nil {
			return err
		}
		var result error = inapplicable("its update does not depend on the gradient's size")
		for _, clipping := range []strategies.Clipping{{Value: 0.5}, {Norm: 0.5}} {
			want, err := s.observe(optimizing(optimizerSetup{dense: true, clipping: clipping, clipFirst: true}), updates(3)...)
			if err != nil {
				return err
			}
			got, err := s.observe(optimizing(optimizerSetup{dense: true, clipping: clipping}), updates(3)...)
			if err == nil {
				err = got.differsFrom(want, s.tolerance()).against("from a gradient that was clipped beforehand", "")
			}
			if err != nil {
				return err
			}
			if want.differsFrom(unclipped, s.tolerance()) != nil {
				result = nil
			}
		}
		return result
	},
}

var sparseCheck = check{
	name:     "sparse",
	expected: "the update of the dense gradient from its indices and values",
	fix: "Apply the same formula to the gathered rows. Where rows without a gradient still change, " +
		"as with momentum or weight decay, use the dense gradient, or declare lazy_sparse if those rows are meant to wait.",
	run: func(s *subject) error {
		if !s.component.Sparse {
			return inapplicable("it has no sparse rule, so the host gives it dense gradients")
		}
		lazy := s.component.LazySparse // then the rules can agree only where no row is left out
		return s.compare(optimizing(optimizerSetup{everyRow: lazy}), optimizing(optimizerSetup{everyRow: lazy, dense: true}), "from the dense gradient")
	},
}

var evaluationCheck = check{
	name:     "evaluation_weights",
	expected: "evaluation weights near the weights that training has passed through",
	fix:      "Start an average as a copy of its weight, with initial_value, or divide out its bias. The hook can only read.",
	run: func(s *subject) error {
		seen, err := s.observe(optimizing(optimizerSetup{rate: usualRate / 50}), usualBatches()...)
		if err != nil {
			return err
		}
		evaluated := seen.only(evaluationWeight)
		if len(evaluated) == 0 {
			return inapplicable("it supplies none")
		}
		for _, o := range evaluated {
			trained := seen.find(observation{quantity: quantity{variable, o.name}, number: o.number})
			const slack = 10 // an optimizer may look ahead, or have moved back
			for i, x := range o.values {
				if near := math.Abs(x-trained.values[i]) <= slack*trained.extent()+1e-3; !near {
					return &fault{got: fmt.Sprintf("after 3 small updates, %s is %.5g, but the weight went from %.5g to %.5g",
						o.element(i), x, trained.start[i], trained.values[i])}
				}
			}
		}
		return nil
	},
}

var lossScaleCheck = check{
	name:     "precision",
	expected: "the float32 update under float16's loss scaling, and no change from a step that overflows",
	fix:      reducedGradientFix,
	run: func(s *subject) error {
		scaled := setup{compute: tensor.Float16, optimizerSetup: optimizerSetup{lossScale: 1024}}
		want, err := s.observe(setup{}, updates(2)...)
		if err != nil {
			return err
		}
		for _, o := range want.at(1) {
			o.number = 2
			want = append(want, o)
		}
		got, err := s.observe(scaled, append(updates(2), batch{number: 2, rows: usualRows, infiniteGradients: true})...)
		if err != nil {
			return err
		}
		return got.differsFrom(want, s.tolerance()).against("in float32", "")
	},
}
