package fuse

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var instructions = map[string]expr.Op{
	"neg": expr.Neg, "abs": expr.Abs, "sign": expr.Sign, "sqrt": expr.Sqrt, "rsqrt": expr.Rsqrt,
	"exp": expr.Exp, "log": expr.Log, "log1p": expr.Log1p, "tanh": expr.Tanh, "sigmoid": expr.Sigmoid,
	"erf": expr.Erf, "sin": expr.Sin, "cos": expr.Cos, "floor": expr.Floor, "ceil": expr.Ceil,
	"round": expr.Round, "relu": expr.Relu, "is_finite": expr.IsFinite, "not": expr.Not,
	"add": expr.Add, "sub": expr.Sub, "mul": expr.Mul, "div": expr.Div, "pow": expr.Pow,
	"maximum": expr.Maximum, "minimum": expr.Minimum, "equal": expr.Equal, "not_equal": expr.NotEqual,
	"less": expr.Less, "less_equal": expr.LessEqual, "and": expr.And, "or": expr.Or, "select": expr.Select,
}

// Instruction returns the instruction of an element-wise op. A cast has none.
func Instruction(op *graph.Op) (instruction expr.Op, known bool) {
	instruction, known = instructions[op.Name]
	return instruction, known
}

var reductions = map[string]loop.Reduction{"sum": loop.Sum, "max": loop.Max, "min": loop.Min}

// isView reports whether n's result is one stretch of its input's memory.
func isView(n *graph.Node) bool {
	return n.Op.Name == "reshape" || n.Op.Name == "slice" && n.Inputs[0].Shape[:n.Attrs.Int("axis")].Size() == 1
}

// Base returns the value that owns v's memory, and how many bytes into it v starts.
func Base(v *graph.Value) (base *graph.Value, offset int) {
	for ; isView(v.Node); v = v.Node.Inputs[0] {
		if attrs := v.Node.Attrs; v.Node.Op.Name == "slice" {
			offset += attrs.Int("begin") * v.Shape[attrs.Int("axis")+1:].Size() * v.DType.Size()
		}
	}
	return v, offset
}

// fitsLoop reports whether a loop, which computes in float32, can run n.
func fitsLoop(n *graph.Node) bool {
	_, known := instructions[n.Op.Name]
	known = known || n.Op.Name == "cast" || n.Op.Name == "broadcast_to" || reductions[n.Op.Name] != loop.Store
	return known && !n.Outputs[0].DType.IsInt() && !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return v.DType.IsInt() })
}

// spaceOf returns what a node that fits a loop iterates over.
func spaceOf(n *graph.Node) tensor.Shape {
	if n.Op.Reduction {
		return n.Inputs[0].Shape
	}
	return n.Outputs[0].Shape
}

// isSlow reports whether n would keep a loop from running as machine code.
func isSlow(n *graph.Node) bool { return instructions[n.Op.Name].Slow() && spaceOf(n).Size() > 1 }

// comparesExactly reports whether n can tell two roundings of its input apart. The gradient of a
// maximum, for one, looks for the elements that equal it.
func comparesExactly(n *graph.Node) bool {
	return n.Op.Name == "equal" || n.Op.Name == "not_equal" || n.Op.Name == "max" || n.Op.Name == "min"
}

func canFail(n *graph.Node) bool {
	return n.Op.Name == "host_call" || n.Op.Indices != nil || n.Op.OnHost
}

// failsFirst reports whether later nodes that can fail must wait for n. A label's error must come before that of the gradient's
// one_hot. Gathers and scatters stay free to change places, so that a table's old rows can be read before it is updated in place.
func failsFirst(n *graph.Node) bool {
	return n.Op.Name == "host_call" || n.Op.Indices != nil && n.Op.Indices.AreLabels
}

func isConstant(v *graph.Value) bool { return v.Node.Op.Name == "literal" && v.Shape.Size() == 1 }
