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

// Component is the outcome for one layer, loss, metric, optimizer or method.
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
	// Warning is set for a check that did not fail, but saw something that is often a mistake.
	Warning *Warning `json:"warning,omitempty"`
}

// Warning is a finding that may be meant.
type Warning struct {
	// Variant is the first setting that showed it, or empty for the examples.
	Variant string `json:"variant,omitempty"`
	Got     string `json:"got"`
	Fix     string `json:"fix"`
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
	warnings := 0
	for _, c := range r.Components {
		c.write(&text)
		for _, check := range c.Checks {
			counts[check.Status]++
			if check.Warning != nil {
				warnings++
			}
		}
	}
	fmt.Fprintf(&text, "%s: %d passed, %d failed, %d skipped", safetext.Line(r.Module), counts[Passed], counts[Failed], counts[Skipped])
	if warnings > 0 {
		fmt.Fprintf(&text, ", %d with a warning", warnings)
	}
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
		if w := check.Warning; w != nil {
			line("warning", strings.TrimSuffix(check.Name+", with "+w.Variant, ", with "))
			line("", "got:      "+w.Got)
			line("", "fix:      "+w.Fix)
		}
		if check.Status == Failed {
			line("FAILED", strings.TrimSuffix(check.Name+", with "+check.Variant, ", with "))
			line("", "expected: "+check.Expected)
			// A traceback has several lines. Indented, none can pass for one of the report's.
			line("", "got:      "+strings.ReplaceAll(check.Got, "\n", "\n"+strings.Repeat(" ", 22)))
			line("", "fix:      "+check.Fix)
		}
	}
	text.WriteByte('\n')
}
