package host_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

type tensors = map[string]*tensor.Tensor

// random returns values from 0 up to limit.
func random(dtype tensor.DType, limit float64, shape ...int) *tensor.Tensor {
	t, source := tensor.New(dtype, shape), rand.New(rand.NewPCG(uint64(shape[0]), 1))
	for i := range t.Shape.Size() {
		t.Set(i, source.Float64()*limit)
	}
	return t
}

func save(t *testing.T, content tensors) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data.safetensors")
	tooltest.Check(t, safetensors.Write(path, content))
	return path
}

func read(t *testing.T, path string) tensors {
	t.Helper()
	content, err := safetensors.Read(path)
	tooltest.Check(t, err)
	return content
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	tooltest.Check(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func testLayers(t *testing.T) string {
	return "plugins=['" + write(t, filepath.Join(t.TempDir(), "layers.wasm"), string(modeltest.Build(t, "testdata/layers").Wasm)) + "']"
}

// train trains a dense layer on source, unless sets say otherwise.
func train(t *testing.T, source string, sets ...string) host.Result {
	t.Helper()
	overrides := []host.Override{
		host.Set("model=[{type: dense, units: 3}]"), host.Set("optimizer={type: adam, learning_rate: 0.02}"),
		host.Set("data={}"), host.SetValue("test", "data.train", source), host.Set("train={batch_size: 8, steps: 6}"),
	}
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	job, err := host.LoadJob("", overrides...)
	tooltest.Check(t, err)
	result, err := host.Train(t.Context(), job, host.Options{Dir: filepath.Join(t.TempDir(), "run"), Threads: 1})
	tooltest.Check(t, err)
	return result
}

func open(t *testing.T, dir string, batchSize int) *host.Model {
	t.Helper()
	model, err := host.Open(t.Context(), dir, host.OpenOptions{BatchSize: batchSize, Threads: 1})
	tooltest.Check(t, err)
	t.Cleanup(func() { _ = model.Close() })
	return model
}

// predict goes through a file without labels.
func predict(t *testing.T, model *host.Model, x *tensor.Tensor) *tensor.Tensor {
	t.Helper()
	path := filepath.Join(t.TempDir(), "y.safetensors")
	_, err := model.PredictFile(t.Context(), save(t, tensors{"x": x}), path)
	tooltest.Check(t, err)
	return read(t, path)["y"]
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q in it", err, part)
		}
	}
}

func wantJobError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, ok := errors.AsType[*host.JobError](err); !ok {
		t.Errorf("%v is no JobError", err)
	}
	wantError(t, err, parts...)
}
