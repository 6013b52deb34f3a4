package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/trainhost/trainhost/host"
)

// sweepMeter shows a sweep's progress: as one bar on a terminal, and elsewhere as a line for each run and one now and then.
type sweepMeter struct {
	screen *console
	latest host.SweepProgress
	// lastLine is when a line was last printed. reasons holds those of the failures that were shown in full.
	lastLine time.Duration
	reasons  map[string]bool
}

func (m *sweepMeter) update(p host.SweepProgress) {
	m.latest = p
	switch {
	case m.screen.width != nil:
		m.screen.showStatus(withBar(describeSweep(p), p.Share, m.screen.width()-len("^C ")))
	case !p.IsChecking && p.Elapsed >= m.lastLine+lineInterval:
		m.lastLine = p.Elapsed
		fmt.Fprintf(m.screen, "%d%%  %s\n", min(int(100*p.Share), 99), describeSweep(p))
	}
}

func endedRuns(p host.SweepProgress) string {
	return fmt.Sprintf("%*d/%d", len(fmt.Sprint(p.Runs)), p.Finished+p.Diverged+p.Failed, p.Runs)
}

func describeSweep(p host.SweepProgress) string {
	if p.IsChecking {
		return fmt.Sprintf("checking %d runs", p.Runs)
	}
	text := fmt.Sprintf("runs %s  %d running", endedRuns(p), p.Running)
	if p.Diverged > 0 {
		text += fmt.Sprintf("  %d diverged", p.Diverged)
	}
	if p.Failed > 0 {
		text += fmt.Sprintf("  %d failed", p.Failed)
	}
	if p.Left > 0 {
		text += "  " + formatDuration(p.Left) + " left"
	}
	return text
}

// runEnded leaves a line on a terminal only for a failure, since the table has the rest.
func (m *sweepMeter) runEnded(r host.SweepRun) {
	hasFailed := r.Err != nil && !r.Diverged
	if m.screen.width != nil && !hasFailed {
		return
	}
	line := fmt.Sprintf("run %s  %s", endedRuns(m.latest), strings.Join(r.Settings, " "))
	switch {
	case r.Diverged:
		line += fmt.Sprintf("  diverged at step %d", r.Step)
	case hasFailed:
		line += "  failed: " + m.abridge(r.Err.Error())
	case r.Test != nil:
		for name, value := range scores(r.Test) {
			line += fmt.Sprintf("  test %s %s", name, value)
		}
	}
	m.lastLine = m.latest.Elapsed
	fmt.Fprintln(m.screen, line)
}

// abridge gives a reason that has come before, such as a plugin's backtrace, only its first line.
func (m *sweepMeter) abridge(reason string) string {
	if m.reasons[reason] {
		first, _, _ := strings.Cut(reason, "\n")
		return first
	}
	if m.reasons == nil {
		m.reasons = map[string]bool{}
	}
	m.reasons[reason] = true
	return strings.ReplaceAll(reason, "\n", "\n  ")
}
