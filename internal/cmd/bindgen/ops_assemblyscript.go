package main

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

const assemblyScriptWidth = 120

var assemblyScriptOpTypes = map[graph.AttrKind]string{
	kindTensor: "Tensor", kindOperand: "Tensor", kindTensors: "Tensor[]", kindNumber: "f64",
	graph.KindInt: "i32", graph.KindInts: "i32[]", graph.KindFloat: "f64", graph.KindFloats: "f64[]",
	graph.KindBool: "bool", graph.KindString: "string", graph.KindDType: "DType",
}

// assemblyScriptAbsent holds, for each kind, the value that leaves an optional attribute out. The language has no nullable numbers.
var assemblyScriptAbsent = map[graph.AttrKind]string{
	graph.KindInt: "i32.MIN_VALUE", graph.KindFloat: "f64.MIN_VALUE", graph.KindDType: "<DType>0",
	graph.KindInts: "null", graph.KindFloats: "null", graph.KindString: "null",
}

// assemblyScriptOperators holds the decorators that make a method an operator too.
var assemblyScriptOperators = map[string]string{
	"add": `@operator("+")`, "sub": `@operator("-")`, "mul": `@operator("*")`, "div": `@operator("/")`,
	"pow": `@operator("**")`, "mod": `@operator("%")`, "neg": `@operator.prefix("-")`,
}

var assemblyScriptLiterals = literals{
	list:  func(elements []string) string { return "[" + commas(elements) + "]" },
	dtype: func(name string) string { return "DType." + goName(name) },
}

func writeAssemblyScriptOps(w *writer, ops []*graph.Op) {
	wrappers := wrappersOf(ops, assemblyScript)
	w.line("// %s\n", notice)
	w.line("import { Attrs } from \"./attrs\";\nimport { DType } from \"./raw\";")
	w.line("import { Shaped, Tensor, op, scalar } from \"./tensor\";\n")
	w.line("/** The methods of Tensor that apply one op. NAMEWith also takes the attributes that have defaults. */")
	w.line("export abstract class TensorOps extends Shaped {")
	w.line("  /** Tensor is the only subclass. */\n  private get tensor(): Tensor { return changetype<Tensor>(this); }")
	for _, f := range wrappers {
		if f.isMethod {
			writeAssemblyScriptOp(w, f, "  ", "")
		}
	}
	w.line("}")
	for _, f := range wrappers {
		if !f.isMethod {
			writeAssemblyScriptOp(w, f, "", "export function ")
		}
	}
	for _, f := range wrappers {
		if len(f.options) > 0 {
			writeAssemblyScriptOptions(w, f)
		}
	}
}

func writeAssemblyScriptOp(w *writer, f wrapper, indent, keywords string) {
	w.line("")
	doc := f.methodDoc()
	if len(indent+"/**  */"+doc) <= assemblyScriptWidth {
		w.line("%s/** %s */", indent, doc)
	} else {
		w.line("%s/**", indent)
		w.comment(indent+" * ", doc, assemblyScriptWidth)
		w.line("%s */", indent)
	}
	if decorator, ok := assemblyScriptOperators[f.name]; ok {
		w.line("%s%s", indent, decorator)
	}
	result := "Tensor"
	if len(f.op.Results) > 0 {
		result = "Tensor[]"
	}
	w.line("%s%s%s(%s): %s {", indent, keywords, camelCase(f.name), assemblyScriptParams(f), result)
	for _, statement := range assemblyScriptBody(f) {
		w.line("%s  %s", indent, statement)
	}
	w.line("%s}", indent)
}

// assemblyScriptParams gives their defaults to the last parameters, as far back as all have one.
func assemblyScriptParams(f wrapper) string {
	var params []string
	mayDefault := len(f.options) == 0
	for i, p := range slices.Backward(f.params) {
		if i == 0 && f.isMethod {
			break
		}
		text := camelCase(p.name()) + ": " + assemblyScriptOpTypes[p.Kind]
		switch {
		case mayDefault && emptyMeansAbsent(p):
			text += " = []"
		case mayDefault && p.Default != nil:
			text += " = " + assemblyScriptLiterals.of(p.Attr)
		default:
			mayDefault = false
		}
		params = slices.Insert(params, 0, text)
	}
	if len(f.options) > 0 {
		params = append(params, "options: "+pascalCase(f.op.Name)+"Options")
	}
	return commas(params)
}

func assemblyScriptBody(f wrapper) []string {
	var statements []string
	arguments := []string{fmt.Sprintf("%q", f.op.Name), assemblyScriptInputs(f)}
	if f.hasAttrs() {
		statements = assemblyScriptAttrs(f)
		arguments = append(arguments, "attrs")
	}
	call := "op(" + commas(arguments) + ");"
	if len(f.op.Results) == 0 {
		return append(statements, "return "+call)
	}
	return append(statements, "const first = "+call, "return ["+resultsOf(f, "first.result(%d)")+"];")
}

func assemblyScriptInputs(f wrapper) string {
	var inputs []string
	for i, p := range f.inputs() {
		name := camelCase(p.name())
		switch {
		case p.Kind == kindTensors:
			return name
		case i == 0 && f.isMethod:
			inputs = append(inputs, "this.tensor")
		case p.Kind == kindNumber:
			inputs = append(inputs, "scalar("+name+")")
		default:
			inputs = append(inputs, name)
		}
	}
	return "[" + commas(inputs) + "]"
}

// assemblyScriptAttrs returns the statements that fill the constant attrs.
func assemblyScriptAttrs(f wrapper) []string {
	statements := []string{"const attrs = new Attrs();"}
	put := func(guard, key, value string) {
		statements = append(statements, fmt.Sprintf("%sattrs.put(%q, %s);", guard, key, value))
	}
	for _, p := range f.attrs() {
		name := camelCase(p.name())
		if emptyMeansAbsent(p) {
			put("if ("+name+".length > 0) ", p.Name, name)
		} else {
			put("", p.Name, name)
		}
	}
	if f.flag != "" {
		put("", f.flag, "true")
	}
	for _, attr := range f.options {
		field := "options." + camelCase(attr.Name)
		absent := assemblyScriptAbsent[attr.Kind]
		switch {
		case attr.Default != nil:
			put("", attr.Name, field)
		case absent == "null":
			put("if ("+field+" != null) ", attr.Name, field+"!")
		default:
			put("if ("+field+" != "+absent+") ", attr.Name, field)
		}
	}
	return statements
}

func writeAssemblyScriptOptions(w *writer, f wrapper) {
	w.line("\n/** The options of %s, given as an object literal. */", camelCase(f.name))
	w.line("export class %sOptions {", pascalCase(f.op.Name))
	for _, attr := range f.options {
		name := camelCase(attr.Name)
		fieldType := assemblyScriptOpTypes[attr.Kind]
		absent := assemblyScriptAbsent[attr.Kind]
		switch {
		case attr.Default != nil:
			w.line("  %s: %s = %s;", name, fieldType, assemblyScriptLiterals.of(attr))
		case absent == "null":
			w.line("  %s: %s | null = null;", name, fieldType)
		default:
			w.line("  /** %s */\n  %s: %s = %s;", optionDoc(attr), name, fieldType, absent)
		}
	}
	w.line("}")
}
