package conformance

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
)

var inputsCheck = check{
	name:     "inputs",
	expected: "results that depend on every input",
	fix: "A result was probably computed and then left out, or another input is used twice. " +
		"Use the input, or take it off the description.",
	run: func(s *subject) error {
		return s.withRig(setup{summaries: true}, func(r *rig) error {
			u, err := r.usage()
			for i := 0; i < len(s.inputs) && err == nil; i++ {
				if u.inputs[inputName(i)] {
					err = r.checkInputMatters(i)
				} else {
					err = s.explainUnusedInput(i)
				}
			}
			return err
		})
	},
}

func (s *subject) explainUnusedInput(i int) error {
	if s.underSomeOptions(func(u usage) bool { return u.inputs[inputName(i)] }) {
		return nil
	}
	got := fmt.Sprintf("no result depends on the values of input %q", s.inputs[i].Name)
	switch {
	case len(s.inputs) == 1 && s.component.RandomInference: // A source of noise takes only the batch size.
		return nil
	case s.is(abi.KindLayer) && (len(s.inputs) == 1 || s.lendsItsShape(i)):
		s.warn(got, "That is right only if the layer needs nothing but its shape.")
		return nil
	case !s.is(abi.KindLayer) && (i > 0 || s.is(abi.KindMetric)):
		// Before the ABI's version 1.1, every loss and metric had to take two inputs.
		return s.doubt(&fault{got: got, fix: "Use the input. A loss or a metric that needs no labels lists only the predictions."})
	}
	return &fault{got: got}
}

// lendsItsShape reports whether an output's shape follows that of input i, when the other inputs stay.
func (s *subject) lendsItsShape(i int) bool {
	usual, err := s.observe(setup{forwardOnly: true}, batch{rows: usualRows})
	if err != nil {
		return false
	}
	longer, err := s.withLongerRows(i).observe(setup{forwardOnly: true}, batch{rows: usualRows})
	return err == nil && slices.ContainsFunc(longer.only(output), func(o observation) bool { return !o.Shape.Equal(usual.find(o).Shape) })
}

// checkInputMatters is for an input that the graph reads. It may still cancel, or get no gradient.
func (r *rig) checkInputMatters(i int) error {
	matters, err := r.changesResults(i)
	if err != nil {
		return err
	}
	rec := r.recordingOf(batch{rows: usualRows})
	if matters {
		return r.checkInputGradient(rec, i)
	}
	got := fmt.Sprintf("other values of input %q gave the same results in %d batches", r.inputs[i].Name, searchBatches)
	isConditional := r.flowOf(rec.step.Graph().Nodes).of(rec.results()...).has(routed | fromState | fromStep)
	mattersElsewhere := r.someSibling(func(sibling *subject) (matters bool) {
		_ = sibling.withRig(r.setup, func(other *rig) (err error) { // A sibling that does not run proves nothing.
			matters, err = other.changesResults(i)
			return err
		})
		return matters
	})
	switch span := r.spanOf(i); {
	case mattersElsewhere || span.low == span.high:
	case isConditional || (r.is(abi.KindLayer) && len(r.inputs) == 1):
		r.warn(got, "That is right only if the examples never reach the values that matter; declare the input's min and max.")
	default:
		return &fault{got: got, fix: "Its effect cancels, or is multiplied by zero. Correct the formula."}
	}
	return nil
}

func (r *rig) changesResults(i int) (bool, error) {
	for number := range searchBatches {
		b := searchedBatch(number)
		b.inference = number%2 == 1
		want, err := r.runFromStart(b)
		if err != nil {
			return false, err
		}
		b.redrawn = redrawn{input: inputName(i)}
		if number == 1 { // An input that serves as a mask matters only where it is zero.
			b.distortion = &distortion{extreme: zeros, input: i, share: 1}
		}
		got, err := r.runFromStart(b)
		if err != nil {
			return false, err
		}
		if got.only(output, total, variable).differsFrom(want, sameBits) != nil {
			return true, nil
		}
	}
	return false, nil
}

// checkInputGradient is about the first input, through which the layers before this one learn.
func (r *rig) checkInputGradient(rec *recording, i int) error {
	if i > 0 || !rec.isCutOff {
		return nil
	}
	got := fmt.Sprintf("no gradient leads back to input %q, so no earlier layer learns through it", r.inputs[0].Name)
	isStopped := slices.ContainsFunc(rec.Nodes(), func(n *graph.Node) bool {
		return n.Op.Name == "stop_gradient" && graph.Underlying(n.Inputs[0]).Node.Attrs.Text("name") == inputName(0)
	})
	const expected = "a gradient for the first input"
	switch {
	case r.is(abi.KindLoss):
		return &fault{
			expected: expected, got: got,
			fix: "stop_gradient, a rounding, a comparison and argmax all cut it. " +
				"A loss must be smooth in the predictions; a count is a metric.",
		}
	case r.component.SurrogateGradient:
	case isStopped && len(r.trainable()) > 0:
		return r.doubt(&fault{expected: expected, got: got, fix: cutFix})
	default:
		r.warn(got, "If one should pass, use x + stop_gradient(f(x) - x). If not, declare surrogate_gradient.")
	}
	return nil
}
