package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// probedElements is how many elements of a tensor are moved one at a time. One more probe moves them all.
const probedElements = 24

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
}

// newObjective copies the forward pass with each result of stop_gradient held at its value at the point.
func (r *rig) newObjective(rec *recording, at point) (*objective, error) {
	var frozen graph.Builder
	var names []string
	wanted := []*graph.Value{rec.magnitude}
	var rewriter graph.Rewriter
	isLeftOut := func(v *graph.Value) bool { return !rewriter.Replaced(v) }
	rewriter.Rule = func(node *graph.Node, inputs []*graph.Value) []*graph.Value {
		if node.Op.Name == "placeholder" || slices.ContainsFunc(node.Inputs, isLeftOut) { // it belongs to a custom gradient
			return nil
		}
		// Reading a variable also makes a stop_gradient, which is where its gradient is taken.
		if node.Op.Name != "stop_gradient" || node.Inputs[0].Node.Op.Name == "variable" {
			return frozen.Copy(node, inputs)
		}
		name := fmt.Sprint("held ", node.ID)
		names = append(names, name)
		wanted = append(wanted, node.Outputs[0])
		return []*graph.Value{frozen.Input(name, node.Outputs[0].Type, true)}
	}
	rewriter.Rewrite(rec.Nodes()[:rec.objective.Node.ID+1]...)
	original, err := graph.Extract(wanted...)
	if err != nil {
		return nil, err
	}
	it := at.interpreter(original)
	if err := it.Run(r.ctx, original.Nodes); err != nil {
		return nil, err
	}
	for i, name := range names {
		at[name] = it.Value(original.Outputs[i+1])
	}
	o := &objective{rig: r, at: at, steps: []float64{1e-5, 1e-7, 1e-3}, tolerance: 1e-4, rounding: 0x1p-48}
	if o.graph, err = graph.Extract(rewriter.Value(rec.objective)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(o.graph.Nodes, func(n *graph.Node) bool { return n.Op.Name == "host_call" }) {
		o.steps, o.tolerance, o.rounding = []float64{1e-2, 2e-3, 4e-4}, 5e-3, 0x1p-23 // kernels compute in float32
	}
	o.rounding *= it.Value(original.Outputs[0])[0]
	o.value, err = o.evaluate()
	return o, err
}

func (o *objective) evaluate() (float64, error) {
	it := o.at.interpreter(o.graph)
	if err := it.Run(o.ctx, o.graph.Nodes); err != nil {
		return 0, err
	}
	return it.Value(o.graph.Outputs[0])[0], nil
}

// slope is the change of the objective over a step along a direction of one source.
func (o *objective) slope(source string, direction []float64, step float64) (float64, error) {
	base := o.at[source]
	defer func() { o.at[source] = base }()
	o.at[source] = slices.Clone(base)
	for i, d := range direction {
		o.at[source][i] += step * d
	}
	moved, err := o.evaluate()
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

// compareGradient returns whether any probe showed that the gradient is right and not zero.
func (o *objective) compareGradient(gradient observation, source string, factor float64) (confirmed bool, err error) {
	size := len(gradient.values)
	for n := range min(size, probedElements) + 1 {
		direction, what := make([]float64, size), fmt.Sprintf("%v along a random direction", gradient.quantity)
		if n < min(size, probedElements) {
			const stride = 1_000_003 // a prime, so that the elements differ and fall on all axes
			i := n
			if size > probedElements {
				i = n * stride % size
			}
			direction[i], what = 1, gradient.element(i)
		} else {
			direction = batch{}.draw(source, tensor.Type{DType: tensor.Float32, Shape: gradient.Shape}, noBatchAxis, between(-1, 1)).Float64s()
		}
		claimed := 0.0
		for i, d := range direction {
			claimed += d * gradient.values[i] / factor
		}
		p, err := o.probe(source, direction, claimed, gradient.extent()/factor)
		if err != nil {
			return false, err
		}
		if p.wrong {
			return false, &fault{got: fmt.Sprintf("%s is %.5g, but finite differences give %.5g", what, claimed*factor, p.measured*factor)}
		}
		confirmed = confirmed || (p.right && claimed != 0)
	}
	return confirmed, nil
}

func (r *rig) compareDerivatives() error {
	b := batch{rows: usualRows}
	seen, err := r.run(b)
	if err != nil {
		return err
	}
	rec := r.traces[stepKind{rows: b.rows}]
	o, err := r.newObjective(rec, r.pointOf(b))
	if err != nil {
		return err
	}
	var result error = inapplicable("no gradient flows through it")
	compare := func(gradient observation, source string, factor float64) error {
		confirmed, err := o.compareGradient(gradient, source, factor)
		if confirmed {
			result = nil
		} else if result != nil && gradient.extent() > 0 {
			result = inapplicable("it is not smooth at the example's values")
		}
		return err
	}
	for i, input := range r.inputs {
		if gradient := seen.find(observation{quantity: quantity{inputGradient, input.Name}}); gradient.values != nil {
			if err := compare(gradient, inputName(i), usualRows); err != nil {
				return err
			}
		}
	}
	for _, v := range r.variables() {
		// A weight that the layer writes is differentiated after the write, which moving its start does not measure.
		if !v.Trainable || slices.ContainsFunc(rec.step.Graph().Updates, func(u graph.Update) bool { return u.Variable.Name == v.Name }) {
			continue
		}
		gradient := observation{quantity: quantity{variableGradient, v.Name}, Type: v.Type, values: make([]float64, v.Shape.Size())}
		copy(gradient.values, seen.find(gradient).values) // a weight that a custom gradient leaves out has none
		if err := compare(gradient, v.Name, 1); err != nil {
			return err
		}
	}
	return result
}
