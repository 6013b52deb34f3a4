package onnx

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// writer translates a traced graph.
//
// ONNX convolves NCHW images. A result stays in that layout through element-wise ops, and is
// transposed back only for an op that needs it. 16-bit floats are held as float32 and rounded
// after each op, since runtimes have few kernels for them.
type writer struct {
	*Builder
	sizes
	opset int
	// inputs has the ONNX value of each of the graph's inputs whose name is another.
	inputs  map[string]string
	weights map[string]*tensor.Tensor
	// A translated value is in one of these or in both.
	plain, channelsFirst map[*graph.Value]string

	// batchInput is an input whose first axis counts the rows, and rowCount that count once it is needed.
	batchInput, rowCount string
}

func newWriter(g *graph.Graph, s sizes, source Source) *writer {
	w := &writer{
		Builder: newBuilder(source), sizes: s, opset: plainOpset, inputs: source.Inputs, weights: source.Weights,
		plain: map[*graph.Value]string{}, channelsFirst: map[*graph.Value]string{},
	}
	if source.Wrapper != nil {
		w.opset = textOpset
		w.inputs = source.Wrapper.Before(w.Builder)
	}
	for _, n := range g.Nodes {
		if n.Op.Name != "input" {
			continue
		}
		name, v := w.inputName(n), n.Outputs[0]
		shape := s.shape(v)
		if source.Wrapper == nil {
			w.input(name, held(v.DType), shape)
		}
		if len(shape) > 0 && shape[0] == (length{perRow: 1}) {
			w.batchInput = name
		}
	}
	return w
}

func (w *writer) inputName(n *graph.Node) string {
	name := n.Attrs.Text("name")
	return cmp.Or(w.inputs[name], name)
}

// variableName is the variable's own, unless a user has called a column so.
func (w *writer) variableName(name string) string {
	if slices.Contains(w.inputNames, name) {
		return w.newName(name)
	}
	return name
}

// held returns the dtype in which the ONNX graph holds values of that one.
func held(dtype tensor.DType) tensor.DType {
	if dtype.IsHalf() {
		return tensor.Float32
	}
	return dtype
}

func (w *writer) translateAll(nodes []*graph.Node) error {
	for _, n := range nodes {
		w.Scope = cmp.Or(n.Origin.Scope, "model")
		var err error
		switch {
		case n.Op.Name == "parameter": // its loop or conditional has named it
		case n.Op.Name == "if":
			err = w.conditional(n)
		case n.Body() != nil:
			err = w.loop(n)
		default:
			if err = w.translate(n); err != nil {
				err = n.Failed(err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// translate writes a node that has one result and no body.
func (w *writer) translate(n *graph.Node) error {
	v, rule := n.Outputs[0], translations[n.Op.Name]
	switch {
	case rule == nil || (n.Op.Name == "scatter" && n.Attrs.Text("mode") != "add"):
		return fmt.Errorf("op %s, a part of a gradient or an update, cannot be exported; use it only in training", n.Op.Name)
	case n.Op.Name == "variable" && w.weights[n.Attrs.Variable().Name] == nil:
		return fmt.Errorf("variable %q has no saved value", n.Attrs.Variable().Name)
	case w.batchInput == "" && len(w.sizes) > 0:
		return fmt.Errorf("the output does not depend on the input, so nothing tells the batch size; %s", fixAdvice)
	case v.Shape.Size() == 0 && len(n.Inputs) > 0: // runtimes refuse many ops on empty tensors
		w.plain[v] = w.zeros(v)
		return nil
	}
	results, in := w.plain, w.plainOf
	if w.takesChannelsFirst(n) {
		results, in = w.channelsFirst, w.channelsFirstOf
	}
	result := rule(w, n, in)
	if v.DType.IsHalf() && (len(n.Inputs) > 0 || n.Op.Name == "iota") {
		result = w.Cast(w.Cast(result, v.DType), tensor.Float32)
	}
	results[v] = result
	return nil
}

func (w *writer) takesChannelsFirst(n *graph.Node) bool {
	if n.Op.Window {
		return true
	}
	return n.Op.Elementwise && len(n.Outputs[0].Shape) == imageRank &&
		slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return w.plain[v] == "" })
}

const imageRank = 4

func (w *writer) plainOf(v *graph.Value) string {
	if w.plain[v] == "" {
		w.plain[v] = w.transpose(w.channelsFirst[v], 0, 2, 3, 1)
	}
	return w.plain[v]
}

// channelsFirstOf returns what broadcasts against NCHW images as v does against NHWC ones.
func (w *writer) channelsFirstOf(v *graph.Value) string {
	switch rank := len(v.Shape); {
	case w.channelsFirst[v] != "":
	case rank == 0:
		return w.plain[v]
	case rank == 1:
		w.channelsFirst[v] = w.Op("Unsqueeze", w.plain[v], w.Ints(1, 2))
	case rank < imageRank:
		w.channelsFirst[v] = w.transpose(w.Op("Unsqueeze", w.plain[v], w.Ints(count(imageRank-rank)...)), 0, 3, 1, 2)
	default:
		w.channelsFirst[v] = w.transpose(w.plain[v], 0, 3, 1, 2)
	}
	return w.channelsFirst[v]
}

// count returns 0, 1, ..., n - 1.
func count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (w *writer) writeOutputs(values []*graph.Value, source Source) {
	if source.Wrapper == nil {
		for i, v := range values {
			w.output(source.Outputs[i], w.plainOf(v), held(v.DType), w.shape(v))
		}
		return
	}
	results := make([]string, len(values))
	for i, v := range values {
		results[i] = w.plainOf(v)
	}
	source.Wrapper.After(w.Builder, results)
}

func (w *writer) transpose(x string, permutation ...int) string {
	return w.Call("Transpose", Attrs{"perm": permutation}, x)
}

// where is Where, which runtimes lack for bools.
func (w *writer) where(dtype tensor.DType, condition, x, y string) string {
	if dtype == tensor.Bool {
		return w.Op("Or", w.Op("And", condition, x), w.Op("And", w.Op("Not", condition), y))
	}
	return w.Op("Where", condition, x, y)
}

// rows returns the batch size as an int64 scalar.
func (w *writer) rows() string {
	if w.rowCount == "" {
		w.rowCount = w.Op("Gather", w.Op("Shape", w.batchInput), w.Scalar(tensor.Int64, 0))
	}
	return w.rowCount
}

// lengths returns an int64 vector.
func (w *writer) lengths(values ...length) string {
	var perRow, base []int
	for _, l := range values {
		perRow, base = append(perRow, l.perRow), append(base, l.base)
	}
	if !slices.ContainsFunc(values, func(l length) bool { return !l.fixed() }) {
		return w.Ints(base...)
	}
	return w.Op("Add", w.Op("Mul", w.rows(), w.Ints(perRow...)), w.Ints(base...))
}

// length returns a scalar.
func (w *writer) length(l length, dtype tensor.DType) string {
	if l.fixed() {
		return w.Scalar(dtype, float64(l.base))
	}
	return w.Cast(w.Op("Squeeze", w.lengths(l)), dtype)
}

func (w *writer) zeros(like *graph.Value) string {
	return w.Op("Expand", w.Scalar(like.DType, 0), w.lengths(w.shape(like)...))
}
