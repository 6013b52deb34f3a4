package sdktest

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// Each plugin's metric "peak" divides the largest prediction that counts by the most labels of 1 in a column, and "largest"
// takes no target. To show what it was told, peak names as its class the positive one plus the letters of "binary" and "sigmoid".
func TestMetricsThatTally(t *testing.T) {
	const text = `{model: [{type: dense, units: 2, kernel_initializer: zeros}, {type: add, inputs: [dense, input]}],
  loss: {type: sigmoid_cross_entropy, host: {ignore_label: -1}}, metrics: [peak, largest], optimizer: sgd}`
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		x, y := modeltest.Floats(3, 1, 9, 2, 3, 6, 4), modeltest.Floats(3, 1, -1, 0, 1, 1, 0)
		m := modeltest.New(t, modeltest.Config{Job: text, X: x, Y: y, Labels: data.Binary, Replicas: 2, Modules: []*modeltest.Module{module}})
		scores := m.Score(x, y)
		modeltest.Near(t, "peak and largest", []float64{scores["peak"], scores["largest"]}, []float64{3, 9}, 0)
		if class, _ := m.MetricClass(job.Metric{Name: "peak", Target: job.DefaultTarget}); class != 14 {
			t.Errorf("peak names the class %d", class)
		}
		peak, _ := modeltest.Registry(t, module).Find("peak")
		if peak.Better != "lower" || !slices.Equal(peak.Requires, []string{"tally"}) {
			t.Errorf("peak is described as %+v", peak.Component)
		}
	})
}
