package report

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/format/tfevents"
)

var origin = time.Unix(1.7e9, 0)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *os.Root {
	dir, err := os.OpenRoot(path)
	check(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

// start begins a recorder in dir, whose metrics.jsonl it gives those lines.
func start(t testing.TB, dir string, lines ...string) *Recorder {
	path := filepath.Join(dir, "metrics.jsonl")
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o666))
	r := NewRecorder(open(t, dir))
	t.Cleanup(func() { _ = r.Close() })
	r.Begin(origin, 0)
	return r
}

func stepLines(first, last int) (lines []string) {
	for step := first; step <= last; step++ {
		lines = append(lines, fmt.Sprintf(`{"step": %d, "loss": %[1]d.5}`+"\n", step))
	}
	return lines
}

// feed adds a line a second, with 10 rows each.
func feed(r *Recorder, lines ...string) {
	for i, line := range lines {
		r.Add([]byte(line), origin.Add(time.Duration(i+1)*time.Second), int64(10*(i+1)))
	}
}

func onlyEventFile(t *testing.T, dir string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*events*"))
	if len(paths) != 1 {
		t.Fatalf("the event files are %q", paths)
	}
	return paths[0]
}

// points returns "STEP:VALUE" by tag.
func points(t *testing.T, dir string) map[string][]string {
	t.Helper()
	file, err := os.Open(onlyEventFile(t, dir))
	check(t, err)
	defer file.Close()
	found, reader := map[string][]string{}, tfevents.NewReader(file)
	for e, ok := reader.Next(); ok; e, ok = reader.Next() {
		for _, s := range e.Scalars {
			found[s.Tag] = append(found[s.Tag], fmt.Sprint(e.Step, ":", s.Value))
		}
	}
	return found
}

func TestEveryNumberIsAScalarWhileTheRunGoesOn(t *testing.T) {
	dir := t.TempDir()
	feed(start(t, dir),
		`{"step": 1, "skipped": true, "loss_scale": 8}`+"\n",
		`{"step": 1, "loss": 2.5, "loss_scale": 4, "a\", \u003cb\\/c": null}`+"\n",
		`{"step": 1, "epoch": 1, "test_loss": 1e-07}`+"\n",
		`{"step": 2, "loss": -1, "loss_scale": 4}`+"\n")
	want := map[string][]string{
		"loss": {"1:2.5", "2:-1"}, "loss_scale": {"1:4", "2:4"}, "skipped": {"1:1"}, `a", <b\/c`: {"1:NaN"},
		"epoch": {"1:1"}, "test_loss": {"1:1e-07"}, Speed: {"1:10", "2:10"}, Seconds: {"1:2", "2:3"},
	}
	if got := points(t, dir); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestResumeLogsEachStepOnce(t *testing.T) {
	series := func(last int, format string) (points []string) {
		for step := 1; step <= last; step++ {
			points = append(points, fmt.Sprintf(format, step))
		}
		return points
	}
	for _, kept := range []float64{1, 0.99, 0.4, 0.01, 0} {
		dir := t.TempDir()
		first := start(t, dir)
		feed(first, stepLines(1, 15)...)
		check(t, first.Close())
		old := onlyEventFile(t, dir)
		info, err := os.Stat(old)
		check(t, err)
		check(t, os.Truncate(old, int64(kept*float64(info.Size()))))
		check(t, os.WriteFile(filepath.Join(dir, draftName), []byte("left by a kill"), 0o666))

		second := start(t, dir, stepLines(1, 10)...)
		feed(second, stepLines(11, 20)...)
		check(t, second.Close())
		got := points(t, dir)
		if !slices.Equal(got["loss"], series(20, "%d:%[1]d.5")) || len(second.Curves[0].Spans) != 20 {
			t.Errorf("with %v of the file kept, the losses are %v and %v", kept, got["loss"], second.Curves[0].Spans)
		}
		if kept > 0.9 && !slices.Equal(got[Seconds], series(20, "%d:%[1]d")) {
			t.Errorf("with %v of the file kept, the seconds are %v", kept, got[Seconds])
		}
		if now := onlyEventFile(t, dir); now <= old {
			t.Errorf("a running TensorBoard would not go on from %s to %s", old, now)
		}
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	r, now := start(t, t.TempDir()), origin
	line := []byte(`{"step": 7, "loss": 2.3025851, "learning_rate": 0.001, "bn/mean": -1.2345678e-05}` + "\n")
	steps := func() {
		for range 2 * maxSpans {
			now = now.Add(speedWindow)
			r.Add(line, now, 1)
		}
	}
	if allocations := testing.AllocsPerRun(2, steps); allocations > 0 {
		t.Errorf("%v allocations in %d steps", allocations, 2*maxSpans)
	}
}

func TestCurvesStaySmallAndKeepSpikes(t *testing.T) {
	const steps = 100_001
	var c Curve
	for step := range int64(steps) {
		c.Add(step+1, map[int64]float64{777: 9, 778: math.NaN(), 90_000: -4}[step])
	}
	whole := c.Spans[0]
	for _, span := range c.Spans[1:] {
		whole = whole.merge(span)
	}
	if want := (Span{1, steps, steps - 1, 5, -4, 9}); whole != want || len(c.Spans) > maxSpans || len(c.Spans) < maxSpans/2 {
		t.Errorf("%d spans make %v, want %v", len(c.Spans), whole, want)
	}
}

func TestAnUnwritableDirectoryCostsOnlyTheEvents(t *testing.T) {
	dir := open(t, t.TempDir())
	check(t, dir.Close())
	r := NewRecorder(dir)
	feed(r, stepLines(1, 3)...)
	if err := r.Close(); err == nil || len(r.Curves[0].Spans) != 3 {
		t.Errorf("got %v and %v", err, r.Curves[0])
	}
}

func BenchmarkStep(b *testing.B) {
	r, line := start(b, b.TempDir()), []byte(`{"step": 123456, "loss": 2.3025851, "learning_rate": 0.001}`+"\n")
	b.ReportAllocs()
	for b.Loop() {
		r.Add(line, time.Now(), 1)
	}
}

func BenchmarkResumeAfterAMillionSteps(b *testing.B) {
	dir := b.TempDir()
	check(b, start(b, dir, stepLines(1, 1e6)...).Close())
	for b.Loop() {
		check(b, NewRecorder(open(b, dir)).Close())
	}
}
