package conformance

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/safetext"
)

// Report is the outcome of the suite for one module.
type Report struct {
	Module string `json:"module"`
	SHA256 string `json:"sha256"`
	// Passed says that no check failed.
	Passed     bool        `json:"passed"`
	Components []Component `json:"components"`
}

// Component is the outcome for one layer, loss, metric or optimizer.
type Component struct {
	Name string   `json:"name"`
	Kind abi.Kind `json:"kind"`
	// Variants lists the settings that were checked besides the examples, such as "use_bias=false".
	Variants []string `json:"variants,omitempty"`
	// Untested lists the settings that were not, each with the reason.
	Untested []string `json:"untested,omitempty"`
	Checks   []Check  `json:"checks"`
}

// Status is how a check ended.
type Status string

// A check fails if it does for any variant, and is skipped if it applies to none.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Check is the outcome of one check. Each text is one line that is safe to show on a terminal.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason says why the check was skipped.
	Reason string `json:"reason,omitempty"`
	// Variant is the first setting that failed, or empty for the examples.
	Variant string `json:"variant,omitempty"`
	// Expected, Got and Fix explain a failure.
	Expected string `json:"expected,omitempty"`
	Got      string `json:"got,omitempty"`
	Fix      string `json:"fix,omitempty"`
}

func (c Component) count(status Status) (count int) {
	for _, check := range c.Checks {
		if check.Status == status {
			count++
		}
	}
	return count
}

// String returns the report as `trainhost plugin test` prints it.
func (r Report) String() string {
	var text strings.Builder
	counts := map[Status]int{}
	for _, c := range r.Components {
		c.write(&text)
		for _, check := range c.Checks {
			counts[check.Status]++
		}
	}
	fmt.Fprintf(&text, "%s: %d passed, %d failed, %d skipped", safetext.Line(r.Module), counts[Passed], counts[Failed], counts[Skipped])
	return text.String()
}

func (c Component) write(text *strings.Builder) {
	line := func(label string, items ...string) {
		if len(items) > 0 {
			fmt.Fprintf(text, "  %-9s %s\n", label, strings.Join(items, ", "))
		}
	}
	var passed, reasons []string
	skipped := map[string][]string{}
	for _, check := range c.Checks {
		switch check.Status {
		case Passed:
			passed = append(passed, check.Name)
		case Skipped:
			if skipped[check.Reason] == nil {
				reasons = append(reasons, check.Reason)
			}
			skipped[check.Reason] = append(skipped[check.Reason], check.Name)
		}
	}
	fmt.Fprintf(text, "%s (%s)\n", c.Name, c.Kind)
	line("variants", c.Variants...)
	for _, untested := range c.Untested {
		line("untested", untested)
	}
	line("passed", passed...)
	for _, reason := range reasons {
		line("skipped", strings.Join(skipped[reason], ", ")+": "+reason)
	}
	for _, check := range c.Checks {
		if check.Status == Failed {
			line("FAILED", strings.TrimSuffix(check.Name+", with "+check.Variant, ", with "))
			line("", "expected: "+check.Expected)
			line("", "got:      "+check.Got)
			line("", "fix:      "+check.Fix)
		}
	}
	text.WriteByte('\n')
}
