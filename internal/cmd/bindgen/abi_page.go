package main

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

func writeReference(w *writer) {
	w.line("<!-- %s -->\n\n# Host functions\n", notice)
	w.line("Version %d.%d of the ABI. Plugins import these from the module `%s`; [abi.md](abi.md) says how they fit together.\n",
		abi.Major, abi.Minor, abi.ImportModule)
	w.line("A `handle` is an `i32`. A `string`, `bytes`, `buffer`, `i64s`, `f64s`, `handles` or `results` is two `i32` values: a")
	w.line("pointer into the guest's memory and a count of elements. The host fills a `buffer`, and replaces the handles in `results`.")
	for _, section := range abi.Table() {
		w.line("\n## %s\n\n| function | phase | what it does |\n| --- | --- | --- |", section.Title)
		for _, f := range section.Functions {
			signature := f.Name + "(" + joinParams(f, func(p abi.Param) string { return p.Name + ": " + string(p.Type) }) + ")"
			if f.Result != "" {
				signature += " -> " + string(f.Result)
			}
			w.line("| `%s` | %s | %s |", signature, f.Phase, f.Doc)
		}
	}
	w.line("\n## Constants\n\n| set | meaning | values |\n| --- | --- | --- |")
	for _, enum := range abi.Enums() {
		var values []string
		for i, value := range enum.Values {
			values = append(values, fmt.Sprintf("`%s` %d", value, enum.First+i))
		}
		w.line("| %s | %s | %s |", enum.Name, enum.Doc, strings.Join(values, ", "))
	}
}
