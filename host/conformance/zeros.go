package conformance

import "fmt"

var zerosCheck = check{
	name:     "zeros",
	expected: "finite values after a weight, a gradient or a learning rate of zero, after a large gradient, and late in a run",
	fix: "Biases start at zero, gradients vanish, and a warm-up starts at rate 0. Guard divisions by a norm or a sum of rates " +
		"with an epsilon or a select, and keep powers of the step from overflowing.",
	run: func(s *subject) error {
		noGradient := batch{gradientScale: new(0.0)}
		err := s.checkStarts(optimizerSetup{}, []start{
			{"gradients of zero", noGradient},
			{"a learning rate of zero", batch{zeroRate: true}},
			{"gradients near 1000", batch{gradientScale: new(float64(largeBound))}},
		})
		if err != nil {
			return err
		}
		if err := s.checkLateSteps(); err != nil {
			return err
		}
		return s.checkStarts(optimizerSetup{zeroWeights: true}, []start{
			{"weights of zero", batch{}},
			{"weights and gradients of zero", noGradient},
		})
	},
}

// start is a first batch that is hard on an optimizer.
type start struct {
	what string
	batch
}

// checkStarts follows each with a usual batch, and then repeats it with the slots that those have left.
func (s *subject) checkStarts(problem optimizerSetup, starts []start) error {
	return s.withRig(optimizing(problem), func(r *rig) error {
		for _, first := range starts {
			first.rows = usualRows
			again := first.batch
			again.number = 2
			if err := r.reset(); err != nil {
				return err
			}
			seen, err := r.run(first.batch, batch{number: 1, rows: usualRows}, again)
			if err != nil {
				return fmt.Errorf("starting with %s, %w", first.what, err)
			}
			if err := seen.checkFinite(""); err != nil {
				return &fault{got: fmt.Sprintf("starting with %s, %v", first.what, err)}
			}
		}
		return nil
	})
}

// checkLateSteps jumps to each phase and to a very late step, from a first one that may set the slots up.
func (s *subject) checkLateSteps() error {
	steps := append(s.phases(), lastStep)
	return s.withRig(setup{}, func(r *rig) error {
		for _, step := range steps {
			for _, scale := range []float64{1, 0} {
				what := fmt.Sprint("at a global_step of ", step)
				if scale == 0 {
					what += " with gradients of zero"
				}
				if err := r.reset(); err != nil {
					return err
				}
				batches := updates(3)
				for i := range batches {
					batches[i].gradientScale = &scale
					batches[i].laterBy = min(i, 1) * (step - 1)
				}
				seen, err := r.run(batches...)
				if err != nil {
					return fmt.Errorf("%s, %w", what, err)
				}
				if err := seen.checkFinite(""); err != nil {
					return &fault{got: fmt.Sprintf("%s, %v", what, err)}
				}
			}
		}
		return nil
	})
}
