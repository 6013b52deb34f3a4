package conformance

import (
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
			case stride == float64(len(usualWeights)):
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
					err = s.difference(got, want).against("from the whole batch", "")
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
				err = s.difference(got, want).against("from a gradient that was clipped beforehand", "")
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
		got, err := s.observe(scaled, append(updates(2), batch{number: 2, rows: usualRows, gradientScale: new(math.Inf(1))})...)
		if err != nil {
			return err
		}
		return s.difference(got, want).against("in float32", "")
	},
}
