package examples_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

// TestPluginExamples runs the conformance suite on every plugin that has a job, and compares that job with its PyTorch twin.
func TestPluginExamples(t *testing.T) {
	jobs, _ := filepath.Glob("plugins/*/job.yaml")
	if len(jobs) == 0 {
		t.Fatal("found no examples")
	}
	for _, job := range jobs {
		dir := filepath.Dir(job)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			if !slices.Contains(quickExamples, filepath.Base(dir)) && !tooltest.Thorough() {
				t.Skip("TRAINHOST_TEST_THOROUGH is not true")
			}
			t.Parallel()
			module := buildPlugin(t, dir)
			t.Run("conformance", func(t *testing.T) { conformance.Test(t, module, conformance.Options{}) })
			t.Run("one replica", func(t *testing.T) { compareWithTwin(t, dir, trainWithPlugin(t, dir, module)) })
			t.Run("three replicas", func(t *testing.T) {
				compareWithTwin(t, dir, trainWithPlugin(t, dir, module, host.Set("strategy={type: mirrored, replicas: 3}")))
			})
			t.Run("tpu on pjrt", func(t *testing.T) {
				if filepath.Base(dir) != "isotonic-zig" && !tooltest.Thorough() { // the one with a kernel always runs
					t.Skip("TRAINHOST_TEST_THOROUGH is not true")
				}
				device := host.SetValue("test", "strategy.device", "pjrt:"+tooltest.PJRT(t))
				compareWithTwin(t, dir, trainWithPlugin(t, dir, module, host.Set("strategy={type: tpu, replicas: 2}"), device))
			})
		})
	}
}

// quickExamples run in every test. The others take seconds each to build.
var quickExamples = []string{"lion-go", "sgd-wat", "attention", "isotonic-zig"}

// builds holds a function for each folder that builds it once, since several tests use some of them.
var builds sync.Map

func buildPlugin(t *testing.T, dir string) (module string) {
	t.Helper()
	module = filepath.Join(t.TempDir(), filepath.Base(dir)+".wasm")
	build, _ := builds.LoadOrStore(dir, sync.OnceValues(func() ([]byte, error) {
		if err := pluginbuild.Build(t.Context(), dir, module); err != nil {
			return nil, err
		}
		return os.ReadFile(module)
	}))
	wasm, err := build.(func() ([]byte, error))()
	texts, _ := filepath.Glob(filepath.Join(dir, "*.wat"))
	if len(texts) == 1 && errors.Is(err, exec.ErrNotFound) {
		wasm = wattest.Assemble(t, string(fileContent(t, texts[0])))
	} else {
		tooltest.Check(t, err)
	}
	tooltest.Check(t, os.WriteFile(module, wasm, 0o644))
	return module
}

// trainWithPlugin runs an example's job, and returns the run directory.
func trainWithPlugin(t *testing.T, dir, module string, overrides ...host.Override) string {
	t.Helper()
	job, err := host.LoadJob(filepath.Join(dir, "job.yaml"), append(overrides, host.AddPlugin(module))...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return result.Dir
}

func compareWithTwin(t *testing.T, dir, run string) {
	var twin struct {
		Losses     []float64
		Rtol, Atol float64
	}
	if err := json.Unmarshal(fileContent(t, dir, "testdata/expected.json"), &twin); err != nil {
		t.Fatal(err)
	}
	compare := func(what string, got, want []float64) {
		if len(got) != len(want) {
			t.Fatalf("%s has %d values, and %d in PyTorch", what, len(got), len(want))
		}
		for i := range want {
			if !(math.Abs(got[i]-want[i]) <= twin.Atol+twin.Rtol*math.Abs(want[i])) {
				t.Fatalf("%s[%d] is %.8g, and %.8g in PyTorch", what, i, got[i], want[i])
			}
		}
	}
	compare("the loss", loggedLosses(t, run), twin.Losses)
	got, want := savedTensors(t, run, "model.safetensors"), savedTensors(t, dir, "testdata/expected.safetensors")
	delete(got, "global_step")
	for name, value := range got {
		if want[name] == nil {
			t.Fatalf("the twin has no variable %s", name)
		}
		compare(name, value.Float64s(), want[name].Float64s())
	}
	if len(got) != len(want) {
		t.Errorf("the model has %d variables, and its twin %d", len(got), len(want))
	}
}

func loggedLosses(t *testing.T, run string) (values []float64) {
	t.Helper()
	for metrics := json.NewDecoder(bytes.NewReader(fileContent(t, run, "metrics.jsonl"))); metrics.More(); {
		var record struct{ Loss *float64 }
		if err := metrics.Decode(&record); err != nil {
			t.Fatal(err)
		}
		if record.Loss != nil {
			values = append(values, *record.Loss)
		}
	}
	return values
}

func fileContent(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	tooltest.Check(t, err)
	return content
}

func savedTensors(t *testing.T, path ...string) map[string]*tensor.Tensor {
	t.Helper()
	named, err := safetensors.Read(filepath.Join(path...))
	tooltest.Check(t, err)
	return named
}
