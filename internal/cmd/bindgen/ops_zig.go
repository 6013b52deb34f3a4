package main

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

const zigWidth = 110

var zigOpTypes = map[graph.AttrKind]string{
	kindTensor: "Tensor", kindOperand: "anytype", kindTensors: "[]const Tensor",
	graph.KindInt: "i64", graph.KindInts: "[]const i64", graph.KindFloat: "f64", graph.KindFloats: "[]const f64",
	graph.KindBool: "bool", graph.KindString: "[]const u8", graph.KindDType: "DType",
}

var zigLiterals = literals{list: zigSlice, dtype: func(name string) string { return "." + name }}

// zigHandWritten lists the declarations of tensor.zig that are members of Tensor too.
var zigHandWritten = []string{"Type", "dtype", "rank", "dim", "shape", "size", "typeOf", "isMirrored", "result", "lerp"}

// writeZigMethods writes the struct Tensor, since Zig has no way to add declarations to a struct from another file.
func writeZigMethods(w *writer, ops []*graph.Op) {
	w.line("// %s\n", notice)
	w.line("//! Makes the functions of tensor.zig and ops.zig the methods of Tensor.\n")
	w.line("const ops = @import(\"ops.zig\");\nconst raw = @import(\"raw.zig\");\nconst tensor = @import(\"tensor.zig\");\n")
	w.line("/// An array that the host will compute. Its shape is known, its values are not. Operands broadcast")
	w.line("/// as in NumPy and must share a dtype. An operand of `anytype` is a tensor or a number.")
	w.line("pub const Tensor = extern struct {\n    handle: raw.Handle,\n")
	for _, name := range zigHandWritten {
		w.line("    pub const %s = tensor.%[1]s;", name)
	}
	w.line("")
	for _, f := range wrappersOf(ops, zig) {
		if f.isMethod {
			w.line("    pub const %s = ops.%[1]s;", zigFunction(f))
		}
	}
	w.line("};")
}

func writeZigOps(w *writer, ops []*graph.Op) {
	w.line("// %s\n", notice)
	w.line("//! A function for each of the host's ops. Those that take a tensor first are its methods too.")
	w.line("//! `NAMEWith` also takes the attributes that have defaults.\n")
	w.line("const DType = @import(\"raw.zig\").DType;")
	for _, name := range []string{"Tensor", "op", "operand"} {
		w.line("const %s = @import(\"tensor.zig\").%[1]s;", name)
	}
	wrappers := wrappersOf(ops, zig)
	var previous *graph.Op
	for _, f := range wrappers {
		if len(f.op.Results) > 0 && f.op != previous {
			writeZigResults(w, f)
		}
		previous = f.op
		if len(f.options) > 0 {
			writeZigOptions(w, f)
		}
		f.params = withoutShadowing(f.params, wrappers)
		w.line("")
		w.comment("/// ", f.doc(), zigWidth)
		w.line("pub fn %s(%s) %s {", zigFunction(f), zigParams(f), zigResultType(f))
		writeZigBody(w, f)
		w.line("}")
	}
}

func zigFunction(f wrapper) string {
	if f.name == "and" || f.name == "or" {
		return fmt.Sprintf("@%q", f.name)
	}
	return camelCase(f.name)
}

// withoutShadowing renames the parameters that have a function's name, which Zig forbids.
func withoutShadowing(params []param, wrappers []wrapper) []param {
	params = slices.Clone(params)
	for i, p := range params {
		if slices.ContainsFunc(wrappers, func(f wrapper) bool { return zigFunction(f) == p.name() }) {
			params[i].alias = p.name() + "_"
		}
	}
	return params
}

func zigResultType(f wrapper) string {
	if len(f.op.Results) == 0 {
		return "Tensor"
	}
	return pascalCase(f.op.Name) + "Results"
}

func writeZigResults(w *writer, f wrapper) {
	var fields []string
	for _, result := range f.op.Results {
		fields = append(fields, result+": Tensor")
	}
	w.line("\npub const %s = struct { %s };", zigResultType(f), commas(fields))
}

func writeZigOptions(w *writer, f wrapper) {
	w.line("\npub const %sOptions = struct {", pascalCase(f.op.Name))
	for _, attr := range f.options {
		if attr.Default == nil {
			w.line("    %s: ?%s = null,", attr.Name, zigOpTypes[attr.Kind])
		} else {
			w.line("    %s: %s = %s,", attr.Name, zigOpTypes[attr.Kind], zigLiterals.of(attr))
		}
	}
	w.line("};")
}

func zigParams(f wrapper) string {
	var params []string
	for _, p := range f.params {
		if p.Name == "axis" {
			params = append(params, "axis: i32")
		} else {
			params = append(params, p.name()+": "+zigOpTypes[p.Kind])
		}
	}
	if len(f.options) > 0 {
		params = append(params, "options: "+pascalCase(f.op.Name)+"Options")
	}
	return commas(params)
}

func writeZigBody(w *writer, f wrapper) {
	call := fmt.Sprintf("op(%q, %s, %s)", f.op.Name, zigInputs(f), zigAttrs(f))
	if len(f.op.Results) == 0 {
		w.line("    return %s;", call)
		return
	}
	fields := []string{"." + f.op.Results[0] + " = first"}
	for index := 1; index < len(f.op.Results); index++ {
		fields = append(fields, fmt.Sprintf(".%s = first.result(%d)", f.op.Results[index], index))
	}
	w.line("    const first = %s;", call)
	w.line("    return .{ %s };", commas(fields))
}

func zigInputs(f wrapper) string {
	var inputs []string
	for _, p := range f.inputs() {
		switch p.Kind {
		case kindTensors:
			return p.name()
		case kindOperand:
			inputs = append(inputs, "operand("+p.name()+")")
		default:
			inputs = append(inputs, p.name())
		}
	}
	return zigSlice(inputs)
}

// zigSlice returns a literal, with the spaces that zig fmt gives it.
func zigSlice(elements []string) string {
	if len(elements) <= 1 {
		return "&.{" + commas(elements) + "}"
	}
	return "&.{ " + commas(elements) + " }"
}

func zigAttrs(f wrapper) string {
	var fields []string
	set := func(attr graph.Attr, value string) {
		// A record would hold an enum's name, where the host wants a dtype's number.
		switch {
		case attr.Kind == graph.KindDType && attr.Optional:
			value = "if (" + value + ") |given| @intFromEnum(given) else null"
		case attr.Kind == graph.KindDType:
			value = "@intFromEnum(" + value + ")"
		}
		fields = append(fields, "."+attr.Name+" = "+value)
	}
	for _, p := range f.attrs() {
		if emptyMeansAbsent(p) {
			set(p.Attr, fmt.Sprintf("if (%[1]s.len > 0) %[1]s else null", p.name()))
		} else {
			set(p.Attr, p.name())
		}
	}
	if f.flag != "" {
		fields = append(fields, "."+f.flag+" = true")
	}
	for _, attr := range f.options {
		set(attr, "options."+attr.Name)
	}
	if len(fields) == 0 {
		return ".{}"
	}
	if len(commas(fields)) <= zigWidth/2 || len(fields) == 1 {
		return ".{ " + commas(fields) + " }"
	}
	var lines writer
	for _, field := range fields {
		lines.line("        %s,", field)
	}
	return ".{\n" + lines.String() + "    }"
}
