package main

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// componentize-py makes a Python function of each import of a WIT world. The types here are those that the component model
// lowers to exactly the ABI's parameters, so the interpreter calls the host with nothing in between. WIT has no list that
// the callee changes, so such a one is passed as the address and the length of a Python array.
var witTypes = map[abi.Type]string{
	abi.I32: "s32", abi.I64: "s64", abi.F64: "f64", abi.Handle: "u32",
	abi.String: "list<u8>", abi.Bytes: "list<u8>", abi.I64s: "list<s64>", abi.F64s: "list<f64>", abi.Handles: "list<u32>",
}

var pythonRawTypes = map[abi.Type]string{
	abi.I32: "int", abi.I64: "int", abi.F64: "float", abi.Handle: "Handle",
	abi.String: "str | bytes", abi.Bytes: "bytes", abi.I64s: "Sequence[int]", abi.F64s: "Sequence[float]",
	abi.Handles: "Sequence[Handle]", abi.Results: "Sequence[Handle]",
}

// pythonTypeCodes are those of the module array.
var pythonTypeCodes = map[abi.Type]string{abi.I32: "i", abi.I64: "q", abi.F64: "d", abi.I64s: "q", abi.F64s: "d", abi.Handles: "I"}

const pythonRawWidth = 120

func writeWIT(w *writer) {
	// The percent sign lets a name be a keyword.
	name := func(snake string) string { return "%" + strings.ReplaceAll(snake, "_", "-") }
	w.line("// %s\npackage trainhost:plugin;\n\nworld plugin {", notice)
	for _, f := range functions() {
		params := joinParams(f, func(p abi.Param) string {
			if p.Type == abi.Results || p.Type == abi.Buffer {
				return fmt.Sprintf("%[1]s-address: u32, %[1]s-length: u32", name(p.Name))
			}
			return name(p.Name) + ": " + witTypes[p.Type]
		})
		result := ""
		if f.Result != "" {
			result = " -> " + witTypes[f.Result]
		}
		w.line("  import %s: func(%s)%s;", name(f.Name), params, result)
	}
	w.line("\n  export %s: func();", name(abi.ExportDescribe))
	w.line("  export %s: func(call: u32);", name(abi.ExportCall))
	w.line("  export %s: func() -> string;", name(abi.ExportBacktrace))
	w.line("  export trainhost-build: func();")
	w.line("}")
}

func writePythonRaw(w *writer) {
	w.line("# %s", notice)
	w.line(`# mypy: disable-error-code="no-any-return"`)
	w.line(`"""One function for each of the host's. The package trainhost is the friendlier layer above it.

What the host fills or replaces is returned, after the function's own result. A buffer is asked for by its size.
"""

import sys
from array import array
from collections.abc import Sequence
from typing import Any, NoReturn

MINOR = %d
"""The minor version of the ABI that these bindings follow."""

Handle = int
"""Stands for a host object during one call. 0 is none."""`, abi.Minor)
	for _, enum := range abi.Enums() {
		w.line("\n# %s", enum.Doc)
		for i, value := range enum.Values {
			w.line("%s = %d", strings.ToUpper(enum.Name+"_"+value), enum.First+i)
		}
	}
	w.line(`

class _NoHost:
    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError(f"{name} works only inside trainhost; try this file with: trainhost plugin test FILE.py")


_host: Any = sys.modules.get("_trainhost_host", _NoHost())


def _checked(type_code: str, values: Sequence[float]) -> list[Any]:
    """Raises for a value of another type or out of range, at which the interpreter's glue would crash."""
    return array(type_code, list(values)).tolist()


def _encode(text: str | bytes) -> bytes:
    return text.encode(errors="backslashreplace") if isinstance(text, str) else text`)
	for _, f := range functions() {
		writePythonRawFunction(w, f)
	}
}

func writePythonRawFunction(w *writer, f abi.Function) {
	var params, setup, arguments, returned, returnTypes []string
	if f.Result != "" {
		returned = append(returned, "result")
		returnTypes = append(returnTypes, pythonRawTypes[f.Result])
	}
	for _, p := range f.Params {
		param, argument := p.Name+": "+pythonRawTypes[p.Type], p.Name
		switch p.Type {
		case abi.String:
			argument = "_encode(" + p.Name + ")"
		case abi.Bytes:
			argument = "bytes(" + p.Name + ")"
		case abi.I32, abi.I64, abi.F64:
			argument = fmt.Sprintf("_checked(%q, [%s])[0]", pythonTypeCodes[p.Type], p.Name)
		case abi.I64s, abi.F64s, abi.Handles:
			argument = fmt.Sprintf("_checked(%q, %s)", pythonTypeCodes[p.Type], p.Name)
		case abi.Results:
			argument = "*" + p.Name + "_array.buffer_info()"
			setup = append(setup, fmt.Sprintf(`%[1]s_array = array("I", %[1]s)`, p.Name))
			returned = append(returned, p.Name+"_array.tolist()")
			returnTypes = append(returnTypes, "list[Handle]")
		case abi.Buffer:
			param, argument = "size: int", "*"+p.Name+".buffer_info()"
			setup = append(setup, p.Name+` = array("B", [0]) * size`)
			returned = append(returned, p.Name+".tobytes()")
			returnTypes = append(returnTypes, "bytes")
		}
		params = append(params, param)
		arguments = append(arguments, argument)
	}
	returnType := commas(returnTypes)
	switch {
	case f.Name == "fail":
		returnType = "NoReturn"
	case len(returnTypes) == 0:
		returnType = "None"
	case len(returnTypes) > 1:
		returnType = "tuple[" + returnType + "]"
	}
	w.line("\n")
	writePythonList(w, "", "def "+f.Name+"(", params, ") -> "+returnType+":")
	w.fill(`    """`, "    ", strings.Fields(f.Doc+`"""`), pythonRawWidth)
	for _, statement := range setup {
		w.line("    %s", statement)
	}
	call := "_host." + f.Name + "("
	switch {
	case f.Result != "" && len(returned) == 1:
		call, returned = "return "+call, nil
	case f.Result != "":
		call = "result = " + call
	}
	writePythonList(w, "    ", call, arguments, ")")
	if len(returned) > 0 {
		w.line("    return %s", commas(returned))
	}
	if returnType == "NoReturn" {
		w.line(`    raise AssertionError("the host has stopped the plugin")`)
	}
}

// writePythonList puts the items on a line of their own if they do not fit between their brackets, or else each on one.
func writePythonList(w *writer, indent, opening string, items []string, closing string) {
	if line := indent + opening + commas(items) + closing; len(line) <= pythonRawWidth {
		w.line("%s", line)
		return
	}
	if line := indent + "    " + commas(items); len(line) <= pythonRawWidth {
		w.line("%s%s\n%s\n%s%s", indent, opening, line, indent, closing)
		return
	}
	w.line("%s%s", indent, opening)
	for _, item := range items {
		w.line("%s    %s,", indent, item)
	}
	w.line("%s%s", indent, closing)
}
