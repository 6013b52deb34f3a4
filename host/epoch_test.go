package host_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
)

// BenchmarkEpoch reports the least time for the steps of an epoch of fashion-mnist, and for as many full batches of noise.
// It alternates between the two, and also compares their median steps, which other work on the machine disturbs less.
func BenchmarkEpoch(b *testing.B) {
	if _, err := os.Stat("/usr/share/datasets/fashion-mnist"); err != nil {
		b.Skip("Debian's dataset-fashion-mnist is not installed")
	}
	const batch, steps = 128, 60000 / 128
	for _, example := range []string{"mlp", "cnn"} {
		b.Run(example, func(b *testing.B) {
			least, each := []time.Duration{time.Hour, time.Hour}, make([][]time.Duration, 2)
			for b.Loop() {
				for i, source := range []string{"fashion-mnist", "random:28x28x1:10"} {
					job := loadJob(b, "../examples/"+example+".yaml", host.SetValue("source", "data.train", source),
						host.Set(fmt.Sprintf("train={batch_size: %d, steps: %d, checkpoint_every: %[2]d}", batch, steps))) // noise has shorter epochs
					var before time.Duration
					_, err := host.Train(b.Context(), job, host.Options{Dir: b.TempDir(), Progress: func(p host.Progress) {
						if p.Test != nil {
							return
						}
						if each[i], before = append(each[i], p.Elapsed-before), p.Elapsed; p.Step == steps {
							least[i] = min(least[i], p.Elapsed)
						}
					}})
					if err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(least[0].Seconds(), "fashion-s")
			b.ReportMetric(least[1].Seconds(), "random-s")
			b.ReportMetric(least[0].Seconds()/least[1].Seconds(), "ratio")
			median := func(times []time.Duration) float64 {
				return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
			}
			b.ReportMetric(median(each[0])/median(each[1]), "median-step-ratio")
		})
	}
}
