package main

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
)

var zigTypes = map[abi.Type]string{
	"": "void", abi.I32: "i32", abi.I64: "i64", abi.F64: "f64", abi.Handle: "Handle",
	abi.String: "[]const u8", abi.Bytes: "[]const u8", abi.Buffer: "[]u8", abi.I64s: "[]const i64",
	abi.F64s: "[]const f64", abi.Handles: "[]const Handle", abi.Results: "[]Handle",
}

func writeZig(w *writer) {
	w.line("// %s\n", notice)
	w.line("//! One function for each of the host's. trainhost.zig is the friendlier layer above it.\n")
	w.line("/// The minor version of the ABI that these bindings follow.\npub const minor = %d;\n", abi.Minor)
	w.line("/// Stands for a host object during one call. 0 is none.\npub const Handle = u32;\n")
	for _, enum := range abi.Enums() {
		w.line("/// %s\npub const %s = enum(i32) {", enum.Doc, goName(enum.Name))
		for i, value := range enum.Values {
			w.line("    %s = %d,", value, enum.First+i)
		}
		w.line("};\n")
	}
	for _, f := range functions() {
		params := joinParams(f, func(p abi.Param) string { return zigParameter(p) + ": " + zigTypes[p.Type] })
		arguments := joinParams(f, func(p abi.Param) string {
			if p.Type.IsScalar() {
				return zigParameter(p)
			}
			return fmt.Sprintf("address(%[1]s), %[1]s.len", zigParameter(p))
		})
		w.line("/// %s\npub fn %s(%s) %s {", f.Doc, camelCase(f.Name), params, zigTypes[f.Result])
		w.line("    return host.%s(%s);\n}\n", f.Name, arguments)
	}
	w.line("/// The pointer of an empty slice may lie outside the memory.")
	w.line("fn address(slice: anytype) usize {\n    return if (slice.len == 0) 0 else @intFromPtr(slice.ptr);\n}\n")
	w.line("const host = struct {")
	for _, f := range functions() {
		params := joinParams(f, func(p abi.Param) string {
			if p.Type.IsScalar() {
				return zigTypes[p.Type]
			}
			return "usize, usize"
		})
		w.line("    extern %q fn %s(%s) %s;", abi.ImportModule, f.Name, params, zigTypes[f.Result])
	}
	w.line("};")
}

// zigParameter renames a parameter that has a function's name, which Zig forbids.
func zigParameter(p abi.Param) string {
	if slices.ContainsFunc(functions(), func(f abi.Function) bool { return camelCase(f.Name) == p.Name }) {
		return p.Name + "_"
	}
	return p.Name
}
