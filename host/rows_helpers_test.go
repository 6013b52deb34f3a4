package host_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tableFile writes a CSV file of that many lines under a header. Each line gets its own seeded numbers.
func tableFile(t *testing.T, header string, rows int, line func(row int, random *rand.Rand) string) string {
	var text strings.Builder
	fmt.Fprintln(&text, header)
	for row := range rows {
		fmt.Fprintln(&text, line(row, rand.New(rand.NewPCG(15, uint64(row)))))
	}
	return textFile(t, "rows.csv", text.String())
}

func textFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func arraysFile(t *testing.T, arrays map[string]*tensor.Tensor) string {
	path := filepath.Join(t.TempDir(), "arrays.safetensors")
	must(t, safetensors.Write(path, arrays))
	return path
}

func normals(seed uint64, shape ...int) *tensor.Tensor {
	random, result := rand.New(rand.NewPCG(seed, 0)), tensor.New(tensor.Float32, shape)
	for i := range result.Shape.Size() {
		result.Set(i, random.NormFloat64())
	}
	return result
}

// jobOn returns the job that is chosen for a source, unless the settings bring a model.
func jobOn(t *testing.T, source string, sets ...string) *host.Job {
	overrides := []host.Override{host.SetValue("--data", "data.train", source)}
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	return loadJob(t, "", overrides...)
}

func trainOn(t *testing.T, source string, sets ...string) host.Result {
	t.Helper()
	return finish(t, t.TempDir(), jobOn(t, source, sets...))
}

func expectRefused(t *testing.T, job *host.Job, want string) {
	t.Helper()
	result, _, err := resume(t, t.TempDir(), job, 0)
	if _, isJobError := errors.AsType[*host.JobError](err); !isJobError || result.Step > 0 {
		t.Errorf("got %v at step %d, want a refusal before the first", err, result.Step)
	}
	expectError(t, err, want)
}

func startFrom(run host.Result) string {
	return fmt.Sprintf("train.init.path=%q", filepath.Join(run.Dir, modelFile))
}

func openRun(t *testing.T, run host.Result) *host.Model {
	model, err := host.Open(t.Context(), run.Dir, host.OpenOptions{})
	must(t, err)
	t.Cleanup(func() { model.Close() })
	return model
}

func evaluateRun(t *testing.T, run host.Result, source string) host.Evaluation {
	t.Helper()
	result, err := openRun(t, run).Evaluate(t.Context(), source)
	must(t, err)
	return result
}

// loggedValues returns those of one key of metrics.jsonl.
func loggedValues(t *testing.T, run host.Result, key string) (values []float64) {
	for line := range bytes.Lines(readFile(t, run.Dir, metricsFile)) {
		var record map[string]any
		must(t, json.Unmarshal(line, &record))
		if value, found := record[key].(float64); found {
			values = append(values, value)
		}
	}
	return values
}
