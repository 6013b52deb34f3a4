package onnx

// A scan and a while loop both become a Loop, and a conditional an If. ONNX's Scan would need at least one sequence and one turn.
// A sub-graph reads invariants and whole sequences by their names around it.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// port is an input or an output of a sub-graph.
type port struct {
	name  string
	dtype tensor.DType
	shape []length
}

func (w *writer) portOf(name string, v *graph.Value) port {
	return port{name, held(v.DType), w.shape(v)}
}

// subgraph returns a graph of the ops that write adds. What those compute cannot be used after it.
func (w *writer) subgraph(inputs []port, write func() ([]port, error)) (message, error) {
	outer := *w
	outerNodes, outerScope := w.nodes, w.Scope
	defer func() {
		*w = outer
		w.nodes, w.Scope = outerNodes, outerScope
	}()
	w.nodes = message{}
	w.plain, w.channelsFirst = map[*graph.Value]string{}, map[*graph.Value]string{}
	outputs, err := write()
	if err != nil {
		return message{}, err
	}
	for i, output := range outputs { // each must be a value of the sub-graph's own
		outputs[i].name = w.newName(w.Scope + "/output")
		w.rename(outputs[i].name, output.name, output.dtype)
	}
	body := w.nodes
	body.text(graphName, w.newName(outerScope+"/body"))
	for _, input := range inputs {
		body.embed(graphInputs, valueInfoProto(input.name, input.dtype, input.shape))
	}
	for _, output := range outputs {
		body.embed(graphOutputs, valueInfoProto(output.name, output.dtype, output.shape))
	}
	return body, nil
}

// inline translates a body on the given arguments.
func (w *writer) inline(body *graph.Graph, arguments []string) ([]port, error) {
	for i, parameter := range body.Parameters {
		w.plain[parameter] = arguments[i]
	}
	if err := w.translateAll(body.Nodes); err != nil {
		return nil, err
	}
	var outputs []port
	for _, output := range body.Outputs {
		outputs = append(outputs, w.portOf(w.plainOf(output), output))
	}
	return outputs, nil
}

// emit adds an op that has a result for each of n's.
func (w *writer) emit(n *graph.Node, op string, a Attrs, inputs ...string) {
	results := make([]string, len(n.Outputs))
	for i, output := range n.Outputs {
		results[i] = w.newName(w.Scope + "/" + op)
		w.plain[output] = results[i]
	}
	w.nodes.embed(graphNodes, nodeProto(op, a, inputs, results...))
}

func (w *writer) conditional(n *graph.Node) error {
	in := operands(w.plainOf).all(n)
	taken, err := w.subgraph(nil, func() ([]port, error) { return w.inline(n.Body(), in) })
	if err != nil {
		return err
	}
	skipped, err := w.subgraph(nil, func() (zeros []port, _ error) {
		for _, output := range n.Outputs {
			zeros = append(zeros, w.portOf(w.zeros(output), output))
		}
		return zeros, nil
	})
	w.emit(n, "If", Attrs{"then_branch": taken, "else_branch": skipped}, in[0])
	return err
}

func (w *writer) loop(n *graph.Node) error {
	in, carries := operands(w.plainOf).all(n), n.Attrs.Int("carries")
	turns := w.turns(n)
	if turns == (length{}) { // a runtime cannot tell the shapes of stacks from no turns
		for i, output := range n.Outputs {
			if i < carries {
				w.plain[output] = in[i]
			} else {
				w.plain[output] = w.zeros(output)
			}
		}
		return nil
	}
	body, err := w.loopBody(n, in)
	if err != nil {
		return err
	}
	starts := w.Scalar(tensor.Bool, 1)
	if n.Op.Name == "while" {
		starts = in[0]
	}
	w.emit(n, "Loop", Attrs{"body": body}, slices.Concat([]string{w.length(turns, tensor.Int64), starts}, in[:carries])...)
	if n.Attrs.Bool("reverse") { // Loop stacks in the order of the turns
		for _, stack := range n.Outputs[carries:] {
			w.plain[stack] = w.reversed(w.plain[stack], 0)
		}
	}
	return nil
}

// loopBody returns a sub-graph from the turn's number, the condition and the carries, to the condition and the body's outputs.
func (w *writer) loopBody(n *graph.Node, in []string) (message, error) {
	carries := n.Attrs.Int("carries")
	turn := port{name: w.newName(w.Scope + "/turn"), dtype: tensor.Int64}
	goesOn := port{name: w.newName(w.Scope + "/condition"), dtype: tensor.Bool}
	inputs := []port{turn, goesOn}
	arguments := slices.Clone(in)
	for i, carry := range n.Inputs[:carries] {
		arguments[i] = w.newName(w.Scope + "/carry")
		inputs = append(inputs, w.portOf(arguments[i], carry))
	}
	return w.subgraph(inputs, func() ([]port, error) {
		position := turn.name
		if n.Attrs.Bool("reverse") {
			last := w.turns(n)
			last.base--
			position = w.Op("Sub", w.length(last, tensor.Int64), position)
		}
		for i := range n.Attrs.Int("sequences") {
			arguments[carries+i] = w.Op("Gather", in[carries+i], position)
		}
		outputs, err := w.inline(n.Body(), arguments)
		if err != nil {
			return nil, err
		}
		if n.Op.Name == "while" {
			goesOn = outputs[0]
		}
		return slices.Concat([]port{goesOn}, outputs), nil
	})
}

func (w *writer) reversed(x string, axis int) string {
	const beforeFirst = -tensor.MaxElements - 1
	return w.Op("Slice", x, w.Ints(-1), w.Ints(beforeFirst), w.Ints(axis), w.Ints(-1))
}
