package host_test

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestBatchesShrinkToTheMemoryLimit(t *testing.T) {
	t.Parallel()
	// A row takes 16 KiB in the hidden layer, so a batch takes 4 MiB.
	x := random(tensor.Float32, 1, 256, 2)
	source := save(t, tensors{"x": x, "y": random(tensor.Int32, 3, 256)})
	dir := train(t, source, "model=[{type: dense, units: 4096}, relu, {type: dense, units: 3}]", "train={batch_size: 256, steps: 1}").Dir
	whole := open(t, dir, 0)
	want, err := whole.Evaluate(t.Context(), source)
	tooltest.Check(t, err)

	model, notices := openWith(t, dir, host.OpenOptions{Limits: host.Limits{JobMemory: 3 << 20}})
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }
	if got, err := model.Evaluate(t.Context(), source); err != nil || !near(got.Loss, want.Loss) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if got, want := predict(t, model, x).Float64s(), predict(t, whole, x).Float64s(); !slices.EqualFunc(got, want, near) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err = model.Predict(t.Context(), tensor.View[float32](x.Data))
	tooltest.Check(t, err)
	if shrunk := notices.FilterMessageSnippet("to stay within --max-memory, the batch size is").Len(); shrunk != 3 {
		t.Errorf("the notices are %v", notices.All())
	}

	model, _ = openWith(t, dir, host.OpenOptions{Limits: host.Limits{JobMemory: 128 << 10}})
	_, err = model.Evaluate(t.Context(), source)
	wantJobError(t, err, "the job needs", "raise --max-memory")
}

// It measures the heap, so it is not parallel.
func TestPredictingAtManySizesKeepsFewPrograms(t *testing.T) {
	const units, fewRows, manyRows = 1024, 40, 100
	dir := train(t, "random:2:3", "model=[{type: dense, units: 1024}]", "train.steps=1").Dir
	model := open(t, dir, manyRows)
	heapAfter := func(first, last int) int {
		for rows := first; rows >= last; rows-- {
			_, err := model.Predict(t.Context(), make([]float32, 2*rows))
			tooltest.Check(t, err)
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	// Each program keeps its outputs. So as the batches get smaller, a bounded cache shrinks, and any other grows.
	before := heapAfter(manyRows, manyRows-fewRows)
	if after := heapAfter(manyRows-fewRows, 1); after > before-units*manyRows {
		t.Errorf("the heap went from %d to %d bytes", before, after)
	}
}

func TestCheckpointsAreTheSameWhateverTheRoomForCopies(t *testing.T) {
	t.Parallel()
	source := save(t, tensors{"x": random(tensor.Int32, 9, 12, 2), "y": random(tensor.Int32, 3, 12)})
	// The table takes 1 MiB, the job 6 MiB, and each copy of a checkpoint 3 MiB more.
	job, err := host.LoadJob("", host.Set("data={}"), host.SetValue("test", "data.train", source), host.Set("optimizer=adam"),
		host.Set("model=[{type: embedding, input_dim: 65536, output_dim: 4}, flatten, batch_norm, {type: dense, units: 3}]"),
		host.Set("train={batch_size: 4, steps: 5, checkpoint_every: 1, keep_checkpoints: 5}"))
	tooltest.Check(t, err)
	checkpoints := func(limit int64) (contents []string) {
		dir := filepath.Join(t.TempDir(), "run")
		_, err := host.Train(t.Context(), job, host.Options{Dir: dir, Threads: 1, Limits: host.Limits{JobMemory: limit}})
		tooltest.Check(t, err)
		paths, _ := checkpoint.Store{Path: filepath.Join(dir, "checkpoints")}.Files()
		for _, path := range paths {
			content, err := os.ReadFile(path)
			tooltest.Check(t, err)
			contents = append(contents, string(content))
		}
		return contents
	}
	if direct, copied := checkpoints(7<<20), checkpoints(0); len(direct) != 5 || !slices.Equal(direct, copied) {
		t.Errorf("the %d checkpoints from the device's memory differ from the %d from copies", len(direct), len(copied))
	}
}

func TestWeightsAreCountedBeforeTheyAreRead(t *testing.T) {
	t.Parallel()
	limits := host.Limits{JobMemory: 1 << 20}
	unused := save(t, tensors{"dense/bias": random(tensor.Float32, 1, 3), "other": tensor.New(tensor.Uint8, tensor.Shape{2 << 20})})
	job, err := host.LoadJob("", host.Set(`data={train: "random:4:3"}`), host.Set("model=[{type: dense, units: 3}]"),
		host.SetValue("test", "train.init", unused))
	tooltest.Check(t, err)
	_, err = host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Limits: limits})
	wantJobError(t, err, "2.0 MiB to initialize and save them")

	dir := train(t, "random:4:3", "model=[{type: dense, units: 32768}]", "train.steps=1").Dir
	job, err = host.LoadJob(host.RunJobFile(dir))
	tooltest.Check(t, err)
	_, err = host.Train(t.Context(), job, host.Options{Dir: dir, Resume: true, Limits: limits})
	wantJobError(t, err, "the checkpoint takes 1.9 MiB of memory")
}
