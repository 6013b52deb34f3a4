package main

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

var rustTypes = map[abi.Type]string{
	abi.I32: "i32", abi.I64: "i64", abi.F64: "f64", abi.Handle: "Handle", abi.String: "&str",
	abi.Bytes: "&[u8]", abi.Buffer: "&mut [u8]", abi.I64s: "&[i64]", abi.F64s: "&[f64]",
	abi.Handles: "&[Handle]", abi.Results: "&mut [Handle]",
}

var rustPointers = map[abi.Type]string{
	abi.String: "*const u8", abi.Bytes: "*const u8", abi.Buffer: "*mut u8", abi.I64s: "*const i64", abi.F64s: "*const f64",
	abi.Handles: "*const Handle", abi.Results: "*mut Handle",
}

func writeRust(w *writer) {
	w.line("// %s\n", notice)
	w.line("//! One function for each of the host's. The rest of the crate is the friendlier layer above them.")
	w.line("//!\n//! They are safe: the host touches only the slices that it is given, and checks every handle.\n")
	w.line("/// The minor version of the ABI that these bindings follow.\npub const MINOR: i32 = %d;\n", abi.Minor)
	w.line("/// Stands for a host object during one call. 0 is none.\npub type Handle = u32;\n")
	for _, enum := range abi.Enums() {
		w.line("/// %s\npub mod %s {", enum.Doc, enum.Name)
		for i, value := range enum.Values {
			w.line("    /// `%s`\n    pub const %s: i32 = %d;", value, strings.ToUpper(value), enum.First+i)
		}
		w.line("}\n")
	}
	for _, f := range functions() {
		params := joinParams(f, func(p abi.Param) string { return p.Name + ": " + rustType(f, p) })
		w.line("/// %s\npub fn %s(%s)%s {", f.Doc, f.Name, params, rustResult(f))
		w.line("    unsafe { host::%s(%s) }\n}\n", f.Name, joinParams(f, rustArgument))
	}
	w.line("mod host {\n    use super::Handle;\n")
	w.line("    #[link(wasm_import_module = %q)]\n    unsafe extern \"C\" {", abi.ImportModule)
	for _, f := range functions() {
		w.line("        pub fn %s(%s)%s;", f.Name, joinParams(f, rustImportParam), rustResult(f))
	}
	w.line("    }\n}")
}

// rustType is a parameter's type in the safe function. A record's string may hold any bytes, which a str may not.
func rustType(f abi.Function, p abi.Param) string {
	if f.Name == "put_string" && p.Name == "value" {
		return rustTypes[abi.Bytes]
	}
	return rustTypes[p.Type]
}

func rustResult(f abi.Function) string {
	if f.Result == "" {
		return ""
	}
	return " -> " + rustTypes[f.Result]
}

func rustArgument(p abi.Param) string {
	switch {
	case p.Type.IsScalar():
		return p.Name
	case strings.HasPrefix(rustPointers[p.Type], "*mut"):
		return fmt.Sprintf("%[1]s.as_mut_ptr(), %[1]s.len()", p.Name)
	}
	return fmt.Sprintf("%[1]s.as_ptr(), %[1]s.len()", p.Name)
}

func rustImportParam(p abi.Param) string {
	if p.Type.IsScalar() {
		return p.Name + ": " + rustTypes[p.Type]
	}
	return fmt.Sprintf("%[1]s: %[2]s, %[1]s_len: usize", p.Name, rustPointers[p.Type])
}
