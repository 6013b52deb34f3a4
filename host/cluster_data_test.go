package host_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestRanksTrainOnMoreDataThanOneCanHold(t *testing.T) {
	t.Parallel()
	const rowsOf64MiB = `data={train: "random:32768:3"}`
	sets := []string{rowsOf64MiB, "model=[{type: dense, units: 3}]", "train={steps: 2, batch_size: 6}"}
	train := func(ranks int, limit int64) error {
		_, errs := trainOnRanks(t, ranks, t.TempDir(), func(_ int, options *host.Options) *host.Job {
			options.Limits.JobMemory = limit
			return workerJob(t, sets...)
		})
		return errors.Join(errs...)
	}
	expectError(t, train(1, 48<<20), "takes 64 MiB of memory, and --max-memory leaves 48 MiB")
	expectError(t, train(3, 20<<20), "takes 21 MiB of memory on each of the 3 ranks")
	expectError(t, train(2, 36<<20), "41 MiB for data") // the share fits, but not with the rows on their way
	must(t, train(3, 48<<20))
}

// The default limit follows a machine's memory and its number of ranks. Alone, the first of these would leave x on disk.
func TestRanksWithDifferentLimitsReadAnArrayAlike(t *testing.T) {
	t.Parallel()
	const rows = 1 << 10
	path := filepath.Join(t.TempDir(), "rows.safetensors")
	x, y := tensor.New(tensor.Float32, tensor.Shape{rows, 1 << 10}), tensor.New(tensor.Float32, tensor.Shape{rows, 1})
	must(t, safetensors.Write(path, map[string]*tensor.Tensor{"x": x, "y": y}))
	job := workerJob(t, "data={train: "+strconv.Quote(path)+"}", "model=[{type: dense, units: 1}]", "loss=mse", "train={steps: 2}")
	_, errs := trainOnRanks(t, 2, t.TempDir(), func(rank int, options *host.Options) *host.Job {
		options.Limits.JobMemory = []int64{24 << 20, 48 << 20}[rank]
		return job
	})
	must(t, errors.Join(errs...))
}

func TestAStopOfOneRankWhileLoadingIsAStopOfAll(t *testing.T) {
	t.Parallel()
	stop := make(chan struct{})
	close(stop)
	_, errs := trainOnRanks(t, 3, t.TempDir(), func(rank int, options *host.Options) *host.Job {
		if rank == 1 {
			options.Stop = stop
		}
		return workerJob(t)
	})
	for rank, err := range errs {
		if !errors.Is(err, host.ErrStopped) {
			t.Errorf("rank %d has %v", rank, err)
		}
	}
}

// expectRefusalOfOneProcess trains on two rows of two values, of which the second rank gets the second.
func expectRefusalOfOneProcess(t *testing.T, want string, x, y []float64, sets ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows.safetensors")
	pairs := func(values []float64) *tensor.Tensor {
		return tensor.FromFloat64s(tensor.Float64, tensor.Shape{2, 2}, values)
	}
	must(t, safetensors.Write(path, map[string]*tensor.Tensor{"x": pairs(x), "y": pairs(y)}))
	sets = append(sets, "data={train: "+strconv.Quote(path)+", shuffle: false}", "model=[{type: dense, units: 2}]")
	_, alone := host.Train(t.Context(), smallJob(t, sets...), host.Options{Dir: t.TempDir()})
	expectError(t, alone, want)
	_, errs := trainOnRanks(t, 2, t.TempDir(), func(int, *host.Options) *host.Job { return workerJob(t, sets...) })
	if _, isMistake := errors.AsType[*host.JobError](errs[0]); !isMistake || errs[0].Error() != alone.Error() {
		t.Errorf("rank 0 has %v, and a single process %v", errs[0], alone)
	}
}

func TestRanksRefuseAnothersBadRow(t *testing.T) {
	t.Parallel()
	expectRefusalOfOneProcess(t, "row 1 (counted from 0) has 1e+300 in x", []float64{0, 0, 1e300, 0}, []float64{0, 1, 0, 1}, "loss=mse")
}

func TestRanksRefuseAnothersPartlyIgnoredLabels(t *testing.T) {
	if !tooltest.Thorough() {
		t.Skip("it builds a plugin")
	}
	t.Parallel()
	probes := filepath.Join(t.TempDir(), "probes.wasm")
	must(t, os.WriteFile(probes, modeltest.Build(t, "internal/stock/testdata/probes").Wasm, 0o600))
	expectRefusalOfOneProcess(t, "takes 2 labels as one", []float64{0, 0, 1, 0}, []float64{0, 1, -1, 1},
		"plugins=["+strconv.Quote(probes)+"]", "loss={type: distance, host: {ignore_label: -1}}")
}
