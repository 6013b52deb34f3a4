package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

// The widths at which rustfmt breaks a line, a chain of calls or a list of arguments, and a struct literal.
const (
	rustWidth       = 100
	rustChainWidth  = 60
	rustStructWidth = 18
)

var rustOpTypes = map[graph.AttrKind]string{
	kindTensor: "Self", kindOperand: "impl Into<Self>", kindTensors: "impl Tensors",
	graph.KindInt: "isize", graph.KindInts: "&[isize]", graph.KindFloat: "f64", graph.KindFloats: "&[f64]",
	graph.KindBool: "bool", graph.KindString: "&str", graph.KindDType: "DType",
}

// rustUnsigned lists the integer attributes that are never negative. They are usize, as the lengths of axes are.
var rustUnsigned = []string{"depth", "dilations", "groups", "length", "pads", "permutation", "shape", "size", "strides"}

// rustIdioms holds the attributes, by OP.NAME, that Rust has a better type for.
var rustIdioms = map[string]struct{ param, value string }{
	"reshape.shape": {"shape: &[usize]", "signed_lengths(shape)"},
	"pad.pads":      {"pads: &[[usize; 2]]", "pads.as_flattened()"},
	"slice.begin":   {"range: std::ops::Range<usize>", "range.start"},
	"slice.end":     {"", "range.end"},
}

// rustProse rewrites the parts of an op's documentation that those types make untrue.
var rustProse = strings.NewReplacer("may be -1", "may be [`REST`](crate::REST)", " Negative ones count from the end.", "")

// indexing matches text such as logits[index], which rustdoc would take for a link.
var indexing = regexp.MustCompile(`\w+\[\w+\]`)

var rustLiterals = literals{
	list:  func(elements []string) string { return "&[" + commas(elements) + "]" },
	dtype: func(name string) string { return "DType::" + goName(name) },
}

func writeRustOps(w *writer, ops []*graph.Op) {
	wrappers := wrappersOf(ops, rust)
	w.line("// %s\n", notice)
	w.line("use crate::tensor::signed_lengths;\nuse crate::{DType, Record, Tensor, Tensors, op};\n")
	w.line("impl Tensor {")
	for i, f := range wrappers {
		if i > 0 {
			w.line("")
		}
		w.comment("    /// ", indexing.ReplaceAllString(rustProse.Replace(f.methodDoc()), "`$0`"), rustWidth)
		if f.isMethod {
			w.line("    #[must_use]")
		}
		writeRustSignature(w, f)
		writeRustBody(w, f)
		w.line("    }")
	}
	w.line("}")
	for _, f := range wrappers {
		if len(f.options) > 0 {
			writeRustOptions(w, f)
		}
	}
}

func rustOpType(attr graph.Attr) string {
	if slices.Contains(rustUnsigned, attr.Name) {
		return strings.Replace(rustOpTypes[attr.Kind], "isize", "usize", 1)
	}
	return rustOpTypes[attr.Kind]
}

// rustOptionsType returns the struct's name, with that lifetime if it borrows anything.
func rustOptionsType(f wrapper, lifetime string) string {
	name := pascalCase(f.op.Name) + "Options"
	if slices.ContainsFunc(f.options, func(attr graph.Attr) bool { return strings.HasPrefix(rustOpType(attr), "&") }) {
		return name + "<" + lifetime + ">"
	}
	return name
}

func writeRustSignature(w *writer, f wrapper) {
	var params []string
	for i, p := range f.params {
		idiom, isIdiom := rustIdioms[f.op.Name+"."+p.Name]
		switch {
		case i == 0 && f.isMethod:
			params = append(params, "self")
		case !isIdiom:
			params = append(params, p.name()+": "+rustOpType(p.Attr))
		case idiom.param != "":
			params = append(params, idiom.param)
		}
	}
	if len(f.options) > 0 {
		params = append(params, "options: "+rustOptionsType(f, "'_"))
	}
	results := "Self"
	if len(f.op.Results) > 0 {
		results = "(" + commas(slices.Repeat([]string{"Self"}, len(f.op.Results))) + ")"
	}
	signature := fmt.Sprintf("    pub fn %s(%s) -> %s {", f.name, commas(params), results)
	if len(signature) <= rustWidth {
		w.line("%s", signature)
		return
	}
	w.line("    pub fn %s(\n        %s,\n    ) -> %s {", f.name, strings.Join(params, ",\n        "), results)
}

func writeRustBody(w *writer, f wrapper) {
	attrs := "None"
	if f.hasAttrs() {
		attrs = "attrs"
		writeRustAttrs(w, f)
	}
	arguments := []string{fmt.Sprintf("%q", f.op.Name), rustInputs(f), attrs}
	call := "op(" + commas(arguments) + ")"
	if len(commas(arguments)) > rustChainWidth {
		call = "op(\n            " + strings.Join(arguments, ",\n            ") + ",\n        )"
	}
	if len(f.op.Results) == 0 {
		w.line("        %s", call)
		return
	}
	w.line("        let first = %s;", call)
	w.line("        (%s)", resultsOf(f, "first.result(%d)"))
}

func rustInputs(f wrapper) string {
	var inputs []string
	for i, p := range f.inputs() {
		switch {
		case i == 0 && f.isMethod:
			inputs = append(inputs, "self")
		case p.Kind == kindOperand:
			inputs = append(inputs, p.name()+".into()")
		default:
			inputs = append(inputs, p.name())
		}
	}
	switch len(inputs) {
	case 0:
		return "()"
	case 1:
		return inputs[0]
	}
	return "[" + commas(inputs) + "]"
}

func writeRustAttrs(w *writer, f wrapper) {
	chain := []string{"Record::new()"}
	set := func(key, value string) { chain = append(chain, fmt.Sprintf(".with(%q, %s)", key, value)) }
	for _, p := range f.attrs() {
		if idiom, ok := rustIdioms[f.op.Name+"."+p.Name]; ok {
			set(p.Name, idiom.value)
		} else {
			set(p.Name, p.name())
		}
	}
	if f.flag != "" {
		set(f.flag, "true")
	}
	for _, attr := range f.options {
		set(attr.Name, "options."+attr.Name)
	}
	expression := strings.Join(chain, "")
	if len(chain) > 2 && len(expression) > rustChainWidth {
		expression = strings.Join(chain, "\n            ")
	}
	w.line("        let attrs = %s;", expression)
}

func writeRustOptions(w *writer, f wrapper) {
	hasOwnDefault := func(attr graph.Attr) bool { return attr.Default != nil && !defaultsToZero(attr) }
	derivesDefault := !slices.ContainsFunc(f.options, hasOwnDefault)
	w.line("")
	w.line("/// The options of [`Tensor::%s`].", f.name)
	w.line("/// End a literal with `..Default::default()`, since later releases may add fields.")
	if derivesDefault {
		w.line("#[derive(Clone, Copy, Debug, Default)]")
	} else {
		w.line("#[derive(Clone, Copy, Debug)]")
	}
	w.line("pub struct %s {", rustOptionsType(f, "'a"))
	for _, attr := range f.options {
		fieldType := strings.Replace(rustOpType(attr), "&", "&'a ", 1)
		if attr.Default == nil {
			w.line("    /// %s\n    pub %s: Option<%s>,", optionDoc(attr), attr.Name, fieldType)
		} else {
			w.line("    /// The default is `%s`.\n    pub %s: %s,", rustLiterals.of(attr), attr.Name, fieldType)
		}
	}
	w.line("}")
	if !derivesDefault {
		writeRustDefault(w, f)
	}
}

func writeRustDefault(w *writer, f wrapper) {
	var fields []string
	for _, attr := range f.options {
		value := "None"
		if attr.Default != nil {
			value = rustLiterals.of(attr)
		}
		fields = append(fields, attr.Name+": "+value)
	}
	w.line("\nimpl Default for %s {\n    fn default() -> Self {", rustOptionsType(f, "'_"))
	if len(commas(fields)) <= rustStructWidth {
		w.line("        Self { %s }", commas(fields))
	} else {
		w.line("        Self {\n            %s,\n        }", strings.Join(fields, ",\n            "))
	}
	w.line("    }\n}")
}
