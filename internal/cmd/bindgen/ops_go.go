package main

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
)

const goWidth = 120

var goOpTypes = map[graph.AttrKind]string{
	kindTensor: "Tensor", kindOperand: "Tensor", kindTensors: "...Tensor", kindNumber: "float64",
	graph.KindInt: "int", graph.KindInts: "[]int", graph.KindFloat: "float64", graph.KindFloats: "[]float64",
	graph.KindBool: "bool", graph.KindString: "string", graph.KindDType: "DType",
}

func writeGoOps(w *writer, ops []*graph.Op) {
	w.line("// %s\n\npackage guest", notice)
	for _, f := range wrappersOf(ops, golang) {
		if len(f.options) > 0 {
			writeGoOptions(w, f)
		}
		w.line("")
		w.comment("// ", fmt.Sprintf("%s applies %s: %s", goName(f.name), f.op.Name, f.methodDoc()), goWidth)
		w.line("func %s {", goSignature(f))
		writeGoBody(w, f)
		w.line("}")
	}
}

func goOptionsType(f wrapper) string { return goName(f.op.Name) + "Options" }

func writeGoOptions(w *writer, f wrapper) {
	w.line("\n// %s is for %s. A field that is left out takes its default.", goOptionsType(f), goName(f.name))
	w.line("type %s struct {", goOptionsType(f))
	for _, attr := range f.options {
		fieldType := goOpTypes[attr.Kind]
		if zeroIsAmbiguous(attr) {
			fieldType = "*" + fieldType
		}
		w.line("%s %s // %s", goName(attr.Name), fieldType, optionDoc(attr))
	}
	w.line("}")
}

// goVariable returns a parameter's name. Every method of Tensor calls its receiver x, if that name is free.
func goVariable(f wrapper, p param) string {
	if f.isMethod && p.Name == f.params[0].Name && !f.takes("x") {
		return "x"
	}
	return camelCase(p.name())
}

func goSignature(f wrapper) string {
	var receiver string
	var params []string
	var variadic []string
	for i, p := range f.params {
		name := goVariable(f, p)
		isLast := i == len(f.params)-1 && len(f.options) == 0
		switch {
		case i == 0 && f.isMethod:
			receiver = "(" + name + " Tensor) "
		case p.Kind == kindTensors:
			variadic = []string{name + " " + goOpTypes[p.Kind]}
		case p.Kind == graph.KindInts && isLast:
			params = append(params, name+" ...int")
		case i+1 < len(f.params) && !isList(p.Attr) && goOpTypes[p.Kind] == goOpTypes[f.params[i+1].Kind]:
			params = append(params, name) // It shares the next parameter's type.
		default:
			params = append(params, name+" "+goOpTypes[p.Kind])
		}
	}
	if len(f.options) > 0 {
		params = append(params, "options "+goOptionsType(f))
	}
	params = append(params, variadic...)

	results := "Tensor"
	if len(f.op.Results) > 0 {
		var names []string
		for _, result := range f.op.Results {
			names = append(names, camelCase(result))
		}
		results = "(" + commas(names) + " Tensor)"
	}
	return fmt.Sprintf("%s%s(%s) %s", receiver, goName(f.name), commas(params), results)
}

func writeGoBody(w *writer, f wrapper) {
	arguments := []string{fmt.Sprintf("%q", f.op.Name), writeGoAttrs(w, f)}
	for _, p := range f.inputs() {
		argument := goVariable(f, p)
		switch p.Kind {
		case kindTensors:
			argument += "..."
		case kindNumber:
			argument = "Scalar(" + argument + ")"
		}
		arguments = append(arguments, argument)
	}
	if len(f.op.Results) == 0 {
		w.line("return Op(%s)", commas(arguments))
		return
	}
	w.line("first := Op(%s)", commas(arguments))
	w.line("return %s", resultsOf(f, "first.Result(%d)"))
}

// writeGoAttrs writes any statements that the attributes need, and returns the expression for them.
func writeGoAttrs(w *writer, f wrapper) string {
	if !f.hasAttrs() {
		return "nil"
	}
	var entries []string
	var conditional writer
	setIf := func(condition, key, value string) {
		conditional.line("if %s {\nattrs[%q] = %s\n}", condition, key, value)
	}
	for _, p := range f.attrs() {
		name := goVariable(f, p)
		if emptyMeansAbsent(p) {
			setIf("len("+name+") > 0", p.Name, name)
		} else {
			entries = append(entries, fmt.Sprintf("%q: %s", p.Name, name))
		}
	}
	if f.flag != "" {
		entries = append(entries, fmt.Sprintf("%q: true", f.flag))
	}
	for _, attr := range f.options {
		field := "options." + goName(attr.Name)
		switch {
		case zeroIsAmbiguous(attr):
			setIf(field+" != nil", attr.Name, "*"+field)
		case isList(attr):
			setIf(field+" != nil", attr.Name, field)
		case attr.Kind == graph.KindString:
			setIf(field+` != ""`, attr.Name, field)
		case attr.Kind == graph.KindDType:
			setIf(field+" != 0", attr.Name, field)
		default:
			entries = append(entries, fmt.Sprintf("%q: %s", attr.Name, field))
		}
	}
	literal := "Attrs{" + commas(entries) + "}"
	if conditional.Len() == 0 {
		return literal
	}
	w.line("attrs := %s", literal)
	w.WriteString(conditional.String())
	return "attrs"
}
