// Package sdktest runs the SDKs through the host. Each folder of testdata is a plugin in one language.
package sdktest

import (
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

type values = map[string][]float64

// inEverySDK runs a test with each language's plugin.
func inEverySDK(t *testing.T, test func(t *testing.T, module *modeltest.Module)) {
	t.Parallel()
	for _, language := range []string{"go", "rust", "c", "zig", "assemblyscript"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			test(t, modeltest.Build(t, "testdata/"+language))
		})
	}
}

// Each plugin's layer "wrappers" makes the same calls, on m = [[0 1] [2 3]] and v = [1.5 -2].
func TestWrappersPassEachKindOfAttribute(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		x := modeltest.Floats(1, 1, 2)
		m := modeltest.New(t, modeltest.Config{Job: jobOf("wrappers"), X: x, Y: x, Modules: []*modeltest.Module{module}})
		m.Step()
		expect(t, m, "it/", values{
			"floats":        {1.5, -2},        // v, from its values
			"float":         {7, 1.5, -2},     // v, padded with 7
			"int":           {0, 2},           // a gather along axis 1
			"bool":          {4, 6, 6, 10},    // m times m, with transpose_a
			"dtype":         {0, 0.5},         // half of a float32 iota
			"default_dtype": {0.5, 0, 0, 0.5}, // half of a one_hot with no option set
			"string":        {1.5, 2, 2.5, 3}, // the means of m's 2x2 windows, with strides 1 and padding same
			"defaults":      {14},             // m convolved with itself, with no option set
			"groups":        {0, -2, 3, -6},   // m's columns times v, as a convolution with 2 groups
			"zero":          {0, 0, 3, -4},    // batch_norm with v as gamma and beta, and an epsilon of 0, which is not its default
			"mean":          {1, 2},           // its second result
			"variance":      {1, 1},           // its third
			"kept":          {-1, 0, -1, 0},   // m less the largest of each row
		})
	})
}

// measure returns the sum and the count of a job's first metric.
func measure(t *testing.T, m *modeltest.Model, batch *data.Batch) []float64 {
	t.Helper()
	tooltest.Check(t, m.Prepare(t.Context(), nil, []data.Signature{batch.Signature()}))
	totals, err := m.Evaluate(t.Context(), batch)
	tooltest.Check(t, err)
	return []float64{totals.Metrics[0].Sum, totals.Metrics[0].Count}
}

// Each plugin's loss "energy" is the sum of a row's squares, and its metric "mean_sum" the mean of the rows' sums.
func TestALossAndAMetricWithNoTargetNeedNoLabels(t *testing.T) {
	const job = `{model: [{type: dense, units: 2, use_bias: false, kernel_initializer: 1}], loss: energy, metrics: [mean_sum],
  optimizer: {type: sgd, learning_rate: 0.05}}`
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		x := modeltest.Floats(2, 1, 3)
		m := modeltest.New(t, modeltest.Config{Job: job, X: x, Modules: []*modeltest.Module{module}})
		// The loss is the mean of 2 (w x)^2, and each weight's gradient that of 2 w x^2.
		modeltest.Near(t, "the loss", []float64{m.Step().Loss}, []float64{10}, 1e-6)
		expect(t, m, "dense/", values{"kernel": {0.5, 0.5}})
		modeltest.Near(t, "the sum and the count", measure(t, m, m.Batch(x, nil)), []float64{4, 2}, 1e-6)
	})
}
