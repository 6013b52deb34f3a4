package main

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	barInterval  = 100 * time.Millisecond
	lineInterval = 5 * time.Second
	// A run with more epochs than this shows an evaluation only every lineInterval. The metrics file has them all.
	mostEpochLines = 100
	// The loss shown is smoothed over about lossWindow steps. A short run has at least fewestWindows, or its loss would lag far behind.
	lossWindow, fewestWindows = 20, 20

	narrowestBar, widestBar = 10, 30
)

// meter shows a run's progress: as a bar on a terminal, and as a line now and then elsewhere.
type meter struct {
	screen             *console
	loss               float64
	nextShow, nextTest time.Duration
}

func newMeter(screen *console) *meter { return &meter{screen: screen} }

func (m *meter) update(p host.Progress) {
	if p.Test != nil || p.Validation != nil {
		if p.Epochs <= mostEpochLines || p.Elapsed >= m.nextTest {
			m.nextTest = p.Elapsed + lineInterval
			fmt.Fprintln(m.screen, describeTest(p))
		}
		return
	}
	window := min(lossWindow, max(p.Steps/fewestWindows, 1))
	m.loss += (p.Loss - m.loss) / float64(min(p.Step-p.FirstStep, window))
	if p.Elapsed < m.nextShow {
		return
	}
	if m.screen.width == nil {
		m.nextShow = p.Elapsed + lineInterval
		fmt.Fprintln(m.screen, strings.Join(m.describe(p), "  "))
	} else {
		m.nextShow = p.Elapsed + barInterval
		m.screen.showStatus(m.bar(p, m.screen.width()-len("^C ")))
	}
}

func position(p host.Progress) (epoch, step string) {
	of := func(n, total int64) string { return fmt.Sprintf("%*d/%d", len(fmt.Sprint(total)), n, total) }
	return "epoch " + of(int64(p.Epoch), int64(p.Epochs)), "step " + of(p.Step, p.Steps)
}

func describeTest(p host.Progress) string {
	epoch, step := position(p)
	split, evaluation := "test", p.Test
	if evaluation == nil {
		split, evaluation = "validation", p.Validation
	}
	line := epoch + "  " + step
	for name, value := range scores(evaluation) {
		line += fmt.Sprintf("  %s %s %s", split, name, value)
	}
	return line
}

// scores yields the name and the value of all that an evaluation holds.
func scores(test *host.Evaluation) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		if !test.NoLoss && !yield("loss", formatLoss(test.Loss)) {
			return
		}
		if !math.IsNaN(test.Perplexity) && !yield("perplexity", formatLoss(test.Perplexity)) {
			return
		}
		if !math.IsNaN(test.Accuracy) && !yield("accuracy", fmt.Sprintf("%.4f", test.Accuracy)) {
			return
		}
		if !math.IsNaN(test.MeanAbsoluteError) && !yield("mae", formatLoss(test.MeanAbsoluteError)) {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(test.PerLoss)) {
			if !yield(safetext.Line(name), formatLoss(test.PerLoss[name])) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(test.Metrics)) {
			if name != "accuracy" && name != "mae" && !yield(safetext.Line(name), formatLoss(test.Metrics[name])) {
				return
			}
		}
	}
}

// describe returns the epoch, step, loss, rate and time left. One step is too few to tell the last two.
func (m *meter) describe(p host.Progress) []string {
	epoch, step := position(p)
	parts := []string{epoch, step, "loss " + formatLoss(m.loss)}
	if p.Step-p.FirstStep == 1 || p.Elapsed == 0 {
		return parts
	}
	seconds := p.Elapsed.Seconds()
	left := time.Duration(min(seconds/float64(p.Step-p.FirstStep)*float64(p.Steps-p.Step)*1e9, math.MaxInt64/2))
	return append(parts, humanize.Comma(int64(math.Round(float64(p.Rows)/seconds)))+" rows/s", formatDuration(left)+" left")
}

// bar fits in width columns, if need be without the step, the epoch and the bar itself.
func (m *meter) bar(p host.Progress, width int) string {
	parts := m.describe(p)
	text := strings.Join(parts, "  ")
	for _, shorter := range [][]string{append([]string{parts[0]}, parts[2:]...), parts[2:]} {
		if len(text)+2+narrowestBar > width {
			text = strings.Join(shorter, "  ")
		}
	}
	return withBar(text, float64(p.Step)/float64(p.Steps), width)
}

// withBar puts a bar that is filled to share before the text, if both fit in width columns.
func withBar(text string, share float64, width int) string {
	// Whole fives keep the bar's length steady while the numbers beside it change.
	cells := min(width-len(text)-2, widestBar) / 5 * 5
	if cells < narrowestBar {
		return text[:max(min(len(text), width), 0)]
	}
	done := int(float64(cells) * share)
	return strings.Repeat("█", done) + strings.Repeat("░", cells-done) + "  " + text
}
