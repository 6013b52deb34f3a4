package job

import (
	"fmt"
	"strings"
	"testing"
)

// numbered repeats a pattern, with the count in the place of N.
func numbered(count int, pattern string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.ReplaceAll(pattern, "N", fmt.Sprint(i)))
	}
	return text.String()
}

func TestWhatWouldTakeQuadraticTimeIsRefused(t *testing.T) {
	var indented string
	for depth := range 70 {
		indented += strings.Repeat(" ", depth) + "x-a:\n"
	}
	for _, c := range []struct{ text, want string }{
		{numbered(100_000, "x-N: 1\n"), "job.yaml:20004: the job has too many keys"},
		{"x-a:\n" + numbered(21_000, "  &aN kN: 1\n"), "too many keys"},
		{numbered(3, "x-N:\n"+numbered(12_000, "  kN: 1\n")), "too many keys"},
		{numbered(6000, "x-N:\n"), "empty values"},
		{"x-a:\n" + numbered(6000, "- &aN\n"), "empty values"},
		{"x-a: {" + numbered(3000, "aN, bN: , ") + "}", "empty values"},
		{"x-" + strings.Repeat("a", 600) + ": {" + strings.Repeat("b", 600) + ": [1]}", "more than 1024 bytes"},
		{`x-a: "` + strings.Repeat("a\t", 300) + `"`, "job.yaml:8: this line has more than 256 tabs"},
		{strings.Repeat("---\n", 100), "a job file has one"},
		{indented, "nested more than 64 deep"},
	} {
		if _, err := bound(small + c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestTooManyLayersAreRefused(t *testing.T) {
	_, err := bound(strings.Replace(small, "model:\n", "model:\n"+strings.Repeat("  - norm\n", 50_000), 1))
	equal(t, strings.Contains(fmt.Sprint(err), "the model has 50003 layers, and may have at most 50000"), true)
}

func TestALargeJobIsRead(t *testing.T) {
	layers := numbered(6000, "- type: norm\n  name: lN\n  axis:\n  - 1\n  clipping:\n    rmax: 2\n")
	weights := "{" + numbered(25_000, "cN: 2, ") + "}"
	j := mustBind(t, "model:\n"+layers+"loss: {type: mse, host: {class_weights: "+weights+"}}\noptimizer: sgd\ndata: {train: shapes}\n")
	equal(t, []int{len(j.Model), len(j.Losses[0].Weighting.Weights)}, []int{6000, 25_000})
}
