package compare

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func endedWith(step int64, loss float64) *checkpoint.State {
	scores := map[string]checkpoint.Number{"test_loss": checkpoint.Number(loss), "test_mae": checkpoint.Number(math.NaN())}
	return &checkpoint.State{Step: 30, End: &checkpoint.End{Test: &checkpoint.Evaluation{Step: step, Scores: scores}}}
}

func TestTheScoreIsThatOfTheSavedModel(t *testing.T) {
	const keepsBest = "train.early_stopping={keep_best: true}"
	losses := []float64{0.5, 0.25, 0.75}
	whole := stored{losses: losses}.records()
	const validated = `{"step": 20, "epoch": 2, "val_loss": 0.3}
{"step": 30, "epoch": 3, "val_loss": 0.4}
{"step": 30, "epoch": 3, "test_loss": 0.35}
`
	for name, test := range map[string]struct {
		run  stored
		want string
	}{
		"the last":              {stored{losses: losses, sets: []string{"train.early_stopping={keep_best: false}"}}, `[0.75,30,0]`},
		"the best":              {stored{losses: losses, sets: []string{keepsBest}, checkpoint: endedWith(20, 0.25)}, `[0.25,20,0]`},
		"without checkpoints":   {stored{losses: losses, sets: []string{keepsBest}}, `[0.25,20,0]`},
		"by validation":         {stored{metrics: validated, sets: []string{keepsBest}}, `[0.35,20,0.3]`},
		"a torn line after it":  {stored{metrics: whole + `{"step": 31, "lo`}, `[0.75,30,0]`},
		"zeros after it":        {stored{metrics: whole + "\x00\x00\x00"}, `[0.75,30,0]`},
		"its line torn":         {stored{metrics: whole[:len(whole)-9], checkpoint: endedWith(30, 0.75)}, `[0.75,30,0]`},
		"its line torn, at all": {stored{metrics: whole[:len(whole)-9]}, `[null,30,0]`},
		"cut short":             {stored{losses: losses[:2], checkpoint: endedWith(30, 0.75)}, `[0.75,30,0]`},
		"cut short, at all":     {stored{losses: losses[:1]}, `[null,20,0]`},
		"not finite":            {stored{metrics: `{"step": 30, "epoch": 1, "test_loss": null}`}, `[null,30,0]`},
		"being extended":        {stored{losses: losses, checkpoint: &checkpoint.State{Step: 30}}, `[null,null,0]`},
		"just being extended": {
			stored{losses: append(losses, 0.1), checkpoint: &checkpoint.State{Job: "shorter", Step: 30, End: &checkpoint.End{}}},
			`[null,null,0]`,
		},
	} {
		dir := folderOf(t, test.run)
		step := tensor.New(tensor.Int64, nil)
		step.Set(0, 20)
		tooltest.Check(t, safetensors.Write(filepath.Join(dir, "a", files.RunModel), map[string]*tensor.Tensor{"global_step": step}))
		r := compared(t, Options{}, dir).Results()[0]
		if got := keyOf([]any{r.TestLoss, r.ModelStep, r.Scores["val_loss"]}); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	const step = `{"step": 2, "loss": 1}` + "\n"
	for _, test := range [][3]string{
		{"metrics.jsonl", step + `{"step": 3, "lo` + "\n" + step, "metrics.jsonl is damaged: line 2 is not a whole JSON object"},
		{"metrics.jsonl", `{"step": 1}` + "\r" + step, "line 1 is not a JSON object"},
		{"metrics.jsonl", "step,loss\n", "line 1 is not a JSON object"},
		{"metrics.jsonl", `{"loss": 1}`, "line 1 has no whole number as its step"},
		{"metrics.jsonl", step + `{"step": 1}`, "line 2 goes back from step 2 to 1"},
		{"job.yaml", "a: [", "job.yaml:1"},
		{"job.yaml", "model: 3", "lacks the optimizer or the data"},
		{"job.yaml", strings.Repeat(" ", mostJobBytes+1), "job.yaml has more than 4 MiB"},
		{"conditions.json", "[]", "conditions.json is damaged"},
		{"encoding.json", "{}", "encoding.json: the data encoding is damaged"},
		{"failure.json", "{", "failure.json"},
	} {
		dir := folderOf(t, scored(1))
		writeFile(t, dir, "a/"+test[0], test[1])
		expectMistake(t, Options{}, dir, test[2])
	}
	dir := folderOf(t, scored(1))
	expectMistake(t, Options{}, filepath.Join(dir, "a", "job.yaml"), "is a file")
	expectMistake(t, Options{}, filepath.Join(dir, "b"), "cannot open")
	expectMistake(t, Options{}, t.TempDir(), "holds no run")
	tooltest.Check(t, os.Remove(filepath.Join(dir, "a", "job.yaml")))
	expectMistake(t, Options{}, dir, "has no job.yaml")
}

func TestEachRunIsFoundOnce(t *testing.T) {
	dir := folderOf(t, scored(1))
	scored(2, rate(1)).write(t, filepath.Join(dir, "more", "b"))
	scored(3, rate(2)).write(t, filepath.Join(dir, ".trash", "c"))
	writeFile(t, dir, "starting/run.lock", "")
	if os.Symlink(dir, filepath.Join(dir, "more", "back")) != nil || os.Symlink("a", filepath.Join(dir, "latest")) != nil {
		t.Log("the system makes no links")
	}
	c := compared(t, Options{}, filepath.Join(dir, "a"), dir, filepath.Join(dir, "more"), dir+"/more/../a/", dir+"/a/job.yaml")
	expectNote(t, c, "left out: job.yaml.", true)
	expectColumn(t, c, "run", "a", "more/b")
	expectNote(t, c, "1 run has not started", true)
	expectNote(t, c, "counted again", false)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Compare(ctx, []string{dir}, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancellation", err)
	}
}

func TestAnOlderRunsReportTellsThatItDiverged(t *testing.T) {
	older := func(r float64) stored { return scored(1, rate(r)).in(rundir.StateUnfinished) }
	dir := folderOf(t, older(1), older(2), older(3))
	writeFile(t, dir, "a/report.html", `<span class="outcome interrupted">`)
	writeFile(t, dir, "b/report.html", `<span class="outcome failed"><pre class="reason">the loss is &#43;Inf at step 31: training`)
	writeFile(t, dir, "c/report.html", `<span class="outcome failed"><pre class="reason">step 31: the disk is full`)
	expectColumn(t, compared(t, Options{}, dir), "status", "unfinished after step 30", "diverged at step 31", "failed after step 30")
}

func TestASweepsRunThatDivergedAtOnceHasItsSettings(t *testing.T) {
	dir := folderOf(t, scored(1, rate(0.1)), scored(2, rate(0.1), seed(1)), scored(0.5, rate(9)))
	tooltest.Check(t, rundir.WriteEarlyFailure(filepath.Join(dir, "d"), rundir.Failure{Diverged: true, Step: 1}))
	tooltest.Check(t, rundir.WriteEarlyFailure(filepath.Join(dir, "e"), rundir.Failure{Diverged: true, Step: 1}))
	rates, seeds := []string{"0.1", "9.0", "1e3"}, []string{"0", "1"}
	axes := []sweepdir.Axis{{Path: "optimizer.learning_rate", Values: rates}, {Path: "train.seed", Values: seeds}}
	manifest := sweepdir.Manifest{Threads: 1, Axes: axes}
	for i, name := range []string{"a", "b", "c", "d", "e", "f"} {
		manifest.Runs = append(manifest.Runs, sweepdir.Run{Dir: name, Values: []string{rates[i/2], seeds[i%2]}})
	}
	tooltest.Check(t, manifest.Write(dir))
	c := compared(t, Options{}, dir)
	expectColumn(t, c, "optimizer.learning_rate", "0.1", "9", "1000")
	expectColumn(t, c, "status", "", "1 of 2 diverged", "diverged at step 1")
	expectColumn(t, c, "run")
	expectNote(t, c, "1 run has not started", true)
	expectColumn(t, compared(t, Options{}, filepath.Join(dir, "c"), filepath.Join(dir, "d")), "status", "1 of 2 diverged")
}

func TestThePageIsOneFileOfText(t *testing.T) {
	const hostile = `"</title></svg><script>alert(1)</script>\e[2J\u202e"`
	timed := func(s *stored) { s.began = 100 }
	dir := folderOf(t,
		scored(1, "optimizer.type="+hostile, rate(0.001)).with(timed), scored(2, "optimizer.type="+hostile, rate(0.01)),
		scored(3, "optimizer.type="+hostile, rate(0.1)).in(rundir.StateDiverged), scored(4, "train.init=/home/ada/first/model.safetensors"))
	c, path := compared(t, Options{}, dir), filepath.Join(dir, "page.html")
	tooltest.Check(t, c.WritePage(path))
	tooltest.Check(t, c.WritePage(path))
	text, err := os.ReadFile(path)
	tooltest.Check(t, err)
	page := string(text)
	unwanted := regexp.MustCompile(`<script|\x1b|\x{202e}|href|src=|url\(|http:|https:|ada\b|NaN|Inf\b|ZgotmplZ|` + regexp.QuoteMeta(dir))
	if found := unwanted.FindString(page); found != "" {
		t.Errorf("the page has %q", found)
	}
	for _, part := range []string{"&lt;script&gt;", "test_loss by step", "test_loss by time", "learning_rate, log scale", ">×<"} {
		if !strings.Contains(page, part) {
			t.Errorf("the page lacks %q", part)
		}
	}
	if table := keyOf(c.Tables()); strings.Contains(table, `\u001b`) || strings.Contains(table, "\u202e") {
		t.Errorf("the table is not safe to show: %q", table)
	}
	writeFile(t, dir, "notes.html", "<!DOCTYPE html>\n<p>mine</p>\n")
	for _, name := range []string{"notes.html", "a/report.html", "a/conditions.json"} {
		if err := c.WritePage(filepath.Join(dir, name)); !errors.Is(err, files.ErrRefused) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
