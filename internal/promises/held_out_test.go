package promises

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
)

func TestStoredRunsKeepTheirSplitAndTheirPredictions(t *testing.T) {
	for _, release := range must(filepath.Glob("testdata/releases/*")) {
		for _, data := range []string{"table/rows.csv", "text/words.txt"} {
			folder := filepath.Join(release, filepath.Dir(data))
			unpack := func(t *testing.T) (dir, source string) {
				dir = unpackRun(t, release, folder)
				source = filepath.Join(dir, filepath.Base(data))
				if err := os.WriteFile(source, must(os.ReadFile(filepath.Join(release, data))), 0o644); err != nil {
					t.Fatal(err)
				}
				return dir, source
			}
			name := filepath.Base(release) + "/" + filepath.Dir(data)
			t.Run(name+"/resume", func(t *testing.T) {
				dir, _ := unpack(t)
				options := host.Options{Dir: dir, Resume: true}
				// The first resume writes the run in today's formats, and the second reads those.
				must(host.Train(t.Context(), must(host.LoadJob(host.RunJobFile(dir), host.Set("train.epochs=3"))), options))
				train(t, host.RunJobFile(dir), options, readMetrics(t, filepath.Join(folder, "whole-run.jsonl")), host.Set("train.epochs=4"))
			})
			t.Run(name+"/init", func(t *testing.T) {
				dir, _ := unpack(t)
				job := must(host.LoadJob(host.RunJobFile(dir), host.Set("train.steps=0"), host.Set("train.seed=99"),
					host.Set("data.encoding=windows-1252"), host.SetValue("--init", "train.init", filepath.Join(dir, "model.safetensors"))))
				got := must(host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})).Test.Loss
				want := readMetrics(t, filepath.Join(dir, "metrics.jsonl")).testLoss
				// A text's last characters are now scored too.
				if !(math.Abs(got-want) <= 10*tolerance*want) {
					t.Errorf("the test loss is %v, but was %v", got, want)
				}
			})
			t.Run(name+"/model", func(t *testing.T) {
				dir, source := unpack(t)
				model := must(host.Open(t.Context(), dir, host.OpenOptions{}))
				defer model.Close()
				got, want := must(model.Evaluate(t.Context(), "")).Loss, readMetrics(t, filepath.Join(dir, "metrics.jsonl")).testLoss
				if !(math.Abs(got-want) <= tolerance*want) {
					t.Errorf("the test loss is %v, but was %v", got, want)
				}
				predicted := filepath.Join(t.TempDir(), "predictions.safetensors")
				must(model.PredictFile(t.Context(), source, predicted))
				comparePredictions(t, predicted, filepath.Join(folder, "predictions.safetensors"))
			})
		}
	}
}

func comparePredictions(t *testing.T, path, recorded string) {
	got, want := must(safetensors.Read(path))["y"], must(safetensors.Read(recorded))["y"]
	if !got.Shape.Equal(want.Shape) {
		t.Fatalf("the predictions have the shape %v, but had %v", got.Shape, want.Shape)
	}
	for i := range want.Shape.Size() {
		if !(math.Abs(got.At(i)-want.At(i)) <= tolerance) {
			t.Fatalf("prediction %d is %v, but was %v", i, got.At(i), want.At(i))
		}
	}
}
