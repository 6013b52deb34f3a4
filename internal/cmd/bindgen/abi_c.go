package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// cTypes gives what stands before a name. For a list, that is the pointer to its elements.
var cTypes = map[abi.Type]string{
	"": "void ", abi.I32: "int32_t ", abi.I64: "int64_t ", abi.F64: "double ", abi.Handle: "th_handle ",
	abi.String: "const char *", abi.Bytes: "const void *", abi.Buffer: "void *", abi.I64s: "const int64_t *",
	abi.F64s: "const double *", abi.Handles: "const th_handle *", abi.Results: "th_handle *",
}

func writeC(w *writer) {
	w.line("// %s\n// clang-format off\n", notice)
	w.line("// One function for each of the host's. trainhost.h is the friendlier layer above it.")
	w.line("#pragma once\n\n#include <stddef.h>\n#include <stdint.h>\n")
	w.line("// The minor version of the ABI that these bindings follow.\n#define TH_ABI_MINOR %d\n", abi.Minor)
	w.line("#define TH_IMPORT(name) __attribute__((import_module(%q), import_name(name)))\n", abi.ImportModule)
	w.line("// Stands for a host object during one call. 0 is none.\ntypedef uint32_t th_handle;")
	for _, enum := range abi.Enums() {
		w.line("\n// %s\ntypedef enum {", enum.Doc)
		for i, value := range enum.Values {
			w.line("  TH_%s = %d,", strings.ToUpper(enum.Name+"_"+value), enum.First+i)
		}
		w.line("} th_%s;", enum.Name)
	}
	for _, f := range functions() {
		params := joinParams(f, func(p abi.Param) string {
			if p.Type.IsScalar() {
				return cTypes[p.Type] + p.Name
			}
			return fmt.Sprintf("%s%s, size_t %[2]s_count", cTypes[p.Type], p.Name)
		})
		w.line("\n// %s\nTH_IMPORT(%q) %sth_raw_%[2]s(%[4]s);", f.Doc, f.Name, cTypes[f.Result], cmp.Or(params, "void"))
	}
}
