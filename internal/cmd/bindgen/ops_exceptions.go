package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

// exception is a wrapper that departs from the rule, mostly because plugins already call it by this name and signature.
// The exceptions that apply to an op in a language replace its wrappers there. A new op should need none.
type exception struct {
	op string
	// in lists the languages. Empty means all.
	in []language
	// name defaults to the op's.
	name string
	// params lists the inputs and attributes, as NAME, NAME:KIND or NAME:KIND:ALIAS. Empty means those of the rule.
	params string
	// isFunction keeps the first input from being the receiver.
	isFunction bool
	flag       string
	note       string
	// isOperator means that the SDK's hand-written operator is the only wrapper.
	isOperator bool
}

var (
	onlyRust           = []language{rust}
	onlyAssemblyScript = []language{assemblyScript}
	butRust            = []language{golang, clang, zig, assemblyScript}
	butAssemblyScript  = []language{golang, rust, clang, zig}
)

const fillNote = "This form takes one value."

var exceptions = []exception{
	// Methods of these names would hide those of Rust's operator traits, or are keywords.
	{op: "add", in: onlyRust, isOperator: true},
	{op: "sub", in: onlyRust, isOperator: true},
	{op: "mul", in: onlyRust, isOperator: true},
	{op: "div", in: onlyRust, isOperator: true},
	{op: "mod", in: onlyRust, isOperator: true},
	{op: "and", in: onlyRust, isOperator: true},
	{op: "or", in: onlyRust, isOperator: true},
	{op: "neg", in: onlyRust, isOperator: true},
	{op: "not", in: onlyRust, isOperator: true},

	// These are composite, so the op table does not show that they work element by element.
	{op: "mod", in: butRust, params: "x y:operand"},
	{op: "greater", params: "x y:operand"},
	{op: "greater_equal", params: "x y:operand"},
	{op: "clip", in: []language{rust, zig}, params: "x low:operand high:operand"},
	{op: "clip", in: []language{golang, clang, assemblyScript}, params: "x low:number high:number"},

	// select is a builtin of AssemblyScript.
	{op: "select", in: []language{golang}, isFunction: true},
	{op: "select", in: onlyAssemblyScript, name: "where", isFunction: true},

	// Constant is an initializer in Go.
	{op: "constant", in: butAssemblyScript, name: "from_values", params: "dtype values shape"},
	{op: "constant", in: butAssemblyScript, name: "fill", params: "dtype values:float:value shape", note: fillNote},
	{op: "constant", in: onlyAssemblyScript, name: "from_values", params: "shape values dtype"},
	{op: "constant", in: onlyAssemblyScript, name: "fill", params: "shape values:float:value dtype", note: fillNote},

	{op: "matmul", in: butAssemblyScript},
	{op: "matmul", in: butAssemblyScript, name: "matmul_t", flag: "transpose_b", note: "This form swaps the last two axes of b first."},
	{op: "matmul", in: onlyAssemblyScript, params: "a b transpose_b"},

	{op: "gather", params: "x indices", note: "This form takes rows, along axis 0."},
	{op: "moments", params: "x axes", flag: "keep_dims", note: "The axes stay with length 1."},
	{op: "reshape", note: "Put it on the batch axis, which may be empty."},
	{op: "slice", params: "x axis begin end"},
}

// applyExceptions returns an op's wrappers in a language, given those that the rule gives it.
func applyExceptions(regular []wrapper, in language) []wrapper {
	var replaced []wrapper
	for _, e := range exceptions {
		if e.op != regular[0].op.Name || len(e.in) > 0 && !slices.Contains(e.in, in) {
			continue
		}
		if e.isOperator {
			return nil
		}
		replaced = append(replaced, e.applyTo(regular[0]))
	}
	if len(replaced) == 0 {
		return regular
	}
	return replaced
}

func (e exception) applyTo(f wrapper) wrapper {
	if e.name != "" {
		f.name = e.name
	}
	if e.params != "" {
		f.params = nil
		for spec := range strings.FieldsSeq(e.params) {
			f.params = append(f.params, parseParam(f.op, spec))
		}
	}
	f.isMethod = f.isMethod && !e.isFunction
	f.flag = e.flag
	f.note = e.note
	return f
}

func parseParam(op *graph.Op, spec string) param {
	name, rest, _ := strings.Cut(spec, ":")
	kind, alias, _ := strings.Cut(rest, ":")
	for _, p := range paramsOf(op) {
		if p.Name != name {
			continue
		}
		if kind != "" {
			p.Kind = graph.AttrKind(kind)
			p.alias = alias
		}
		return p
	}
	panic(fmt.Sprintf("an exception names %q, which is no input or attribute of %s", name, op.Name))
}
