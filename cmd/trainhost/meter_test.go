package main

import (
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/trainhost/trainhost/host"
)

func progressAt(step int64) host.Progress {
	return host.Progress{Step: step, Steps: 12000, Epoch: 1, Epochs: 3, Loss: 0.5, Rows: step * 128, Elapsed: time.Duration(step) * time.Millisecond}
}

func TestPlainLinesAreRateLimited(t *testing.T) {
	var out strings.Builder
	m := newMeter(newConsole(&out))
	for step := range int64(6000) {
		m.update(progressAt(step + 1))
	}
	want := "epoch 1/3  step     1/12000  loss 0.5000\nepoch 1/3  step  5001/12000  loss 0.5000  128,000 rows/s  7.0s left\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestTheLossOfAShortRunDoesNotLag(t *testing.T) {
	m := newMeter(newConsole(&strings.Builder{}))
	for step := range int64(24) {
		p := progressAt(step + 1)
		p.Steps = 72
		if step < 6 {
			p.Loss = 5
		}
		m.update(p)
	}
	if m.loss < 0.5 || m.loss > 0.51 {
		t.Errorf("the loss is shown as %v, long after it fell to 0.5", m.loss)
	}
}

func TestBarFitsAnyWidth(t *testing.T) {
	m := &meter{loss: 0.5}
	for width := range 140 {
		if bar := m.bar(progressAt(6000), width); utf8.RuneCountInString(bar) > width {
			t.Errorf("%q is wider than %d", bar, width)
		}
	}
	if got, want := m.bar(progressAt(6000), 65), "█████░░░░░  epoch 1/3  loss 0.5000  128,000 rows/s  6.0s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLogLinesGoAboveTheStatus(t *testing.T) {
	var out strings.Builder
	screen := &console{out: &out, width: func() int { return 80 }}
	screen.showStatus("bar")
	screen.logger().Warn("careful")
	screen.showStatus("")
	if want := "bar\r     \rwarning: careful\nbar\r     \r"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestAValidationScoreGetsALine(t *testing.T) {
	var out strings.Builder
	p := progressAt(4000)
	p.Validation = &host.Evaluation{Loss: 0.25, Accuracy: 0.75, MeanAbsoluteError: math.NaN(), Perplexity: math.NaN()}
	newMeter(newConsole(&out)).update(p)
	if want := "epoch 1/3  step  4000/12000  validation loss 0.2500  validation accuracy 0.7500\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}
