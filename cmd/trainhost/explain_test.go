package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestKernelRowsGroupEqualLoopsAndIndentTheirBodies(t *testing.T) {
	loop := func(scope string, turns float64, inner string) []host.ExplainedKernel {
		return []host.ExplainedKernel{
			{Name: "scan", Scopes: []string{scope}},
			{Name: "if", Depth: 1, Turns: turns},
			{Name: inner, Depth: 2, Turns: turns},
			{Name: "loop", Depth: 1, Turns: turns},
		}
	}
	outside := []host.ExplainedKernel{{Name: "loop"}}
	var got []string
	for _, row := range kernelRows(slices.Concat(loop("a", 4096, "matmul"), outside, loop("b", 4096, "conv"), loop("c", 4096, "matmul"))) {
		got = append(got, strings.Join(slices.Concat(row[:3], row[4:5]), "|"))
	}
	want := []string{
		"COUNT|TURNS|KERNEL|SCOPES",
		"2||scan|a c", "2|4096|  if|", "2|4096|    matmul|", "2|4096|  loop|",
		"1||loop|",
		"1||scan|b", "1|4096|  if|", "1|4096|    conv|", "1|4096|  loop|",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if header := kernelRows(outside)[0]; slices.Contains(header, "TURNS") {
		t.Errorf("a step without bodies has the columns %v", header)
	}
}
