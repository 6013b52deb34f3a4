package main

import (
	"strings"

	"github.com/trainhost/trainhost/abi"
)

func functions() []abi.Function {
	var all []abi.Function
	for _, section := range abi.Table() {
		all = append(all, section.Functions...)
	}
	return all
}

// joinParams renders each parameter and joins them with commas.
func joinParams(f abi.Function, render func(abi.Param) string) string {
	var parts []string
	for _, param := range f.Params {
		parts = append(parts, render(param))
	}
	return strings.Join(parts, ", ")
}

// wasmTypes returns the core Wasm types that a value of type t is passed as.
func wasmTypes(t abi.Type) []string {
	switch {
	case t == "":
		return nil
	case t == abi.Handle:
		return []string{"i32"}
	case t.IsScalar():
		return []string{string(t)}
	}
	return []string{"i32", "i32"}
}
