package compare

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/format/tfevents"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const fixtureJob = `
plugins: [{path: plugins/stock.wasm, sha256: aaaaaaaaaa}]
model: [{type: dense, name: hidden, inputs: [input], units: 8}, {type: dense, name: logits, inputs: [hidden], units: 2}]
loss: {type: softmax_cross_entropy, reduction: mean}
optimizer: {type: adam, learning_rate: 0.001, beta_1: 0.9, weight_decay: 0}
data: {train: /home/ada/rows.csv, shuffle: true, validation_split: 0.2}
train: {batch_size: 32, epochs: 3, seed: 0}
`

const fixtureEncoding = `{"version": 2, "columns": [{"name": "x", "dtype": "float32", "shape": [%d], "input": true, "scale": 1},
	{"name": "y", "dtype": "float32", "shape": [1], "target": true, "labels": "values"%s}]%s}`

// stored describes a run directory for a test to write. Its epochs have 10 steps, which take a second.
type stored struct {
	sets []string
	// losses has the test loss after each epoch. The accuracy is 1 minus half of that.
	losses []float64
	// metrics replaces the file that follows from losses.
	metrics string
	// state defaults to finished.
	state      rundir.State
	conditions func(*rundir.Conditions)
	// isOlder leaves conditions.json out.
	isOlder bool
	// encoding defaults to one with an input of width 2.
	encoding   string
	checkpoint *checkpoint.State
	// began is in seconds. Without it the run has no event file.
	began int64
}

func scored(loss float64, sets ...string) stored {
	return stored{sets: sets, losses: []float64{loss + 0.5, loss + 0.25, loss}}
}

func testedOn(checksum, targets string) func(*rundir.Conditions) {
	return func(c *rundir.Conditions) {
		c.Test = &data.Identity{Rows: 50, Checksum: checksum, Targets: map[string]string{"y": targets}}
	}
}

// readFrom is testedOn for another source than the usual one.
func readFrom(origin, checksum, targets string) func(*rundir.Conditions) {
	return func(c *rundir.Conditions) {
		testedOn(checksum, targets)(c)
		c.TestOrigin = origin
	}
}

func (s stored) with(change func(*stored)) stored {
	change(&s)
	return s
}

func (s stored) in(state rundir.State) stored { return s.with(func(s *stored) { s.state = state }) }

func (s stored) under(change func(*rundir.Conditions)) stored {
	return s.with(func(s *stored) { s.conditions = change })
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	tooltest.Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
	tooltest.Check(t, os.WriteFile(path, []byte(text), 0o666))
}

func (s stored) write(t *testing.T, dir string) {
	t.Helper()
	var overrides []job.Override
	for _, set := range s.sets {
		overrides = append(overrides, job.Set(set))
	}
	settings, err := job.Settings("job", []byte(fixtureJob), overrides...)
	tooltest.Check(t, err)
	writeFile(t, dir, "job.yaml", keyOf(settings))
	writeFile(t, dir, "run.lock", "")
	writeFile(t, dir, "encoding.json", cmp.Or(s.encoding, fmt.Sprintf(fixtureEncoding, 2, "", "")))
	writeFile(t, dir, "metrics.jsonl", cmp.Or(s.metrics, s.records()))
	switch s.state {
	case "":
		writeFile(t, dir, "model.safetensors", "")
	case rundir.StateDiverged, rundir.StateFailed:
		writeFile(t, dir, "failure.json", keyOf(rundir.Failure{Diverged: s.state == rundir.StateDiverged, Step: 31}))
	}
	if !s.isOlder {
		conditions := rundir.Conditions{Threads: []int{1}, TestOrigin: "0"}
		testedOn("1111", "22")(&conditions)
		if s.conditions != nil {
			s.conditions(&conditions)
		}
		text, err := json.Marshal(conditions)
		tooltest.Check(t, err)
		writeFile(t, dir, "conditions.json", string(text))
	}
	if s.checkpoint != nil {
		state := *s.checkpoint
		state.Job = cmp.Or(state.Job, keyOf(settings))
		var file bytes.Buffer
		tooltest.Check(t, state.Encode(&file))
		writeFile(t, dir, "checkpoints/step-0000000000030.ckpt", file.String())
	}
	if s.began > 0 {
		writeFile(t, dir, "events.out.tfevents.1.trainhost", s.events())
	}
}

func (s stored) records() string {
	var text strings.Builder
	for epoch, loss := range s.losses {
		for step := 10*epoch + 1; step <= 10*epoch+10; step++ {
			fmt.Fprintf(&text, `{"step": %d, "loss": %g, "learning_rate": 0.1}`+"\n", step, loss)
		}
		fmt.Fprintf(&text, `{"step": %d, "epoch": %d, "test_loss": %g, "test_accuracy": %g}`+"\n", 10*epoch+10, epoch+1, loss, 1-loss/2)
	}
	return text.String()
}

func (s stored) events() string {
	file := tfevents.AppendStart(nil, time.Unix(s.began, 0))
	for epoch := range int64(len(s.losses)) {
		scalars := []tfevents.Scalar{{Tag: "rows_per_second", Value: 1}, {Tag: "training_seconds", Value: float32(epoch + 1)}}
		file = tfevents.Append(file, tfevents.Event{Time: time.Unix(s.began+epoch, 0), Step: 10*epoch + 10, Scalars: scalars})
	}
	return string(file)
}

// folderOf writes the runs as a, b, c and so on.
func folderOf(t *testing.T, runs ...stored) string {
	t.Helper()
	dir := t.TempDir()
	for i, s := range runs {
		s.write(t, filepath.Join(dir, string(rune('a'+i))))
	}
	return dir
}

func compared(t *testing.T, options Options, dirs ...string) *Comparison {
	t.Helper()
	c, err := Compare(t.Context(), dirs, options)
	tooltest.Check(t, err)
	return c
}

func comparing(t *testing.T, runs ...stored) *Comparison {
	t.Helper()
	return compared(t, Options{}, folderOf(t, runs...))
}

// expectColumn takes the cells of all tables, with a "|" between two tables.
func expectColumn(t *testing.T, c *Comparison, name string, want ...string) {
	t.Helper()
	var got []string
	for i, table := range c.Tables() {
		if i > 0 {
			got = append(got, "|")
		}
		for _, row := range table.Rows {
			if at := slices.Index(table.Head, name); at >= 0 {
				got = append(got, row[at])
			}
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q, in %q", name, got, want, c.Tables())
	}
}

func expectSettings(t *testing.T, c *Comparison, want ...string) {
	t.Helper()
	var got []string
	for _, column := range c.tables[0].columns {
		got = append(got, column.name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the settings shown are %q, want %q", got, want)
	}
}

func expectNote(t *testing.T, c *Comparison, part string, wanted bool) {
	t.Helper()
	notes := c.Notes()
	for _, table := range c.Tables() {
		notes = append(notes, table.Notes...)
	}
	if strings.Contains(strings.Join(notes, "\n"), part) != wanted {
		t.Errorf("want %q %t, and the notes are %q", part, wanted, notes)
	}
}

func expectMistake(t *testing.T, options Options, dir, part string) {
	t.Helper()
	_, err := Compare(t.Context(), []string{dir}, options)
	if _, isMistake := err.(*job.Error); !isMistake || !strings.Contains(err.Error(), part) { //nolint:errorlint // it is never wrapped
		t.Errorf("got %v, want a mistake with %q", err, part)
	}
}
