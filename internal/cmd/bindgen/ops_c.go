package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

const cWidth = 100

// cOpTypes gives what stands before a parameter's name.
var cOpTypes = map[graph.AttrKind]string{
	kindTensor: "th_tensor ", kindOperand: "th_tensor ", kindTensors: "th_tensors ", kindNumber: "double ",
	graph.KindInt: "int64_t ", graph.KindInts: "th_ints ", graph.KindFloat: "double ", graph.KindFloats: "th_floats ",
	graph.KindBool: "bool ", graph.KindString: "const char *", graph.KindDType: "th_dtype ",
}

// cValues names the macro that makes a th_value of each kind of attribute.
var cValues = map[graph.AttrKind]string{
	graph.KindInt: "TH_INT", graph.KindInts: "TH_INTS_OF", graph.KindFloat: "TH_FLOAT", graph.KindFloats: "TH_FLOATS_OF",
	graph.KindBool: "TH_BOOL", graph.KindString: "TH_STRING", graph.KindDType: "TH_INT",
}

// cResultTypes holds the structs of results that are not called th_OP_results.
var cResultTypes = map[string]string{"moments": "th_statistics"}

func writeCOpsHeader(w *writer, ops []*graph.Op) {
	w.line("// %s\n// clang-format off\n", notice)
	w.line("// A function for each of the host's ops. NAME_with also takes the attributes that have defaults.")
	w.line("#pragma once\n\n#include \"tensor.h\"")
	var previous *graph.Op
	for _, f := range wrappersOf(ops, clang) {
		if len(f.op.Results) > 0 && f.op != previous {
			w.line("\ntypedef struct {\n  th_tensor %s;\n} %s;", commas(f.op.Results), cResultType(f))
		}
		previous = f.op
		if len(f.options) > 0 {
			writeCOptions(w, f)
		}
		w.line("")
		w.comment("// ", f.doc(), cWidth)
		writeCSignature(w, f, ";")
	}
}

func writeCOpsSource(w *writer, ops []*graph.Op) {
	w.line("// %s\n// clang-format off\n\n#include \"internal.h\"", notice)
	for _, f := range wrappersOf(ops, clang) {
		w.line("")
		writeCSignature(w, f, " {")
		writeCBody(w, f)
		w.line("}")
	}
}

func cResultType(f wrapper) string {
	if len(f.op.Results) == 0 {
		return "th_tensor"
	}
	return cmp.Or(cResultTypes[f.op.Name], "th_"+f.op.Name+"_results")
}

func writeCOptions(w *writer, f wrapper) {
	w.line("\n// The options of th_%s. A member that is left out takes its default.\ntypedef struct {", f.name)
	for _, attr := range f.options {
		if zeroIsAmbiguous(attr) {
			w.line("  th_value %s; // A %s. %s", attr.Name, cValues[attr.Kind], optionDoc(attr))
		} else {
			w.line("  %s%s; // %s", cOpTypes[attr.Kind], attr.Name, optionDoc(attr))
		}
	}
	w.line("} th_%s_options;", f.op.Name)
}

func writeCSignature(w *writer, f wrapper, end string) {
	var params []string
	for _, p := range f.params {
		if p.Name == "axis" {
			params = append(params, "int axis")
		} else {
			params = append(params, cOpTypes[p.Kind]+p.name())
		}
	}
	if len(f.options) > 0 {
		params = append(params, "th_"+f.op.Name+"_options options")
	}
	writeCList(w, cResultType(f)+" th_"+f.name+"(", params, ")"+end)
}

// writeCList writes items between start and end, and lines them up if they need several lines.
func writeCList(w *writer, start string, items []string, end string) {
	words := []string{"void" + end}
	if len(items) > 0 {
		words = strings.Split(strings.Join(items, ",\n")+end, "\n")
	}
	w.fill(start, strings.Repeat(" ", len(start)), words, cWidth)
}

func writeCBody(w *writer, f wrapper) {
	attrs := "TH_NONE"
	if f.hasAttrs() {
		attrs = "attrs"
		writeCList(w, "  th_value attrs = TH_RECORD(", cMembers(f), ");")
	}
	call := fmt.Sprintf("th_op(%q, %s, %s)", f.op.Name, cInputs(f), attrs)
	if len(f.op.Results) == 0 {
		w.line("  return %s;", call)
		return
	}
	w.line("  th_tensor first = %s;", call)
	w.line("  return (%s){%s};", cResultType(f), resultsOf(f, "th_result(first, %d)"))
}

func cInputs(f wrapper) string {
	var inputs []string
	for _, p := range f.inputs() {
		switch p.Kind {
		case kindTensors:
			return p.name()
		case kindNumber:
			inputs = append(inputs, "th_scalar("+p.name()+")")
		default:
			inputs = append(inputs, p.name())
		}
	}
	return "TH_TENSORS(" + commas(inputs) + ")"
}

// cMembers returns the members of the TH_RECORD of attributes.
func cMembers(f wrapper) []string {
	var members []string
	set := func(key, value string) { members = append(members, fmt.Sprintf("{%q, %s}", key, value)) }
	for _, p := range f.attrs() {
		value := cValues[p.Kind] + "(" + p.name() + ")"
		if emptyMeansAbsent(p) {
			value = p.name() + ".count > 0 ? " + value + " : TH_NONE"
		}
		set(p.Name, value)
	}
	if f.flag != "" {
		set(f.flag, "TH_BOOL(true)")
	}
	for _, attr := range f.options {
		member := "options." + attr.Name
		value := cValues[attr.Kind] + "(" + member + ")"
		switch {
		case zeroIsAmbiguous(attr):
			value = member
		case isList(attr):
			value = member + ".at ? " + value + " : TH_NONE"
		case attr.Kind == graph.KindDType:
			value = member + " ? " + value + " : TH_NONE"
		}
		set(attr.Name, value)
	}
	return members
}
