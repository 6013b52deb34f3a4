package main

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// writeGoHost writes an interface for each phase, and the functions that decode a guest's calls for them.
func writeGoHost(w *writer) {
	w.line("// %s\n\npackage plugin\n", notice)
	w.line("import (\n\"github.com/tetratelabs/wazero/api\"\n\n\"github.com/trainhost/trainhost/internal/sandbox\"\n)\n")
	for _, phase := range []abi.Phase{abi.Always, abi.Describing, abi.Calling, abi.Tracing, abi.Computing} {
		name := goName(string(phase))
		w.line("// %[1]s serves the host functions of phase abi.%[1]s. Byte slices are views of the guest's memory.", name)
		w.line("type %s interface {", name)
		for _, f := range functions() {
			if f.Phase == phase && f.Result == "" {
				w.line("%s(%s) error", goName(f.Name), goParams(f))
			} else if f.Phase == phase {
				w.line("%s(%s) (%s, error)", goName(f.Name), goParams(f), goTypes[f.Result])
			}
		}
		w.line("}\n")
	}
	w.line("var hostFuncs = []sandbox.HostFunc{")
	for _, f := range functions() {
		writeGoHostFunc(w, f)
	}
	w.line("}")
}

func writeGoHostFunc(w *writer, f abi.Function) {
	valueTypes := func(types ...abi.Type) string {
		var names []string
		for _, t := range types {
			for _, name := range wasmTypes(t) {
				names = append(names, "api.ValueType"+strings.ToUpper(name))
			}
		}
		return "[]api.ValueType{" + strings.Join(names, ", ") + "}"
	}
	var types []abi.Type
	for _, param := range f.Params {
		types = append(types, param.Type)
	}
	w.line("{\nName: %q,\nParams: %s,\nResults: %s,", f.Name, valueTypes(types...), valueTypes(f.Result))
	w.line("Call: bind(%q, %q, func(host %s, a *arguments) error {", f.Name, f.Phase, goName(string(f.Phase)))
	for _, param := range f.Params {
		w.line("%s := a.next%s(%q)", goParamName(param), goName(string(param.Type)), param.Name)
	}
	if len(f.Params) > 0 {
		w.line("if a.err != nil {\nreturn a.err\n}")
	}
	call := fmt.Sprintf("host.%s(%s)", goName(f.Name), joinParams(f, goParamName))
	if f.Result != "" {
		call = fmt.Sprintf("a.return%s(%s)", goName(string(f.Result)), call)
	}
	w.line("return %s\n}),\n},", call)
}
