package rundir

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func create(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dir.Discard)
	return dir
}

func TestRunsNeverShareADirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	first, second := create(t, ""), create(t, "")
	if _, err := Create(first.Path); !errors.Is(err, ErrInUse) || first.Path == second.Path {
		t.Errorf("got %v, and the paths %s and %s", err, first.Path, second.Path)
	}
}

func TestDiscardRemovesOnlyWhatTheRunMade(t *testing.T) {
	root := t.TempDir()
	dir := create(t, filepath.Join(root, "a", "b", "run"))
	first, _ := dir.WritePlugin("x/bn.wasm", nil)
	second, _ := dir.WritePlugin("y/BN.wasm", nil)
	if filepath.Base(first) != "bn.wasm" || filepath.Base(second) != "BN-2.wasm" {
		t.Errorf("the copies are %s and %s", first, second)
	}
	if err := errors.Join(dir.WriteJob(nil), dir.WriteModel(nil), os.WriteFile(filepath.Join(root, "a", "notes"), nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	dir.Discard()
	if left, _ := filepath.Glob(filepath.Join(root, "a", "*")); len(left) != 1 || filepath.Base(left[0]) != "notes" {
		t.Errorf("left %v", left)
	}
}

func TestRecordsAreJSON(t *testing.T) {
	dir := create(t, t.TempDir())
	m := dir.Metrics
	m.Begin(3)
	m.Int("epoch", 1)
	m.Float("loss", float64(float32(2.31)))
	m.Float("a\"\n", math.NaN())
	m.Flag("skipped")
	if err := errors.Join(m.End(), m.Close()); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(filepath.Join(dir.Path, metricsFile))
	if want := `{"step": 3, "epoch": 1, "loss": 2.31, "a\"\n": null, "skipped": true}` + "\n"; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func BenchmarkRecord(b *testing.B) {
	dir, err := Create(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer dir.Discard()
	for m := dir.Metrics; b.Loop(); {
		m.Begin(1000)
		m.Float("loss", 2.3456789)
		m.Float("learning_rate", 0.001)
		if err := m.End(); err != nil {
			b.Fatal(err)
		}
	}
}
