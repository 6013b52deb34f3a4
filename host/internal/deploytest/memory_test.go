package deploytest

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tooltest"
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
