package model_test

import (
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
)

func TestOnlyPJRTCopiesTheNextBatchAhead(t *testing.T) {
	// The next batch has another size, and uneven shards.
	config := modeltest.Config{Job: "model: [{type: dense, units: 1}]\nloss: mse\noptimizer: sgd", X: modeltest.Floats(4, 1, 2, 3, 4)}
	config.Y = config.X
	config.Replicas = 2
	var want float64
	for _, config.Device = range []string{"reference", "cpu", "pjrt"} {
		x, y := modeltest.Floats(3, 5, 6, 7), modeltest.Floats(3, 0, 1, 2)
		m := modeltest.New(t, config)
		next, wasPeeked := m.Batch(x, y), false
		m.Prefetch(func() *data.Batch {
			wasPeeked = true
			return next
		})
		m.Step()
		if wasPeeked != (config.Device == "pjrt") {
			t.Errorf("on %s, the next batch was asked for: %v", config.Device, wasPeeked)
		}
		if wasPeeked { // so only the device's copy gives the right loss
			clear(next.Columns[0].Values.Data)
		}
		step, err := m.Train(t.Context(), next)
		if err != nil {
			t.Fatal(err)
		}
		if config.Device == "reference" {
			want = step.Loss
		}
		modeltest.Near(t, "the loss on "+config.Device, []float64{step.Loss}, []float64{want}, 1e-5)
	}
}
