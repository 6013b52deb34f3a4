package main

import (
	"fmt"

	"github.com/trainhost/trainhost/abi"
)

var goTypes = map[abi.Type]string{
	abi.I32: "int32", abi.I64: "int64", abi.F64: "float64", abi.Handle: "Handle", abi.String: "string",
	abi.Bytes: "[]byte", abi.Buffer: "[]byte", abi.I64s: "[]int64", abi.F64s: "[]float64",
	abi.Handles: "[]Handle", abi.Results: "[]Handle",
}

func goParamName(p abi.Param) string { return p.Name[:1] + goName(p.Name)[1:] }

func goParams(f abi.Function) string {
	return joinParams(f, func(p abi.Param) string { return goParamName(p) + " " + goTypes[p.Type] })
}

// isSlice reports whether go:wasmimport needs the value taken apart. It passes strings by itself.
func isSlice(t abi.Type) bool { return !t.IsScalar() && t != abi.String }

func writeGoGuest(w *writer) {
	w.line("// %s\n", notice)
	w.line("// Package raw has one function for each of the host's. Package guest is the friendlier layer above it.")
	w.line("package raw\n\nimport \"unsafe\"\n")
	w.line("// Minor is the minor version of the ABI that these bindings follow.\nconst Minor = %d\n", abi.Minor)
	w.line("// Handle stands for a host object during one call. 0 is none.\ntype Handle uint32\n")
	for _, enum := range abi.Enums() {
		w.line("// %s\nconst (", enum.Doc)
		for i, value := range enum.Values {
			w.line("%s%s = %d", goName(enum.Name), goName(value), enum.First+i)
		}
		w.line(")\n")
	}
	for _, f := range functions() {
		call := "host" + goName(f.Name) + "(" + joinParams(f, func(p abi.Param) string {
			if isSlice(p.Type) {
				return fmt.Sprintf("unsafe.Pointer(unsafe.SliceData(%[1]s)), uint32(len(%[1]s))", goParamName(p))
			}
			return goParamName(p)
		}) + ")"
		if f.Result != "" {
			call = "return " + call
		}
		w.line("// %s calls %s: %s", goName(f.Name), f.Name, f.Doc)
		w.line("func %s(%s) %s {\n%s\n}\n", goName(f.Name), goParams(f), goTypes[f.Result], call)
	}
}

func writeGoImports(w *writer, wasm bool) {
	w.line("// %s\n", notice)
	if !wasm {
		w.line("//go:build !wasm\n")
	}
	w.line("package raw\n\nimport \"unsafe\"\n")
	if !wasm {
		w.line("// Plugins compile natively for the sake of editors and linters, but cannot run so.")
		w.line("const noHost = \"a plugin runs only inside trainhost; build it with `trainhost plugin build`\"\n")
	}
	for _, f := range functions() {
		signature := fmt.Sprintf("func host%s(%s) %s", goName(f.Name), joinParams(f, func(p abi.Param) string {
			if isSlice(p.Type) {
				return "unsafe.Pointer, uint32"
			}
			return goTypes[p.Type]
		}), goTypes[f.Result])
		if wasm {
			w.line("//go:wasmimport %s %s\n%s\n", abi.ImportModule, f.Name, signature)
		} else {
			w.line("%s {\npanic(noHost)\n}\n", signature)
		}
	}
}
