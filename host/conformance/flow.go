package conformance

// Some mistakes show in where a value comes from, whatever its numbers are. This file asks a graph two questions.
// Going back from some values: which inputs and variables do they need? Going forward from the sources: what sorts
// of things has each value passed through? Both see into the bodies of loops and conditionals.

import (
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// sources holds the names of the inputs and the variables that some values need.
type sources struct {
	inputs, variables map[string]bool
}

func sourcesOf(values ...*graph.Value) (sources, error) {
	found := sources{inputs: map[string]bool{}, variables: map[string]bool{}}
	g, err := graph.Extract(values...)
	if err != nil {
		return found, err
	}
	for _, n := range g.Nodes {
		switch n.Op.Name {
		case "input":
			found.inputs[n.Attrs.Text("name")] = true
		case "variable":
			found.variables[n.Attrs.Variable().Name] = true
		}
	}
	return found, nil
}

// marks is a set of things that a value depends on.
type marks uint

const (
	fromData marks = 1 << iota
	fromWeight
	fromState
	fromStep
	fromNoise
	// routed values depend on a discrete choice that varies, such as a comparison, an index or a rounding.
	routed
	// shared values depend on the data of all replicas, through a collective.
	shared
	// dropped values depend on random numbers that were cut into yes and no before they met any data, as in dropout.
	dropped
	// spread values depend on data or weights through a function that makes a standard deviation.
	spread
	// sampled values depend on noise times such a spread, as in a variational autoencoder.
	sampled
)

func (m marks) has(some marks) bool { return m&some != 0 }

func (m marks) isPureNoise() bool { return m.has(fromNoise) && !m.has(fromData|fromWeight|fromState) }

// flow holds the marks of every value of a trace or a finished graph.
type flow map[*graph.Value]marks

func (r *rig) flowOf(nodes []*graph.Node) flow {
	f := flow{}
	f.mark(nodes, r.sourceMarks)
	return f
}

func (f flow) of(values ...*graph.Value) (all marks) {
	for _, v := range values {
		all |= f[v]
	}
	return all
}

func (r *rig) sourceMarks(n *graph.Node) marks {
	name := n.Attrs.Text("name")
	switch {
	case n.Op.Random:
		return fromNoise
	case n.Op.Name == "variable" && r.strategy.Lookup(n.Attrs.Variable().Name).Trainable:
		return fromWeight
	case n.Op.Name == "variable":
		return fromState
	case n.Op.Name == "input" && name == trace.StepInput:
		return fromStep
	case n.Op.Name == "input" && strings.HasPrefix(name, inputPrefix):
		return fromData
	}
	return 0
}

func (f flow) mark(nodes []*graph.Node, sourceMarks func(*graph.Node) marks) {
	for _, n := range nodes {
		if n.Body() != nil {
			f.markBody(n, sourceMarks)
			continue
		}
		for i, v := range n.Outputs {
			operands := n.Inputs
			if n.Op.Collective {
				operands = n.Inputs[i : i+1]
			}
			f[v] |= f.result(n, v, f.of(operands...)|sourceMarks(n))
		}
	}
}

// result adds what a node does itself to the marks that its result inherits.
func (f flow) result(n *graph.Node, v *graph.Value, m marks) marks {
	isRounded := n.Op.Elementwise && n.Op.NoGradient
	// The backward pass of a ReLU compares too, but that passes no weight by for long.
	if (isRounded || !v.DType.IsFloat()) && !n.Origin.Backward && m.has(fromData|fromState|fromStep|fromNoise) {
		m |= routed
	}
	if (isRounded || v.DType == tensor.Bool) && m.isPureNoise() {
		m |= dropped
	}
	if n.Op.Collective && m.has(fromData) {
		m |= shared
	}
	if slices.Contains([]string{"exp", "softplus", "sqrt"}, n.Op.Name) && m.has(fromData|fromWeight) {
		m |= spread
	}
	if n.Op.Name == "mul" {
		a, b := f[n.Inputs[0]], f[n.Inputs[1]]
		if (a.isPureNoise() && b.has(spread)) || (b.isPureNoise() && a.has(spread)) {
			m |= sampled
		}
	}
	return m
}

// markBody gives every carry the marks of all carries, so that two passes reach what any number of turns would.
func (f flow) markBody(n *graph.Node, sourceMarks func(*graph.Node) marks) {
	body, carries := n.Body(), n.Attrs.Int("carries")
	for i, parameter := range body.Parameters {
		f[parameter] |= f[n.Inputs[i]]
	}
	f.mark(body.Nodes, sourceMarks)
	carried := f.of(body.Outputs[:carries]...)
	if carried&^f.common(body.Parameters[:carries]) != 0 {
		for _, parameter := range body.Parameters[:carries] {
			f[parameter] |= carried
		}
		f.mark(body.Nodes, sourceMarks)
	}
	for i, v := range n.Outputs {
		f[v] |= f[body.Outputs[i]]
		if i < carries {
			f[v] |= f[body.Parameters[i]]
		}
		if n.Op.Name != "scan" { // the condition
			f[v] |= f[body.Parameters[0]]
		}
	}
}

// common returns the marks that all the values have.
func (f flow) common(values []*graph.Value) marks {
	all := ^marks(0)
	for _, v := range values {
		all &= f[v]
	}
	return all
}

// readersOf maps each value to the nodes that take it, in bodies too.
func readersOf(nodes []*graph.Node) map[*graph.Value][]*graph.Node {
	readers := map[*graph.Value][]*graph.Node{}
	graph.Walk(nodes, func(n *graph.Node, _ float64) {
		for _, input := range n.Inputs {
			readers[input] = append(readers[input], n)
		}
	})
	return readers
}

// usage says what a subject's steps do with its inputs and variables, in training and inference together.
type usage struct {
	// inputs reach a result or a variable.
	inputs map[string]bool
	// written variables get a new value in training.
	written map[string]bool
	// readInTraining and readInInference hold the variables whose old value reaches a result, at once or through other variables.
	readInTraining, readInInference map[string]bool
}

func (u usage) isRead(name string) bool { return u.readInTraining[name] || u.readInInference[name] }

// usage traces both modes on a rig that watches summaries.
func (r *rig) usage() (usage, error) {
	if r.is(abi.KindMethod) {
		return r.methodUsage()
	}
	training, inference := batch{rows: usualRows}, batch{rows: usualRows, inference: true}
	for _, b := range []batch{training, inference} {
		if _, err := r.prepare(b); err != nil {
			return usage{}, &stepError{r.describe(b), err}
		}
	}
	return r.usageOf(r.recordingOf(training).step.Graph(), r.recordingOf(training).results(), r.recordingOf(inference).results())
}

// usageOf takes a training step's graph with its results, and the results of inference.
func (r *rig) usageOf(g *graph.Graph, training, inference []*graph.Value) (usage, error) {
	u := usage{written: map[string]bool{}}
	updates := map[string]*graph.Value{}
	var written, trained []*graph.Value
	for _, update := range g.Updates {
		name := update.Variable.Name
		updates[name] = update.Value
		changes, err := r.canChange(update)
		if err != nil {
			return u, err
		}
		u.written[name] = changes
		written = append(written, update.Value)
		if r.strategy.Lookup(name).Trainable {
			trained = append(trained, update.Value)
		}
	}
	u.inputs = map[string]bool{}
	for _, values := range [][]*graph.Value{slices.Concat(training, written), inference} { // One graph at a time.
		found, err := sourcesOf(values...)
		if err != nil {
			return u, err
		}
		maps.Copy(u.inputs, found.inputs)
	}
	var err error
	u.readInTraining, err = variablesBehind(slices.Concat(training, trained), updates)
	if err != nil {
		return u, err
	}
	u.readInInference, err = variablesBehind(inference, updates)
	return u, err
}

// canChange is false for an update that needs only the variable itself and leaves its first value as it is, as 0.9 m does to zeros.
func (r *rig) canChange(update graph.Update) (bool, error) {
	g, err := graph.Extract(update.Value)
	if err != nil {
		return false, err
	}
	isOtherSource := func(n *graph.Node) bool {
		return n.Op.Name == "input" || (n.Op.Name == "variable" && n.Attrs.Variable() != update.Variable)
	}
	if slices.ContainsFunc(g.Nodes, isOtherSource) {
		return true, nil
	}
	it := point(r.start).interpreter(g)
	if err := it.Run(r.ctx, g.Nodes); err != nil {
		return false, err
	}
	return !slices.Equal(it.Value(g.Outputs[0]), r.start[update.Variable.Name]), nil
}

// variablesBehind returns the variables that results need, in this step or, through updates, in earlier ones.
func variablesBehind(results []*graph.Value, updates map[string]*graph.Value) (map[string]bool, error) {
	needed := map[string]bool{}
	for len(results) > 0 {
		found, err := sourcesOf(results...)
		if err != nil {
			return nil, err
		}
		results = nil
		for name := range found.variables {
			if !needed[name] && updates[name] != nil {
				results = append(results, updates[name])
			}
			needed[name] = true
		}
	}
	return needed, nil
}

// usage is that of a new rig.
func (s *subject) usage() (u usage, err error) {
	err = s.withRig(setup{summaries: true}, func(r *rig) error {
		u, err = r.usage()
		return err
	})
	return u, err
}

// underSomeOptions reports whether another choice of options has a usage that holds accepts.
func (s *subject) underSomeOptions(holds func(usage) bool) bool {
	return s.someSibling(func(sibling *subject) bool {
		u, err := sibling.usage()
		return err == nil && holds(u)
	})
}
