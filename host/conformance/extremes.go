package conformance

// Evenly drawn inputs never hold what breaks most formulas: a row of zeros, equal values, or one whose exp overflows.
// This check feeds such inputs, and wants every value and gradient finite.
//
// A result may also be too large in truth, as exp(100) is for float32. To tell the two apart, the inputs are moved
// back towards the usual ones until all is just finite. A true overflow has huge results there, and a careless formula does not.

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
)

const (
	singularFix = "A norm, a variance or a difference of zero probably meets a division, a root or a log. " +
		"Add an epsilon inside the root, as in x * rsqrt(sum(x^2) + epsilon); outside it, the gradient is still NaN. " +
		"If such inputs are not valid, declare their min and max."
	overflowFix = "A step on the way overflows or rounds to zero, although the result would fit. Use softplus, sigmoid, log_softmax or " +
		"logsumexp in place of exp and log, and limit the input of a branch that a select leaves out. " +
		"If such inputs are not valid, declare their min and max."
	boundFix = "The declared range includes its ends. Keep log, sqrt and division away from them with an epsilon, or narrow the range."
)

// extreme is a sort of input.
type extreme struct {
	name, fix string
	// element gives the value at position i, where usual is what an ordinary batch has.
	element func(of span, i int, usual float64) float64
	// large ones may overflow in truth. Those atBound lie at the ends of a declared range, which a model may never reach.
	large, atBound bool
}

var zeros = extreme{name: "zeros", fix: singularFix, element: func(of span, _ int, usual float64) float64 {
	if of.least < 0 && 0 < of.most {
		return 0
	}
	return usual
}}

var extremes = []extreme{
	zeros,
	{name: "one value throughout", fix: singularFix, element: func(of span, _ int, _ float64) float64 { return of.at(0.75) }},
	{name: "ties", fix: singularFix, element: func(of span, _ int, usual float64) float64 {
		if usual < of.at(0.5) {
			return of.at(0.25)
		}
		return of.at(0.75)
	}},
	large(100, 1), large(100, -1), large(100, 0), large(largeBound, 1), large(largeBound, -1), large(largeBound, 0),
	{name: "one large value throughout", fix: singularFix, large: true, element: func(of span, _ int, _ float64) float64 {
		return of.limit(largeBound + 0.1)
	}},
	{name: "its min throughout", fix: boundFix, atBound: true, element: func(of span, _ int, _ float64) float64 { return of.low }},
	{name: "its max throughout", fix: boundFix, atBound: true, element: func(of span, _ int, _ float64) float64 { return of.high }},
	bothEnds,
}

// bothEnds is how hard labels look.
var bothEnds = extreme{name: "its min and its max", fix: boundFix, atBound: true, element: func(of span, i int, _ float64) float64 {
	if i%2 == 0 {
		return of.high
	}
	return of.low
}}

// large makes values within a tenth of size. With a sign of 0 they have both.
func large(size, sign float64) extreme {
	name := fmt.Sprintf("values near %v", sign*size)
	if sign == 0 {
		name = fmt.Sprintf("values near %v and %v", -size, size)
	}
	return extreme{name: name, fix: overflowFix, large: true, element: func(of span, i int, usual float64) float64 {
		direction := sign
		if sign == 0 {
			direction = math.Copysign(1, usual-of.at(0.5))
		}
		return of.limit(direction * size * between(0.9, 1.1)(float64(graph.Noise(0, i))))
	}}
}

// distortion puts an extreme in one input, or in all that hold floats.
type distortion struct {
	extreme
	input int
	// share is how far the values go from the usual ones, up to 1.
	share float64
}

// apply returns element i of an input.
func (d *distortion) apply(input int, of span, i int, usual float64) float64 {
	if d.input != input && (d.input != allInputs || of.isInt) {
		return usual
	}
	return (1-d.share)*usual + d.share*d.element(of, i, usual)
}

func (s *subject) distortions() []distortion {
	var all []distortion
	for _, e := range extremes {
		for i, input := range s.inputs {
			hasBound := s.spanOf(i).isInt || input.Min != nil || input.Max != nil
			if (e.atBound && hasBound) || (!e.atBound && !s.spanOf(i).isInt) {
				all = append(all, distortion{e, i, 1})
			}
		}
		if len(s.inputs) > 1 && !e.atBound {
			all = append(all, distortion{e, allInputs, 1})
		}
	}
	return all
}

var extremesCheck = check{
	name:     "extremes",
	expected: "finite values and gradients for zeros, ties and large inputs within the declared range",
	run: func(s *subject) error {
		usual, err := s.observe(setup{}, batch{rows: usualRows}, batch{number: 1, rows: usualRows, inference: true})
		if err != nil {
			return err
		}
		if usual.checkFinite("") != nil {
			return blockedBy(gradientsCheck.name)
		}
		// The reference device runs the formula as it is written, and the cpu device rounds as a job does.
		// The second run also keeps the initial weights, since only a bias of zero lets a row of zeros through.
		for _, setup := range []setup{{}, {onCPU: true, trueStart: true}} {
			if err := s.withRig(setup, (*rig).checkExtremes); err != nil {
				return err
			}
		}
		return nil
	},
}

func (r *rig) checkTrueStart() error {
	seen, err := r.run(batch{rows: usualRows})
	if err != nil {
		return err
	}
	if err := seen.checkFinite(""); err != nil {
		return &fault{
			expected: "finite values and gradients from the initial weights", got: "with the initial weights, " + err.Error(),
			fix: "A weight that starts at zero probably meets a division, a root or a log. Add an epsilon, or choose another initializer.",
		}
	}
	return nil
}

func (r *rig) checkExtremes() error {
	if r.setup.trueStart {
		if err := r.checkTrueStart(); err != nil {
			return err
		}
	}
	if r.definite { // No extreme is such a matrix.
		return nil
	}
	for _, d := range r.distortions() {
		for _, inference := range []bool{false, true} {
			b := batch{rows: usualRows, inference: inference, distortion: &d}
			seen, err := r.runFromStart(b)
			if err != nil { // It stops with an error of its own, which is better than a NaN.
				const fix = "Handle such inputs, or declare a min and a max that leave them out."
				return r.doubt(&fault{got: r.introduce(d) + err.Error(), fix: fix})
			}
			if err := r.judgeExtreme(b, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rig) introduce(d distortion) string {
	if d.input == allInputs {
		return fmt.Sprintf("with %s in every input, ", d.name)
	}
	return fmt.Sprintf("with %s in input %q, ", d.name, r.inputs[d.input].Name)
}

func (r *rig) judgeExtreme(b batch, seen history) error {
	d := *b.distortion
	notFinite := seen.checkFinite("")
	if notFinite == nil {
		return nil
	}
	culprit, err := r.culprit(b)
	if err != nil {
		return err
	}
	if d.large {
		inTruth, err := r.overflowsInTruth(b)
		if inTruth || err != nil {
			return err
		}
	}
	got := r.introduce(d) + notFinite.Error() + culprit
	areHardLabels := d.name == bothEnds.name && d.input > 0 && !r.is(abi.KindLayer)
	if d.atBound && !areHardLabels {
		r.warn(got, d.fix)
		return nil
	}
	return &fault{got: got, fix: d.fix}
}

// culprit names the op that spoiled b, which has just run, as the end of a sentence.
func (r *rig) culprit(b batch) (string, error) {
	if err := r.reset(); err != nil {
		return "", err
	}
	outputs := make([]int, len(r.recordingOf(b).outputs))
	for i := range outputs {
		outputs[i] = i
	}
	culprit, err := r.programs[stepKind{b.rows, r.infers(b)}].Culprit(r.ctx, outputs, func(devices.Plan) bool { return true })
	if culprit == "" {
		return "", err
	}
	return "; " + culprit, err
}

// overflowsInTruth bisects between the usual inputs and b's, and looks at the last results that are finite.
func (r *rig) overflowsInTruth(b batch) (bool, error) {
	const halvings, huge = 14, 1e15
	d := *b.distortion
	b.distortion = &d
	finite, spoiled := 0.0, 1.0
	for range halvings {
		d.share = (finite + spoiled) / 2
		seen, err := r.runFromStart(b)
		switch {
		case err != nil:
			return false, err
		case seen.checkFinite("") != nil:
			spoiled = d.share
		case slices.ContainsFunc(seen.only(output, total, variable), func(o observation) bool { return o.extent() > huge }):
			return true, nil
		default:
			finite = d.share
		}
	}
	return false, nil
}
