package host_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// expectation is a case's expected.json.
type expectation struct {
	Losses     []float64
	EvalLoss   *float64 `json:"eval_loss"`
	Rtol, Atol float64
}

func (e expectation) compare(t *testing.T, what string, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", what, len(got), len(want))
	}
	for i := range want {
		if tolerance := e.Atol + e.Rtol*math.Abs(want[i]); !(math.Abs(got[i]-want[i]) <= tolerance) {
			t.Errorf("%s[%d] is %.7g, want %.7g within %.2g", what, i, got[i], want[i], tolerance)
			return
		}
	}
}

func TestReferenceCases(t *testing.T) {
	jobs, _ := filepath.Glob("../testdata/reference/cases/*/job.yaml")
	if len(jobs) == 0 {
		t.Fatal("found no reference cases")
	}
	const sampled = 8
	for i, path := range jobs {
		for _, device := range []string{"cpu", "reference"} {
			t.Run(filepath.Base(filepath.Dir(path))+"/"+device, func(t *testing.T) {
				if device == "reference" && i%sampled != 0 {
					tooltest.NeedThorough(t)
				}
				t.Parallel()
				checkCase(t, filepath.Dir(path), device)
			})
		}
	}
}

func checkCase(t *testing.T, dir, device string, overrides ...host.Override) {
	job := loadJob(t, filepath.Join(dir, "job.yaml"), append(overrides, host.SetValue("test", "strategy.device", device),
		host.SetValue("test", "data.test", filepath.Join(dir, "data.safetensors")))...)
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	checkRun(t, dir, device, result.Dir, result.Test.Loss)
}

// checkRun compares a run of the case in dir with what the case expects.
func checkRun(t *testing.T, dir, device, runDir string, testLoss float64) {
	var expected expectation
	if err := json.Unmarshal(readFile(t, dir, "expected.json"), &expected); err != nil {
		t.Fatal(err)
	}
	got, want := readTensors(t, runDir, "model.safetensors"), readTensors(t, dir, "expected.safetensors")
	names := slices.Sorted(maps.Keys(want))
	if gotNames := slices.Sorted(maps.Keys(got)); !slices.Equal(gotNames, names) {
		t.Fatalf("the model has %v, want %v", gotNames, names)
	}
	for _, name := range names {
		switch g, w := got[name], want[name]; {
		case !g.Type().Equal(w.Type()):
			t.Errorf("%s is %v, want %v", name, g.Type(), w.Type())
		case w.DType.IsInt() && !bytes.Equal(g.Data, w.Data):
			t.Errorf("%s is %v, want %v", name, g.Float64s(), w.Float64s())
		default:
			expected.compare(t, name, g.Float64s(), w.Float64s())
		}
	}
	expected.compare(t, "the loss", loggedLosses(t, runDir), expected.Losses)
	if expected.EvalLoss != nil {
		expected.compare(t, "the evaluation's loss", []float64{testLoss}, []float64{*expected.EvalLoss})
		expected.compare(t, "the saved model's loss", []float64{savedLoss(t, runDir, dir, device)}, []float64{*expected.EvalLoss})
	}
}

// savedLoss does what `trainhost eval` does.
func savedLoss(t *testing.T, runDir, caseDir, device string) float64 {
	t.Helper()
	model, err := host.Open(t.Context(), runDir, host.OpenOptions{Device: device})
	if err != nil {
		t.Fatal(err)
	}
	defer model.Close()
	result, err := model.Evaluate(t.Context(), filepath.Join(caseDir, "data.safetensors"))
	if err != nil {
		t.Fatal(err)
	}
	return result.Loss
}

// loggedLosses requires one record with a loss for each step, in order.
func loggedLosses(t *testing.T, dir string) (losses []float64) {
	t.Helper()
	for line := range bytes.Lines(readFile(t, dir, "metrics.jsonl")) {
		var record struct {
			Step int
			Loss *float64
		}
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if record.Loss != nil {
			if losses = append(losses, *record.Loss); record.Step != len(losses) {
				t.Fatalf("loss number %d is logged for step %d", len(losses), record.Step)
			}
		}
	}
	return losses
}

func readFile(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func readTensors(t *testing.T, dir, name string) map[string]*tensor.Tensor {
	t.Helper()
	tensors, err := safetensors.Read(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return tensors
}
