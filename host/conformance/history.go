package conformance

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/tensor"
)

// role is the sort of a watched value, in the words of a message.
type role string

const (
	output           role = "output"
	inputGradient    role = "the gradient of input"
	variableGradient role = "the gradient of variable"
	total            role = "the total of"
	evaluationWeight role = "the evaluation weight of"
	variable         role = "variable"
)

func (r role) hasRows() bool    { return r == output || r == inputGradient }
func (r role) isGradient() bool { return r == inputGradient || r == variableGradient }

type quantity struct {
	role role
	name string
}

func (q quantity) String() string { return fmt.Sprintf("%s %q", q.role, q.name) }

// observation is a quantity's value at the end of a step, over all replicas.
type observation struct {
	quantity
	number int64
	when   string
	// inference says that the step did not train.
	inference bool
	tensor.Type
	values []float64
	// start is a variable's value before the first step.
	start     []float64
	trainable bool
}

// of returns another observation of the same step.
func (o observation) of(q quantity, value *tensor.Tensor) observation {
	return observation{quantity: q, number: o.number, when: o.when, inference: o.inference, Type: value.Type(), values: value.Float64s()}
}

// element names one element, as in `output "y" at [2 0]`.
func (o observation) element(i int) string {
	if len(o.Shape) == 0 {
		return o.quantity.String()
	}
	position := o.Shape.Strides()
	for axis, stride := range position {
		position[axis], i = i/stride, i%stride
	}
	return fmt.Sprintf("%v at %v", o.quantity, position)
}

// extent is the largest finite value or, for a variable, the largest change, since one step may move it very little.
func (o observation) extent() (extent float64) {
	for i, x := range o.values {
		if o.start != nil {
			x -= o.start[i]
		}
		if isFinite(x) {
			extent = max(extent, math.Abs(x))
		}
	}
	return extent
}

func (o observation) mean() (mean float64) {
	for _, x := range o.values {
		mean += x / float64(len(o.values))
	}
	return mean
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// history is the observations of a run, in order.
type history []observation

func (h history) only(roles ...role) history {
	return slices.DeleteFunc(slices.Clone(h), func(o observation) bool { return !slices.Contains(roles, o.role) })
}

// at returns the observations of one batch.
func (h history) at(number int64) history {
	return slices.DeleteFunc(slices.Clone(h), func(o observation) bool { return o.number != number })
}

// byName returns the last observation of each quantity in a role.
func (h history) byName(role role) map[string]observation {
	last := map[string]observation{}
	for _, o := range h.only(role) {
		last[o.name] = o
	}
	return last
}

// firstRows returns the first row of each output.
func (h history) firstRows() history {
	rows := h.only(output)
	for i, o := range rows {
		rows[i].values = o.values[:o.Shape[1:].Size()]
	}
	return rows
}

// find returns the counterpart of an observation from another run, or one without values.
func (h history) find(like observation) observation {
	for _, o := range h {
		if o.quantity == like.quantity && o.number == like.number {
			return o
		}
	}
	return observation{}
}

func (h history) largestGradient() (largest float64) {
	for _, o := range h.only(inputGradient, variableGradient) {
		largest = max(largest, o.extent())
	}
	return largest
}

// checkFinite returns a fault for the first NaN or infinity.
func (h history) checkFinite(fix string) error {
	for _, o := range h {
		if i := slices.IndexFunc(o.values, func(x float64) bool { return !isFinite(x) }); i >= 0 {
			return &fault{expected: "finite values", got: fmt.Sprintf("%s, %s is %v", o.when, o.element(i), o.values[i]), fix: fix}
		}
	}
	return nil
}

// Tolerances, as shares of a tensor's extent.
const (
	sameBits        = 0
	usualTolerance  = 1e-3
	coarseTolerance = 0.05
)

func (s *subject) tolerance() float64 {
	if s.coarse || (s.factorizes && s.is(abi.KindOptimizer)) {
		return coarseTolerance
	}
	return usualTolerance
}

// difference is the first disagreement between two runs.
type difference struct {
	observation
	text string
}

// against completes the message with the name of the run that gave the wanted value.
func (d *difference) against(baseline, fix string) error {
	if d == nil {
		return nil
	}
	return &fault{got: d.text + " " + baseline, fix: fix}
}

// differsFrom compares each observation with its counterpart in want.
func (h history) differsFrom(want history, tolerance float64) *difference {
	// A gradient that is truly zero is all rounding error, on the scale of the other gradients.
	largestGradient := want.largestGradient()
	for _, got := range h {
		w := want.find(got)
		if w.role == "" || len(w.values) != len(got.values) {
			return &difference{got, fmt.Sprintf("%s, %v has %d values, but %d", got.when, got.quantity, len(got.values), len(w.values))}
		}
		allowed := tolerance * w.extent()
		if got.role.isGradient() {
			allowed = max(allowed, tolerance*largestGradient/100)
		}
		for i, x := range got.values {
			y := w.values[i]
			const rounding = 1e-6
			near := tolerance != sameBits && w.DType.IsFloat() && isFinite(y) && math.Abs(x-y) <= allowed+rounding*max(1, math.Abs(y))
			if !near && x != y && (!math.IsNaN(x) || !math.IsNaN(y)) {
				return &difference{got, fmt.Sprintf("%s, %s is %v, but %v", got.when, got.element(i), float32(x), float32(y))}
			}
		}
	}
	return nil
}

// difference is differsFrom within the subject's tolerance. The inverse root or the eigenvectors of a nearly singular
// matrix are mostly rounding error, so an optimizer that factorizes is judged by its weights and counters.
func (s *subject) difference(got, want history) *difference {
	if s.factorizes && s.is(abi.KindOptimizer) {
		got = slices.DeleteFunc(slices.Clone(got), func(o observation) bool { return strings.Contains(o.name, ":") && len(o.values) > 1 })
	}
	return got.differsFrom(want, s.tolerance())
}

// compare runs the same batches under two setups. source says where the baseline's results are from.
func (s *subject) compare(tested, baseline setup, source string) error {
	want, err := s.observe(baseline, usualBatches()...)
	if err != nil {
		return err
	}
	got, err := s.observe(tested, usualBatches()...)
	if err != nil {
		return err
	}
	return s.difference(got, want).against(source, "")
}
