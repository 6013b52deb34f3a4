package host_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// trainUntil cancels the run after the step last, if it gets there.
func trainUntil(t *testing.T, job *host.Job, options host.Options, last int64) error {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options.Progress = func(p host.Progress) {
		if p.Step == last {
			cancel()
		}
	}
	_, err := host.Train(ctx, job, options)
	return err
}

func expectInReport(t *testing.T, dir string, parts ...string) {
	t.Helper()
	page := string(readFile(t, dir, "report.html"))
	for _, part := range parts {
		if !strings.Contains(page, part) {
			t.Errorf("the report lacks %q", part)
		}
	}
}

// expectEventsLikeMetrics reads the events with TensorBoard, and compares them with metrics.jsonl.
func expectEventsLikeMetrics(t *testing.T, python tooltest.Python, dir string, steps int) {
	t.Helper()
	got, want := map[string][][2]float32{}, map[string][][2]float32{}
	if err := json.Unmarshal(python.Run(t, "testdata/read_events.py", dir), &got); err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(readFile(t, dir, "metrics.jsonl")) {
		var record map[string]float32
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		for key, value := range record {
			want[key] = append(want[key], [2]float32{record["step"], value})
		}
	}
	delete(want, "step")
	delete(got, "rows_per_second")
	delete(got, "training_seconds")
	if !reflect.DeepEqual(got, want) || len(got["loss"]) != steps || len(got["test_accuracy"]) == 0 {
		t.Errorf("TensorBoard reads %v\nand the metrics have %v", got, want)
	}
}

func TestTensorBoardReadsTheEvents(t *testing.T) {
	python, dir := tooltest.NeedPython(t, "tensorboard"), t.TempDir()
	job := tinyJob(t, "train.steps=20", "train.checkpoint_every=10")
	if err := trainUntil(t, job, host.Options{Dir: dir}, 15); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	expectEventsLikeMetrics(t, python, dir, 15)

	events, _ := filepath.Glob(filepath.Join(dir, "events.out.tfevents.*"))
	torn := int64(len(readFile(t, dir, filepath.Base(events[0]))) - 7)
	if err := cmp.Or(os.Truncate(events[0], torn), trainUntil(t, job, host.Options{Dir: dir, Resume: true}, -1)); err != nil {
		t.Fatal(err)
	}
	expectEventsLikeMetrics(t, python, dir, 20)
}

func TestAResumeRebuildsTheReport(t *testing.T) {
	dir := t.TempDir()
	resume := func(steps string) {
		if _, err := host.Train(t.Context(), tinyJob(t, "train.steps="+steps), host.Options{Dir: dir, Resume: true}); err != nil {
			t.Fatal(err)
		}
		expectInReport(t, dir, "<title>step 3: ", "<title>step "+steps+": ", "classes, after step "+steps, "<td>stock</td>")
	}
	resume("6")
	resume("9")
	resume("9")
	if err := os.Remove(filepath.Join(dir, "report.html")); err != nil {
		t.Fatal(err)
	}
	resume("9")
}

func TestReportTellsHowTheRunEnded(t *testing.T) {
	const frozen = `model=[{type: dense, name: fixed, units: 5, trainable: false}, {type: dense, units: 3}]`
	const diverges = "optimizer.learning_rate={type: piecewise_constant_decay, boundaries: [1], values: [0.1, 3e38]}"
	for name, c := range map[string]struct {
		sets  []string
		last  int64
		parts []string
	}{
		"finished": {[]string{frozen}, -1, []string{
			"2,048 test labels in 3 classes, after step 9", "<b>43</b>18 trained",
			`<td>fixed</td><td>dense</td><td>stock</td><td class="whole">N × 5</td><td class="number">25</td><td>yes</td>`,
		}},
		"interrupted": {[]string{`data={train: "random:4:3"}`}, 1, []string{"<b>1</b>of 9", "<dd>none</dd>"}},
		"failed":      {[]string{diverges, "loss.reduction=sum"}, -1, []string{"is not finite at step 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			err := trainUntil(t, tinyJob(t, append(c.sets, "train.steps=9")...), host.Options{Dir: dir}, c.last)
			if (err == nil) != (name == "finished") {
				t.Fatalf("the error is %v", err)
			}
			expectInReport(t, dir, append(c.parts, `class="outcome `+name)...)
		})
	}
}

func TestARunSurvivesAReportThatCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	block := func(host.Progress) { _ = os.MkdirAll(filepath.Join(dir, "report.html", "in the way"), 0o777) }
	if _, err := host.Train(t.Context(), tinyJob(t, "train.steps=1"), host.Options{Dir: dir, Progress: block}); err != nil {
		t.Fatal(err)
	}
	if drafts, _ := filepath.Glob(filepath.Join(dir, "*.tmp")); len(drafts) > 0 {
		t.Errorf("the run left %q", drafts)
	}
}
