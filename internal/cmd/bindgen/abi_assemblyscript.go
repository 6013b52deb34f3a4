package main

import (
	"fmt"

	"github.com/trainhost/trainhost/abi"
)

var assemblyScriptTypes = map[abi.Type]string{
	"": "void", abi.I32: "i32", abi.I64: "i64", abi.F64: "f64", abi.Handle: "Handle", abi.String: "string",
	abi.Bytes: "ArrayBufferView", abi.Buffer: "ArrayBufferView", abi.I64s: "i64[]", abi.F64s: "f64[]",
	abi.Handles: "Handle[]", abi.Results: "Handle[]",
}

func writeAssemblyScript(w *writer) {
	w.line("// %s\n", notice)
	w.line("/** The minor version of the ABI that these bindings follow. */\nexport const MINOR: i32 = %d;\n", abi.Minor)
	w.line("/** Stands for a host object during one call. 0 is none. */\nexport type Handle = u32;\n")
	for _, enum := range abi.Enums() {
		w.line("/** %s */\nexport enum %s {", enum.Doc, goName(enum.Name))
		for i, value := range enum.Values {
			w.line("  %s = %d,", goName(value), enum.First+i)
		}
		w.line("}\n")
	}
	for _, f := range functions() {
		writeAssemblyScriptWrapper(w, f)
	}
	w.line("/** The imports themselves, which take pointers and counts. */\nexport namespace host {")
	for _, f := range functions() {
		params := joinParams(f, func(p abi.Param) string {
			if p.Type.IsScalar() {
				return camelCase(p.Name) + ": " + assemblyScriptTypes[p.Type]
			}
			return fmt.Sprintf("%[1]s: usize, %[1]sCount: i32", camelCase(p.Name))
		})
		w.line("  @external(%q, %q)", abi.ImportModule, f.Name)
		w.line("  export declare function %s(%s): %s;", camelCase(f.Name), params, assemblyScriptTypes[f.Result])
	}
	w.line("}")
}

func writeAssemblyScriptWrapper(w *writer, f abi.Function) {
	params := joinParams(f, func(p abi.Param) string { return camelCase(p.Name) + ": " + assemblyScriptTypes[p.Type] })
	w.line("/** %s */\nexport function %s(%s): %s {", f.Doc, camelCase(f.Name), params, assemblyScriptTypes[f.Result])
	call := "host." + camelCase(f.Name) + "(" + joinParams(f, func(p abi.Param) string {
		name := camelCase(p.Name)
		switch {
		case p.Type.IsScalar():
			return name
		case p.Type == abi.String: // The local keeps the bytes from the garbage collector.
			w.line("  const %[1]sUtf8 = String.UTF8.encode(%[1]s);", name)
			return fmt.Sprintf("changetype<usize>(%[1]sUtf8), %[1]sUtf8.byteLength", name)
		case p.Type == abi.Bytes || p.Type == abi.Buffer:
			return fmt.Sprintf("%[1]s.dataStart, %[1]s.byteLength", name)
		}
		return fmt.Sprintf("%[1]s.dataStart, %[1]s.length", name)
	}) + ")"
	if f.Result != "" {
		call = "return " + call
	}
	w.line("  %s;\n}\n", call)
}
