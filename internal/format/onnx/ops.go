package onnx

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// translation writes a node and returns its result. in gives an input in the layout that the result must have.
type translation func(w *writer, n *graph.Node, in operands) string

type operands func(*graph.Value) string

func (in operands) all(n *graph.Node) (names []string) {
	for _, v := range n.Inputs {
		names = append(names, in(v))
	}
	return names
}

var translations = map[string]translation{
	"input": input, "variable": variable, "literal": literal, "iota": iotaVector,

	"neg": direct("Neg"), "abs": direct("Abs"), "sign": direct("Sign"), "floor": direct("Floor"), "ceil": direct("Ceil"),
	"round": direct("Round"), "sqrt": direct("Sqrt"), "exp": direct("Exp"), "log": direct("Log"), "sin": direct("Sin"),
	"cos": direct("Cos"), "tanh": direct("Tanh"), "sigmoid": direct("Sigmoid"), "erf": direct("Erf"), "relu": direct("Relu"),
	"softplus": direct("Softplus"), "not": direct("Not"), "rsqrt": chain("Sqrt", "Reciprocal"),
	"log1p": log1p, "is_finite": isFinite, "cast": cast,

	"add": direct("Add"), "sub": direct("Sub"), "mul": direct("Mul"), "div": divide, "pow": direct("Pow"),
	"maximum": direct("Max"), "minimum": direct("Min"), "equal": direct("Equal"), "not_equal": chain("Equal", "Not"),
	"less": direct("Less"), "less_equal": direct("LessOrEqual"), "and": direct("And"), "or": direct("Or"), "select": choose,

	"reshape": reshape, "broadcast_to": broadcast, "transpose": transpose, "slice": slice, "concat": alongAxis("Concat"),

	"sum": reduction("ReduceSum"), "max": reduction("ReduceMax"), "min": reduction("ReduceMin"), "argmax": argmax,
	"softmax": alongAxis("Softmax"), "log_softmax": alongAxis("LogSoftmax"), "dot": dot,

	"gather": gather, "scatter": scatterAdd, "one_hot": oneHot, "softmax_cross_entropy": crossEntropy,
	"gather_along": gatherAlong, "scatter_along": scatterAlong, "dynamic_slice": dynamicSlice, "dynamic_update_slice": dynamicUpdateSlice,
	"reverse": reverse, "cumsum": cumsum, "sort_order": sortOrder,

	"conv": convolution, "conv_input_grad": transposedConvolution, "max_pool": pool("MaxPool"), "avg_pool": pool("AveragePool"),
}

func direct(op string) translation {
	return func(w *writer, n *graph.Node, in operands) string { return w.Op(op, in.all(n)...) }
}

func chain(first, second string) translation {
	return func(w *writer, n *graph.Node, in operands) string { return w.Op(second, w.Op(first, in.all(n)...)) }
}

func alongAxis(op string) translation {
	return func(w *writer, n *graph.Node, in operands) string {
		return w.Call(op, Attrs{"axis": n.Attrs.Int("axis")}, in.all(n)...)
	}
}

func input(w *writer, n *graph.Node, _ operands) string { return w.inputName(n) }

func variable(w *writer, n *graph.Node, _ operands) string {
	v := n.Attrs.Variable()
	return w.initializer("variable "+v.Name, w.weights[v.Name], func() string { return w.variableName(v.Name) })
}

func literal(w *writer, n *graph.Node, _ operands) string {
	value := n.Attrs.Literal()
	factor, power := w.scaling(n)
	if power == 0 {
		return w.Constant(value)
	}
	dtype, op := held(value.DType), "Mul"
	if power < 0 {
		op = "Div"
	}
	return w.Op(op, w.Constant(tensor.FromFloat64s(dtype, value.Shape, []float64{factor})), w.Cast(w.rows(), dtype))
}

// positions returns the int64 vector 0, 1, ..., l - 1.
func (w *writer) positions(l length) string {
	return w.Op("Range", w.Scalar(tensor.Int64, 0), w.length(l, tensor.Int64), w.Scalar(tensor.Int64, 1))
}

func iotaVector(w *writer, n *graph.Node, _ operands) string {
	return w.Cast(w.positions(w.shape(n.Outputs[0])[0]), held(n.Outputs[0].DType))
}

// reshape writes a lone length that follows the batch as -1, which keeps the shape a constant.
func reshape(w *writer, n *graph.Node, in operands) string {
	shape := w.shape(n.Outputs[0])
	varies := func(l length) bool { return !l.fixed() }
	if at := slices.IndexFunc(shape, varies); at >= 0 && !slices.ContainsFunc(shape[at+1:], varies) {
		shape[at] = length{base: -1}
	}
	return w.Op("Reshape", in(n.Inputs[0]), w.lengths(shape...))
}

func broadcast(w *writer, n *graph.Node, in operands) string {
	return w.Op("Expand", in(n.Inputs[0]), w.lengths(w.shape(n.Outputs[0])...))
}

func transpose(w *writer, n *graph.Node, in operands) string {
	if permutation := n.Attrs.Ints("permutation"); !slices.IsSorted(permutation) {
		return w.transpose(in(n.Inputs[0]), permutation...)
	}
	return in(n.Inputs[0])
}

func slice(w *writer, n *graph.Node, in operands) string {
	return w.Op("Slice", in(n.Inputs[0]), w.lengths(w.attr(n, "begin")), w.lengths(w.attr(n, "end")), w.Ints(n.Attrs.Int("axis")))
}

func reduction(op string) translation {
	return func(w *writer, n *graph.Node, in operands) string {
		x, axes := in(n.Inputs[0]), n.Attrs.Ints("axes")
		a := Attrs{"keepdims": flag(n.Attrs.Bool("keep_dims"))}
		switch {
		case len(axes) == 0: // which ONNX would read as all
			return x
		case op == "ReduceSum" || w.opset > plainOpset:
			return w.Call(op, a, x, w.Ints(axes...))
		}
		a["axes"] = axes
		return w.Call(op, a, x)
	}
}

func argmax(w *writer, n *graph.Node, in operands) string {
	return w.Cast(w.Call("ArgMax", Attrs{"axis": n.Attrs.Int("axis"), "keepdims": 0}, in(n.Inputs[0])), tensor.Int32)
}

func dot(w *writer, n *graph.Node, in operands) string {
	if graph.ProductOf(n).K == 0 {
		return w.zeros(n.Outputs[0])
	}
	factors, rank := in.all(n), len(n.Outputs[0].Shape)
	for i, name := range []string{"transpose_a", "transpose_b"} {
		if n.Attrs.Bool(name) {
			factors[i] = w.transpose(factors[i], append(count(rank-2), rank-1, rank-2)...)
		}
	}
	return w.Op("MatMul", factors...)
}
