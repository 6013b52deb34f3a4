package host_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// BenchmarkStepOnPJRT reports the median step, as the peers in bench/ do.
func BenchmarkStepOnPJRT(b *testing.B) {
	b.Run("mlp", func(b *testing.B) { benchmarkStepOnPJRT(b, 300) })
	b.Run("overhead", func(b *testing.B) { // next to nothing is computed
		benchmarkStepOnPJRT(b, 5000, host.Set("model=[{type: dense, units: 10}]"), host.Set("data.train=random:4:10"))
	})
}

func benchmarkStepOnPJRT(b *testing.B, steps int, overrides ...host.Override) {
	overrides = append(overrides, host.Set("strategy.device=pjrt"),
		host.Set(fmt.Sprintf("train={batch_size: 128, steps: %d, checkpoint_every: %[1]d}", steps)))
	job := loadJob(b, "../examples/mlp.yaml", overrides...)
	var times []time.Duration
	var last time.Time
	options := host.Options{PJRTLibrary: tooltest.PJRT(b), Progress: func(p host.Progress) {
		if p.Step > 1 {
			times = append(times, time.Since(last))
		}
		last = time.Now()
	}}
	for b.Loop() {
		options.Dir = b.TempDir()
		if _, err := host.Train(b.Context(), job, options); err != nil {
			b.Fatal(err)
		}
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, "ms/step")
}
