package conformance

import "fmt"

var zerosCheck = check{
	name:     "zeros",
	expected: "finite values after a weight, a gradient or a learning rate of zero, after a large gradient, and late in a run",
	fix: "Biases start at zero, gradients vanish, and a warm-up starts at rate 0. Guard divisions by a norm or a sum of rates " +
		"with an epsilon or a select, and keep powers of the step from overflowing.",
	run: func(s *subject) error {
		const lateStep = 1_000_000
		noGradient := batch{gradientScale: new(0.0)}
		err := s.checkStarts(optimizerSetup{}, []start{
			{"gradients of zero", noGradient},
			{"a learning rate of zero", batch{zeroRate: true}},
			{"gradients near 1000", batch{gradientScale: new(float64(largeBound))}},
			{"a global_step of a million", batch{laterBy: lateStep}},
		})
		if err != nil {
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
			seen, err := r.run(first.batch, batch{number: 1, rows: usualRows, laterBy: first.laterBy}, again)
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
