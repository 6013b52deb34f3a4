package host_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestEveryRankNamesTheOpThatOverflowedOnOne(t *testing.T) {
	dir := t.TempDir()
	x := tensor.FromFloat64s(tensor.Float32, tensor.Shape{2, 1}, []float64{1, 1e37})
	must(t, safetensors.Write(filepath.Join(dir, "data.safetensors"), map[string]*tensor.Tensor{"x": x, "y": tensor.New(x.DType, x.Shape)}))
	const job = "model: [{type: dense, name: small, units: 1, kernel_initializer: 2}, " +
		"{type: dense, name: large, units: 1, kernel_initializer: 100}]\n" +
		"loss: mse\noptimizer: sgd\ndata: {train: data.safetensors, shuffle: false}\nstrategy: {type: multi_worker}"
	path := filepath.Join(dir, "job.yaml")
	must(t, os.WriteFile(path, []byte(job), 0o600))
	_, errs := trainOnRanks(t, 2, t.TempDir(), func(int, *host.Options) *host.Job { return loadJob(t, path) })
	for rank, err := range errs {
		if err == nil || !strings.Contains(err.Error(), `came from dot, in the forward pass in "large"`) {
			t.Errorf("rank %d: %v", rank, err)
		}
	}
	if diverged, ok := errors.AsType[*host.DivergedError](errors.Join(errs...)); !ok || diverged.Step != 1 {
		t.Errorf("got %v", errs)
	}
}
