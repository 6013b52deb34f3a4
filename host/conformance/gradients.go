package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// probedElements is how many elements of a tensor are moved one at a time. One more probe moves them all.
	probedElements = 24
	// probeBudget bounds the elements that those probes compute, so that a long loop gets fewer.
	probeBudget = 2e6
)

var gradientsCheck = check{
	name:     "gradients",
	expected: "gradients that match finite differences",
	fix: "Correct the custom gradient or the gradient kernel: it must multiply by the upstream gradient, and cover every input and weight. " +
		"If it differs from the derivative on purpose, declare surrogate_gradient.",
	run: func(s *subject) error {
		if s.is(abi.KindMetric) {
			return inapplicable("a metric has no gradient")
		}
		seen, err := s.observe(setup{}, trainingBatches(usualRows, 1)...)
		if err != nil {
			return err
		}
		if err := seen.only(inputGradient, variableGradient).checkFinite("Keep sqrt, log and division away from 0 with an epsilon. " +
			"A select passes on the NaN gradient of the value that it leaves out, so make that value's input safe."); err != nil {
			return err
		}
		if s.component.SurrogateGradient {
			return inapplicable("it declares a surrogate gradient, which is finite")
		}
		return s.withRig(setup{}, (*rig).compareDerivatives)
	},
}

// point holds the elements of a graph's inputs and variables, by name.
type point map[string][]float64

// pointOf returns the first step's inputs and variables on a rig with one replica, after it ran b.
func (r *rig) pointOf(b batch) point {
	at := point{}
	for name, fed := range r.programs[stepKind{b.rows, r.infers(b)}].Feeds[0] {
		at[name] = fed.Float64s()
	}
	for name, values := range r.start {
		at[name] = values
	}
	return at
}

// interpreter evaluates g at the point in float64, on one replica.
func (at point) interpreter(g *graph.Graph) *graph.Interpreter {
	it := &graph.Interpreter{
		Source: func(n *graph.Node) ([]float64, error) {
			if v := n.Attrs.Variable(); v != nil {
				return at[v.Name], nil
			}
			return at[n.Attrs.Text("name")], nil
		},
		Collective: func(_ *graph.Node, in [][]float64) ([][]float64, error) { return in, nil },
	}
	it.Start(g)
	return it
}

// objective is the function whose derivatives the gradients should be.
type objective struct {
	*rig
	graph *graph.Graph
	at    point
	// value is the function at the point, and rounding the error to expect in it.
	value, rounding float64
	// steps are the distances to try, and tolerance is relative.
	steps     []float64
	tolerance float64
	// elements is how many of a tensor's are probed one by one.
	elements int
	tapes    []*tape
}

// newObjective copies the forward pass, as far as it has been held.
func (r *rig) newObjective(rec *recording, at point) (*objective, error) {
	g, err := graph.Extract(rec.objective, rec.magnitude)
	if err != nil {
		return nil, err
	}
	o := &objective{rig: r, graph: g, at: at, steps: []float64{1e-5, 1e-7, 1e-3}, tolerance: 1e-4, rounding: 0x1p-48}
	work := 0.0
	graph.Walk(g.Nodes, func(n *graph.Node, turns float64) {
		const overhead = 30 // of running a node, in elements
		for _, v := range n.Outputs {
			work += turns * float64(v.Shape.Size()+overhead)
		}
		switch f := n.Attrs.HostFunc().(type) {
		case nil:
		case *tape:
			o.tapes = append(o.tapes, f)
		default: // Kernels compute in float32.
			o.steps = []float64{1e-2, 2e-3, 4e-4}
			o.tolerance = 5e-3
			o.rounding = 0x1p-23
		}
	})
	o.elements = int(min(probedElements, probeBudget/work))
	if r.is(abi.KindArchitecture) { // It has dozens of variables, so each gets only the probe that moves all its elements.
		o.elements = 0
	}
	value, magnitude, err := o.evaluate()
	o.value = value
	o.rounding *= magnitude
	return o, err
}

func (o *objective) evaluate() (value, magnitude float64, err error) {
	for _, t := range o.tapes {
		t.played = 0
	}
	it := o.at.interpreter(o.graph)
	if err := it.Run(o.ctx, o.graph.Nodes); err != nil {
		return 0, 0, err
	}
	return it.Value(o.graph.Outputs[0])[0], it.Value(o.graph.Outputs[1])[0], nil
}

// slope is the change of the objective over a step along a direction of one source.
func (o *objective) slope(source string, direction []float64, step float64) (float64, error) {
	base := o.at[source]
	defer func() { o.at[source] = base }()
	o.at[source] = slices.Clone(base)
	for i, d := range direction {
		o.at[source][i] += step * d
	}
	moved, _, err := o.evaluate()
	return (moved - o.value) / step, err
}

// probe is the outcome of comparing a gradient with finite differences in one direction.
type probe struct {
	measured float64
	// wrong needs a smooth function: at a kink or a tie the two sides disagree, and the probe proves nothing.
	right, wrong bool
}

func (o *objective) probe(source string, direction []float64, claimed, scale float64) (p probe, err error) {
	for _, step := range o.steps {
		var sides [2]float64
		for i, signed := range []float64{step, -step} {
			if sides[i], err = o.slope(source, direction, signed); err != nil {
				return p, err
			}
		}
		central := (sides[0] + sides[1]) / 2
		miss := math.Abs(central - claimed)
		if miss <= o.tolerance*(math.Abs(claimed)+scale/10)+o.rounding/step {
			return probe{measured: central, right: true}, nil
		}
		if math.Abs(sides[0]-sides[1]) < miss/4 && !p.wrong {
			p = probe{measured: central, wrong: true}
		}
	}
	return p, nil
}

// derivative is a gradient with the source that it is for. It is factor times the objective's.
type derivative struct {
	observation
	source string
	factor float64
}

// direction returns the way that probe number n moves the source, and its name. The last one moves all elements.
func (d derivative) direction(n, last int) ([]float64, string) {
	size := len(d.values)
	if n == last {
		random := batch{}.draw(d.source, tensor.Type{DType: tensor.Float32, Shape: d.Shape}, noBatchAxis, between(-1, 1))
		return random.Float64s(), fmt.Sprintf("%v along a random direction", d.quantity)
	}
	if last < size {
		const stride = 1_000_003 // a prime, so that the elements differ and fall on all axes
		n = n * stride % size
	}
	direction := make([]float64, size)
	direction[n] = 1
	return direction, d.element(n)
}

// compareGradient returns whether any probe showed that the gradient is right and not zero, or else describes one that showed it wrong.
func (o *objective) compareGradient(gradient derivative) (confirmed bool, wrong string, err error) {
	last := min(len(gradient.values), o.elements)
	for n := range last + 1 {
		direction, what := gradient.direction(n, last)
		if o.definite && gradient.role == inputGradient && holdsSquareMatrices(gradient.Type) {
			mirror(direction, gradient.Shape[len(gradient.Shape)-1]) // The matrices must stay symmetric.
		}
		claimed := 0.0
		for i, d := range direction {
			claimed += d * gradient.values[i]
		}
		p, err := o.probe(gradient.source, direction, claimed/gradient.factor, gradient.extent()/gradient.factor)
		if err != nil {
			return false, "", err
		}
		if p.wrong {
			return false, fmt.Sprintf("%s is %.5g, but finite differences give %.5g", what, claimed, p.measured*gradient.factor), nil
		}
		confirmed = confirmed || (p.right && claimed != 0)
	}
	return confirmed, "", nil
}

// derivatives returns the gradients of a step that finite differences can measure.
func (r *rig) derivatives(rec *recording, seen history) []derivative {
	var all []derivative
	for i, input := range r.inputs {
		if gradient := seen.find(observation{quantity: quantity{inputGradient, input.Name}}); gradient.values != nil {
			all = append(all, derivative{gradient, inputName(i), usualRows})
		}
	}
	for _, v := range r.trainable() {
		// A weight that the layer writes is differentiated after the write, which moving its start does not measure.
		if slices.ContainsFunc(rec.step.Graph().Updates, func(u graph.Update) bool { return u.Variable.Name == v.Name }) {
			continue
		}
		gradient := observation{quantity: quantity{variableGradient, v.Name}, Type: v.Type, values: make([]float64, v.Shape.Size())}
		copy(gradient.values, seen.find(gradient).values) // a weight that a custom gradient leaves out has none
		all = append(all, derivative{gradient, v.Name, 1})
	}
	return all
}

func (r *rig) compareDerivatives() error {
	b := batch{rows: usualRows}
	seen, err := r.run(b)
	if err != nil {
		return err
	}
	rec := r.recordingOf(b)
	gradients, stops := r.derivatives(rec, seen), r.stopsOf(rec)
	hold(stops.usual)
	free, err := r.newObjective(rec, r.pointOf(b))
	if err != nil {
		return err
	}
	if len(stops.suspects) == 0 {
		return free.compareGradients(gradients)
	}
	hold(stops.suspects)
	held, err := r.newObjective(rec, r.pointOf(b))
	if err != nil {
		return err
	}
	if err := held.compareGradients(gradients); err != nil {
		return err
	}
	return r.checkCuts(free, gradients, stops.direct)
}

func (o *objective) compareGradients(gradients []derivative) error {
	var result error = inapplicable("no gradient flows through it")
	for _, gradient := range gradients {
		confirmed, wrong, err := o.compareGradient(gradient)
		switch {
		case err != nil:
			return err
		case wrong != "":
			return &fault{got: wrong}
		case confirmed:
			result = nil
		case result != nil && gradient.extent() > 0:
			result = inapplicable("it is not smooth at the example's values")
		}
	}
	return result
}
