package main

// Python has keyword arguments, so one function for each op takes everything: the inputs and the required attributes by
// position, and the other attributes by name. Authors mostly use the array API's functions, which are written on these.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

var pythonOpTypes = map[graph.AttrKind]string{
	kindTensor: "Operand", kindOperand: "Operand", kindTensors: "Operand",
	graph.KindInt: "int", graph.KindInts: "Ints", graph.KindFloat: "float", graph.KindFloats: "Sequence[float]",
	graph.KindBool: "bool", graph.KindString: "str", graph.KindDType: "str",
}

var pythonOpLiterals = literals{
	list: func(elements []string) string {
		if len(elements) == 1 {
			return "(" + elements[0] + ",)"
		}
		return "(" + commas(elements) + ")"
	},
	dtype: func(name string) string { return fmt.Sprintf("%q", name) },
}

func writePythonOps(w *writer, ops []*graph.Op) {
	w.line("# %s", notice)
	w.line(`"""The host's ops, as they are: operands share a dtype, and a Python number takes that of the others."""`)
	w.line("\nfrom collections.abc import Sequence\n")
	w.line("from ._op import op, op_result")
	w.line("from ._tensor import Ints, Operand, Tensor")
	for _, op := range ops {
		w.line("\n")
		writePythonOp(w, op)
	}
}

func writePythonOp(w *writer, op *graph.Op) {
	name := op.Name
	if slices.Contains([]string{"and", "or", "not"}, name) {
		name += "_"
	}
	params, arguments := pythonOpParams(op)
	f := wrapper{op: op}
	if len(op.Results) < 2 {
		writePythonList(w, "", "def "+name+"(", params, ") -> Tensor:")
		writePythonDocstring(w, f.doc())
		writePythonList(w, "    ", "return op(", arguments, ")")
		return
	}
	results := slices.Repeat([]string{"Tensor"}, len(op.Results))
	writePythonList(w, "", "def "+name+"(", params, ") -> tuple["+commas(results)+"]:")
	writePythonDocstring(w, f.doc())
	writePythonList(w, "    ", "first = op(", arguments, ")")
	w.line("    return %s", resultsOf(f, "op_result(first, %d)"))
}

// pythonOpParams returns a function's parameters, and the arguments of its call of op.
func pythonOpParams(op *graph.Op) (params, arguments []string) {
	arguments = []string{fmt.Sprintf("%q", op.Name)}
	var byName []string
	isVariadic := false
	for _, p := range paramsOf(op) {
		declaration := p.name() + ": " + pythonOpTypes[p.Kind]
		argument := p.name() + "=" + p.name()
		switch {
		case p.Kind == kindTensors:
			isVariadic = true
			params = append(params, "*"+declaration)
			argument = "*" + p.name()
		case p.isInput():
			params = append(params, declaration)
			argument = p.name()
		case p.Optional:
			byName = append(byName, declaration+" | None = None")
		case p.Default != nil:
			byName = append(byName, declaration+" = "+pythonDefault(p.Attr))
		default:
			params = append(params, declaration)
		}
		arguments = append(arguments, argument)
	}
	if len(byName) > 0 && !isVariadic {
		params = append(params, "*")
	}
	return append(params, byName...), arguments
}

func pythonDefault(attr graph.Attr) string {
	if attr.Kind == graph.KindBool {
		return capitalize(fmt.Sprint(attr.Default))
	}
	return pythonOpLiterals.of(attr)
}

func writePythonDocstring(w *writer, text string) {
	line := `    """` + text + `"""`
	if len(line) <= pythonRawWidth {
		w.line("%s", line)
		return
	}
	w.fill(`    """`, "    ", strings.Fields(text), pythonRawWidth)
	w.line(`    """`)
}
