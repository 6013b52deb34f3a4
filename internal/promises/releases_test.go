package promises

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/trainhost/trainhost/host"
)

// tolerance allows for another processor's rounding.
const tolerance = 1e-3

func TestWhatEarlierReleasesMadeStillWorks(t *testing.T) {
	releases := must(filepath.Glob("testdata/releases/*"))
	if len(releases) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, release := range releases {
		want := readMetrics(t, filepath.Join(release, "whole-run.jsonl"))
		t.Run(filepath.Base(release)+"/job and plugins", func(t *testing.T) {
			// The recorded test loss is that of statistics which were not refitted to the optimizer's evaluation weights.
			options := host.Options{Dir: filepath.Join(t.TempDir(), "run")}
			train(t, filepath.Join(release, "job.yaml"), options, want, host.Set("train.refit_statistics=false"))
		})
		t.Run(filepath.Base(release)+"/checkpoint", func(t *testing.T) {
			dir := unpackRun(t, release, release)
			first := int64(0)
			options := host.Options{Dir: dir, Resume: true, Progress: func(p host.Progress) {
				if first == 0 {
					first = p.Step
				}
			}}
			train(t, host.RunJobFile(dir), options, want, host.Set("train.steps=8"))
			if first != 5 {
				t.Errorf("the run went on at step %d, not after its checkpoint at step 4", first)
			}
		})
		t.Run(filepath.Base(release)+"/model", func(t *testing.T) {
			dir := unpackRun(t, release, release)
			model := must(host.Open(t.Context(), dir, host.OpenOptions{}))
			defer model.Close()
			got, want := must(model.Evaluate(t.Context(), "")).Loss, readMetrics(t, filepath.Join(dir, "metrics.jsonl")).testLoss
			if !(math.Abs(got-want) <= tolerance*want) {
				t.Errorf("the test loss is %v, but was %v", got, want)
			}
		})
		t.Run(filepath.Base(release)+"/plugin without an SDK", func(t *testing.T) {
			var losses []float64
			for _, overrides := range [][]host.Override{
				{host.Set("optimizer={type: sgd, learning_rate: 0.05}")},
				{host.Set("optimizer={type: plain_sgd, learning_rate: 0.05}"), host.AddPlugin(filepath.Join(release, "sgd-wat.wasm"))},
			} {
				job := must(host.LoadJob("", append(overrides, host.Set("data.train=random:8x8x1:10"), host.Set("train={steps: 3}"))...))
				losses = append(losses, must(host.Train(t.Context(), job, host.Options{Dir: filepath.Join(t.TempDir(), "run")})).Loss)
			}
			if !(math.Abs(losses[0]-losses[1]) <= tolerance*losses[0]) {
				t.Errorf("its loss is %v, and the stock sgd's %v", losses[1], losses[0])
			}
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type metrics struct {
	losses   []float64
	testLoss float64
}

func readMetrics(t *testing.T, path string) (m metrics) {
	for line := range bytes.Lines(must(os.ReadFile(path))) {
		var record map[string]float64
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		if loss, isStep := record["loss"]; isStep {
			m.losses = append(m.losses, loss)
		} else {
			m.testLoss = record["test_loss"]
		}
	}
	return m
}

func train(t *testing.T, path string, options host.Options, want metrics, overrides ...host.Override) {
	if _, err := host.Train(t.Context(), must(host.LoadJob(path, overrides...)), options); err != nil {
		t.Fatal(err)
	}
	got := readMetrics(t, filepath.Join(options.Dir, "metrics.jsonl"))
	if len(got.losses) != len(want.losses) {
		t.Fatalf("%d steps, want %d", len(got.losses), len(want.losses))
	}
	wanted := append(want.losses[:len(want.losses):len(want.losses)], want.testLoss)
	for i, loss := range append(got.losses, got.testLoss) {
		if !(math.Abs(loss-wanted[i]) <= tolerance*wanted[i]) {
			t.Fatalf("the losses are %v, but were %v", got, want)
		}
	}
}

// unpackRun copies the run directory in folder, and puts its release's modules back.
func unpackRun(t *testing.T, release, folder string) string {
	dir := filepath.Join(t.TempDir(), "run")
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(folder, "run"))); err != nil {
		t.Fatal(err)
	}
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	modules := map[string][]byte{"stock.wasm": must(decoder.DecodeAll(must(os.ReadFile(filepath.Join(release, "stock.wasm.zst"))), nil))}
	for _, path := range must(filepath.Glob(filepath.Join(release, "*.wasm"))) {
		modules[filepath.Base(path)] = must(os.ReadFile(path))
	}
	if err := os.Mkdir(filepath.Join(dir, "plugins"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, wasm := range modules {
		if err := os.WriteFile(filepath.Join(dir, "plugins", name), wasm, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
