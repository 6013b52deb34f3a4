package onnx

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// writer collects the ONNX graph. Its methods take and return the names of ONNX values.
//
// ONNX convolves NCHW images. A result stays in that layout through element-wise ops, and is
// transposed back only for an op that needs it. 16-bit floats are held as float32 and rounded
// after each op, since runtimes have few kernels for them.
type writer struct {
	inputs map[string]string
	sizes
	graph   message
	weights map[string]*tensor.Tensor
	// A translated value is in one of these or in both.
	plain, channelsFirst map[*graph.Value]string

	scope     string
	taken     map[string]bool
	constants map[string]string
	// batchInput is an input whose first axis counts the rows, and rowCount that count once it is needed.
	batchInput, rowCount string
}

func newWriter(g *graph.Graph, s sizes, source Source) *writer {
	w := &writer{
		sizes: s, weights: source.Weights, plain: map[*graph.Value]string{}, channelsFirst: map[*graph.Value]string{},
		taken: map[string]bool{}, constants: map[string]string{},
	}
	w.inputs = source.Inputs
	for _, name := range source.Outputs {
		w.taken[name] = true
	}
	for name := range source.Weights {
		w.taken[name] = true
	}
	for _, n := range g.Nodes {
		if n.Op.Name != "input" {
			continue
		}
		name, v := w.inputName(n), n.Outputs[0]
		shape := s.shape(v)
		w.graph.embed(graphInputs, valueInfoProto(name, held(v.DType), shape))
		if w.taken[name] = true; len(shape) > 0 && shape[0] == (length{perRow: 1}) {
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
	for _, input := range w.inputs {
		if input == name {
			return w.newName(name)
		}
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

func (w *writer) translate(n *graph.Node) error {
	w.scope = cmp.Or(n.Origin.Scope, "model")
	v, rule := n.Outputs[0], translations[n.Op.Name]
	switch {
	case rule == nil || (n.Op.Name == "scatter" && n.Attrs.Text("mode") != "add"):
		return fmt.Errorf("op %s belongs to training, and cannot be exported", n.Op.Name)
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
		result = w.cast(w.cast(result, v.DType), tensor.Float32)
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
		w.channelsFirst[v] = w.op("Unsqueeze", w.plain[v], w.ints(1, 2))
	case rank < imageRank:
		w.channelsFirst[v] = w.transpose(w.op("Unsqueeze", w.plain[v], w.ints(count(imageRank-rank)...)), 0, 3, 1, 2)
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

func (w *writer) output(name string, v *graph.Value) {
	w.graph.embed(graphNodes, nodeProto("Identity", nil, []string{w.plainOf(v)}, name))
	w.graph.embed(graphOutputs, valueInfoProto(name, held(v.DType), w.shape(v)))
}

func (w *writer) newName(stem string) string {
	for number := len(w.taken); ; number++ {
		if name := fmt.Sprintf("%s_%d", stem, number); !w.taken[name] {
			w.taken[name] = true
			return name
		}
	}
}

func (w *writer) call(op string, a attrs, inputs ...string) string {
	name := w.newName(w.scope + "/" + op)
	w.graph.embed(graphNodes, nodeProto(op, a, inputs, name))
	return name
}

func (w *writer) op(op string, inputs ...string) string { return w.call(op, nil, inputs...) }

func (w *writer) cast(x string, dtype tensor.DType) string {
	return w.call("Cast", attrs{"to": dtypeCodes[dtype]}, x)
}

func (w *writer) transpose(x string, permutation ...int) string {
	return w.call("Transpose", attrs{"perm": permutation}, x)
}

// where is Where, which runtimes lack for bools.
func (w *writer) where(dtype tensor.DType, condition, x, y string) string {
	if dtype == tensor.Bool {
		return w.op("Or", w.op("And", condition, x), w.op("And", w.op("Not", condition), y))
	}
	return w.op("Where", condition, x, y)
}

// initializer stores t once for each key.
func (w *writer) initializer(key string, t *tensor.Tensor, name func() string) string {
	if w.constants[key] == "" {
		if t.DType.IsHalf() {
			t = t.Cast(tensor.Float32)
		}
		w.constants[key] = name()
		w.graph.embed(graphInitializers, tensorProto(w.constants[key], t))
	}
	return w.constants[key]
}

func (w *writer) constant(t *tensor.Tensor) string {
	return w.initializer(t.Type().String()+string(t.Data), t, func() string { return w.newName("constant") })
}

func (w *writer) scalar(dtype tensor.DType, x float64) string {
	return w.constant(tensor.Scalar(held(dtype), x))
}

func (w *writer) ints(values ...int) string {
	t := tensor.New(tensor.Int64, tensor.Shape{len(values)})
	for i, value := range values {
		t.Set(i, float64(value))
	}
	return w.constant(t)
}

// rows returns the batch size as an int64 scalar.
func (w *writer) rows() string {
	if w.rowCount == "" {
		w.rowCount = w.op("Gather", w.op("Shape", w.batchInput), w.scalar(tensor.Int64, 0))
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
		return w.ints(base...)
	}
	return w.op("Add", w.op("Mul", w.rows(), w.ints(perRow...)), w.ints(base...))
}

// length returns a scalar.
func (w *writer) length(l length, dtype tensor.DType) string {
	if l.fixed() {
		return w.scalar(dtype, float64(l.base))
	}
	return w.cast(w.op("Squeeze", w.lengths(l)), dtype)
}

func (w *writer) zeros(like *graph.Value) string {
	return w.op("Expand", w.scalar(like.DType, 0), w.lengths(w.shape(like)...))
}
