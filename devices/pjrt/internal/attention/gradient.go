package attention

// Nothing here knows a gradient rule. The path is copied and differentiated again, and each node that comes of that is looked
// up in the graph: the same op with the same attributes on the same inputs. A value that is found so is that gradient, whereas
// a custom gradient, a stopped one or a sum with another is not found.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// gradients are values of the graph. Those that it does not compute are nil.
type gradients struct {
	// output is the gradient that arrives. queries, keys and values are those of the products' operands, and biased is that of the sum.
	output, queries, keys, values, biased *graph.Value
}

func (g gradients) results() []*graph.Value {
	return slices.DeleteFunc([]*graph.Value{g.queries, g.keys, g.values, g.biased}, func(v *graph.Value) bool { return v == nil })
}

// findGradients reports whether the kernel can give all that the graph computes from the scores.
func (s survey) findGradients(m *match) bool {
	if s.needsNoScores(m, m.path) {
		return true
	}
	weights, values := m.mixing().Inputs[0], m.mixing().Inputs[1]
	for _, n := range slices.Concat(s.readers[weights], s.readers[values]) {
		if n.Op.Name != "dot" || !n.Origin.Backward {
			continue
		}
		for _, candidate := range n.Inputs {
			if candidate == weights || candidate == values || !candidate.Equal(m.mixing().Outputs[0].Type) {
				continue
			}
			nodes := s.matchGradients(m, candidate)
			precedesOutput := func(gradient *graph.Value) bool { return gradient.Node.ID < m.mixing().ID }
			if s.needsNoScores(m, nodes) && !slices.ContainsFunc(m.gradients.results(), precedesOutput) {
				m.Gradients, m.BiasGradient = true, m.gradients.biased != nil
				return true
			}
		}
	}
	return false
}

// needsNoScores reports whether only those nodes stand between the scores and the values that the kernel gives.
func (s survey) needsNoScores(m *match, nodes []*graph.Node) bool {
	reached := slices.Concat(m.gradients.results(), m.mixing().Outputs)
	pending := slices.Clone(m.scores().Outputs)
	for len(pending) > 0 {
		v := pending[0]
		pending = pending[1:]
		if slices.Contains(reached, v) {
			continue
		}
		if s.isUsedBeyond(v, nodes) {
			return false
		}
		reached = append(reached, v)
		for _, reader := range s.readers[v] {
			pending = append(pending, reader.Outputs...)
		}
	}
	return true
}

func (s survey) isUsedBeyond(v *graph.Value, nodes []*graph.Node) bool {
	return s.isResult[v] || slices.ContainsFunc(s.readers[v], func(n *graph.Node) bool { return !slices.Contains(nodes, n) })
}

// matchGradients sets the gradients that follow from that of the output. It returns the path and the nodes that compute them.
func (s survey) matchGradients(m *match, outputGradient *graph.Value) []*graph.Node {
	var b graph.Builder
	originals := map[*graph.Value]*graph.Value{}
	standIn := func(v *graph.Value) *graph.Value {
		input := b.Input("operand", v.Type, true)
		originals[input] = v
		return input
	}
	// Each use of an operand gets a stand-in of its own, since one tensor may be the queries, the keys and the values.
	copies := map[*graph.Value]*graph.Value{}
	for _, n := range m.path {
		inputs := make([]*graph.Value, len(n.Inputs))
		for i, input := range n.Inputs {
			inputs[i] = copies[input]
			if inputs[i] == nil {
				inputs[i] = standIn(input)
			}
		}
		copied := b.Copy(n, inputs)[0]
		copies[n.Outputs[0]] = copied
		originals[copied] = n.Outputs[0]
	}
	scores, output := copies[m.scores().Outputs[0]], copies[m.mixing().Outputs[0]]
	sources := []*graph.Value{scores.Node.Inputs[0], scores.Node.Inputs[1], output.Node.Inputs[1]}
	if m.biased != nil {
		sources = append(sources, copies[m.biased])
	}
	seed := standIn(outputGradient)
	first := b.Len()
	expected, err := b.Gradients(output, seed, sources)
	m.gradients = gradients{}
	if err != nil {
		return nil
	}

	nodes := slices.Clone(m.path)
	for _, n := range neededFor(expected, b.Nodes()[first:]) {
		if twin := s.twinOf(n, originals); twin != nil {
			originals[n.Outputs[0]] = twin.Outputs[0]
			nodes = append(nodes, twin)
		}
	}
	m.gradients = gradients{
		output: outputGradient, queries: originals[expected[0]], keys: originals[expected[1]], values: originals[expected[2]],
	}
	if m.biased != nil {
		if found := originals[expected[3]]; found != nil && s.isUsedBeyond(found, nodes) {
			m.gradients.biased = found
		}
	}
	return nodes
}

// neededFor leaves out what a rule computes for its other operands, such as the sum that is a bias's own gradient.
func neededFor(values []*graph.Value, nodes []*graph.Node) []*graph.Node {
	values = slices.Clone(values)
	var needed []*graph.Node
	for _, n := range slices.Backward(nodes) {
		if slices.Contains(values, n.Outputs[0]) {
			values = append(values, n.Inputs...)
			needed = append(needed, n)
		}
	}
	slices.Reverse(needed)
	return needed
}

// twinOf returns the node of the graph's backward pass that computes what n does, or nil.
func (s survey) twinOf(n *graph.Node, originals map[*graph.Value]*graph.Value) *graph.Node {
	sameOp := func(x, y *graph.Node) bool { return x.Op == y.Op && x.Attrs.Key() == y.Attrs.Key() }
	sameInput := func(copied, v *graph.Value) bool {
		return originals[copied] == v || copied.Node.Op.Name == "literal" && sameOp(copied.Node, v.Node)
	}
	at := slices.IndexFunc(n.Inputs, func(input *graph.Value) bool { return originals[input] != nil })
	if at < 0 {
		return nil
	}
	for _, reader := range s.readers[originals[n.Inputs[at]]] {
		if reader.Origin.Backward && slices.EqualFunc(n.Inputs, reader.Inputs, sameInput) && sameOp(n, reader) {
			return reader
		}
	}
	return nil
}
