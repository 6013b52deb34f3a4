package stock_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

type tensors = map[string]*tensor.Tensor

// run trains a job whose paths name the given files, and counts the reports of progress.
func run(t *testing.T, job, device string, files map[string]tensors) (result host.Result, reports int, err error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		must(t, safetensors.Write(filepath.Join(dir, name+".safetensors"), content))
	}
	path := filepath.Join(dir, "job.yaml")
	must(t, os.WriteFile(path, []byte(job), 0o600))
	loaded, err := host.LoadJob(path, host.Set("strategy.device="+device))
	must(t, err)
	result, err = host.Train(t.Context(), loaded, host.Options{Dir: filepath.Join(dir, "run"), Progress: func(host.Progress) { reports++ }})
	return result, reports, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSkipsAreLogged(t *testing.T) {
	// The gradient is 6, which fits float16 from loss scale 2^13 down.
	const job = `{model: [` + zeroDense + `], loss: mse, optimizer: sgd, data: {train: data.safetensors}, train: {steps: 1, precision: mixed_float16}}`
	onDevices(t, "", func(t *testing.T, device string) {
		result, _, err := run(t, job, device, map[string]tensors{"data": {"x": floats(1, 1), "y": floats(1, 3)}})
		must(t, err)
		text, err := os.ReadFile(filepath.Join(result.Dir, "metrics.jsonl"))
		must(t, err)
		var got []string
		for line := range strings.Lines(string(text)) {
			var record map[string]any
			must(t, json.Unmarshal([]byte(line), &record))
			got = append(got, fmt.Sprint(record["step"], record["skipped"], record["loss_scale"], record["loss"]))
		}
		if want := "1 true 32768 <nil>; 1 true 16384 <nil>; 1 <nil> 8192 9"; strings.Join(got, "; ") != want {
			t.Errorf("the metrics are\n%swant %s", text, want)
		}
	})
}

func TestTheAverageStartsAfterTheFirstStepAndIsEvaluatedAndSaved(t *testing.T) {
	// Each step halves the weight: 8, 4, 2. The average goes 4, 3.
	const job = `{model: [{type: dense, units: 1, use_bias: false}], loss: mse,
		optimizer: {type: sgd, learning_rate: 0.25, use_ema: true, ema_momentum: 0.5},
		data: {train: data.safetensors, test: data.safetensors}, train: {epochs: 2, init: start.safetensors}}`
	onDevices(t, "", func(t *testing.T, device string) {
		files := map[string]tensors{"data": {"x": floats(1, 1), "y": floats(1, 0)}, "start": {"dense/kernel": floats(1, 8)}}
		result, _, err := run(t, strings.ReplaceAll(job, "\n\t\t", " "), device, files)
		must(t, err)
		saved, err := safetensors.Read(filepath.Join(result.Dir, "model.safetensors"))
		must(t, err)
		near(t, "the last step's loss and the test loss", []float64{result.Loss, result.Test.Loss}, []float64{4 * 4, 3 * 3}, 0)
		near(t, "the saved weight", saved["dense/kernel"].Float64s(), []float64{3}, 0)
		if len(saved) != 2 {
			t.Errorf("the saved model holds %d tensors, want the kernel and global_step", len(saved))
		}
	})
}

func TestAShortLastShardFailsBeforeTheFirstStep(t *testing.T) {
	const job = `{model: [{type: batch_norm, virtual_batch_size: 2}], loss: mse, optimizer: sgd, ` +
		`data: {train: data.safetensors, drop_remainder: %v}, train: {batch_size: 8}, strategy: {replicas: 2}}`
	files := map[string]tensors{"data": {"x": noise(1, 0, 1, 14, 2), "y": noise(2, 0, 1, 14, 2)}}
	if _, reports, err := run(t, fmt.Sprintf(job, false), "cpu", files); reports > 0 || err == nil || !strings.HasSuffix(err.Error(), undividedShard) {
		t.Errorf("got %v after %d steps", err, reports)
	}
	if result, _, err := run(t, fmt.Sprintf(job, true), "cpu", files); err != nil || result.Step != 1 {
		t.Errorf("with drop_remainder: %v after %d steps", err, result.Step)
	}
}
