package stock_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// scoringJob's model starts as the identity, so x holds the predictions, and a step subtracts the gradient from its bias.
func scoringJob(loss, metrics string) string {
	return fmt.Sprintf("{model: [{type: dense, units: 3, kernel_initializer: zeros}, "+
		"{type: add, inputs: [dense, input]}], loss: %s, metrics: [%s], optimizer: {type: sgd, learning_rate: 1}}", loss, metrics)
}

func evaluate(t *testing.T, m *modeltest.Model, c config) model.Totals {
	t.Helper()
	totals, err := m.Evaluate(t.Context(), m.Batch(c.X, c.Y))
	must(t, err)
	return totals
}

func onReplicas(t *testing.T, name string, c config, test func(t *testing.T, m *modeltest.Model)) {
	t.Helper()
	for _, c.Replicas = range []int{1, 3, 6} { // even, uneven and empty shards
		onDevices(t, fmt.Sprint(name, "/", c.Replicas), func(t *testing.T, device string) {
			c.Device = device
			test(t, modeltest.New(t, c))
		})
	}
}

func TestClassWeightsAndIgnoredLabels(t *testing.T) {
	const third = 1.0 / 3
	ln3, zeros := math.Log(3), filled(0, 4, 3)
	for name, c := range map[string]struct {
		loss        string
		x, y        *tensor.Tensor
		mean, count float64
		gradient    []float64
		accuracy    []float64
	}{
		"weights": {"softmax_cross_entropy, host: {class_weights: [1, 2, 5]}", zeros, ids(tensor.Shape{4}, 0, 1, 1, 2),
			10 * ln3 / 4, 4, []float64{(10*third - 1) / 4, (10*third - 4) / 4, (10*third - 5) / 4}, []float64{1, 4}},
		"both, labels as a column": {"softmax_cross_entropy, host: {class_weights: {1: 3}, ignore_label: -100}", zeros, ids(tensor.Shape{4, 1}, -100, -100, 1, 2),
			4 * ln3 / 2, 2, []float64{2 * third, 2*third - 1.5, 2*third - 0.5}, []float64{0, 2}},
		"sequences": {"softmax_cross_entropy, host: {ignore_label: 2}", filled(0, 4, 2, 3), ids(tensor.Shape{4, 2, 1}, 0, 2, 2, 2, 0, 1, 0, 2),
			ln3, 4, []float64{third - 0.75, third - 0.25, third}, []float64{3, 4}},
		"all ignored": {"softmax_cross_entropy, host: {ignore_label: -1}", zeros, ids(tensor.Shape{4}, -1, -1, -1, -1),
			0, 0, []float64{0, 0, 0}, []float64{0, 0}},
		"one-hot": {"mse, host: {class_weights: [1, 2, 5], ignore_label: -1}", zeros, floats(4, 0, 1, 0, 0, 0, 1, 0, -1, 0, -1, -1, -1),
			7.0 / 8, 8 * third, []float64{0, -4.0 / 8, -10.0 / 8}, []float64{0, 0}},
	} {
		setup := config{Job: scoringJob("{type: "+c.loss+"}", ""), X: c.x, Y: c.y}
		onReplicas(t, name, setup, func(t *testing.T, m *modeltest.Model) {
			totals := evaluate(t, m, setup)
			near(t, "the evaluation's sum and count", []float64{totals.Losses[0].Sum, totals.Losses[0].Count}, []float64{c.mean * c.count, c.count}, 1e-6)
			near(t, "the right and all predictions", []float64{totals.Measures[0].Sum, totals.Measures[0].Count}, c.accuracy, 0)
			near(t, "the loss", []float64{m.Step().Loss}, []float64{c.mean}, 1e-6)
			bias := m.Value("dense/bias")
			near(t, "the gradient", []float64{-bias[0], -bias[1], -bias[2]}, c.gradient, 1e-6)
		})
	}
}

func TestClassWeightsOfBinaryLabels(t *testing.T) {
	c := config{X: filled(0, 4, 1), Y: floats(4, 0, 1, -1, 0),
		Job: "{model: [{type: dense, units: 1}], optimizer: sgd, loss: {type: sigmoid_cross_entropy, host: {class_weights: [1, 7], ignore_label: -1}}}"}
	onReplicas(t, "binary", c, func(t *testing.T, m *modeltest.Model) {
		near(t, "the loss", []float64{m.Step().Loss}, []float64{9 * math.Ln2 / 3}, 1e-6)
	})
}

func TestMetrics(t *testing.T) {
	logits := floats(4, 3, 2, 1, -1, 2, 0, 1, 1, 1, -2, 5, 4)
	const classes = "{type: top_k_accuracy, k: 2}, precision, recall, {type: binary_accuracy, class_id: 0}"
	for name, c := range map[string]struct {
		loss, metrics string
		y             *tensor.Tensor
		want          []float64
	}{
		"classes": {"softmax_cross_entropy", classes, ids(tensor.Shape{4}, 1, 1, 2, 2), []float64{3, 4, 1, 2, 1, 2, 2, 4}},
		"ignored": {"{type: softmax_cross_entropy, host: {ignore_label: 9}}", classes, ids(tensor.Shape{4}, 1, 1, 9, 9), []float64{2, 2, 1, 1, 1, 2, 1, 2}},
		"a label for each output": {"sigmoid_cross_entropy", "binary_accuracy, precision, {type: recall, threshold: 1.5}, mean_absolute_error",
			floats(4, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1), []float64{8, 12, 6, 9, 3, 7, 18, 12}},
	} {
		setup := config{Job: scoringJob(c.loss, c.metrics), X: logits, Y: c.y}
		onReplicas(t, name, setup, func(t *testing.T, m *modeltest.Model) {
			var got []float64
			for _, ratio := range evaluate(t, m, setup).Metrics {
				got = append(got, ratio.Sum, ratio.Count)
			}
			near(t, "the sums and counts", got, c.want, 0)
		})
	}
}

func TestMetricsAreAddedUpOverBatchesAndLogged(t *testing.T) {
	const job = `{model: [` + zeroDense + `], loss: mse, metrics: [accuracy, {type: mean_absolute_error, name: miss}, precision], optimizer: sgd, ` +
		`data: {train: data.safetensors, test: data.safetensors}, train: {steps: 0, batch_size: 2}}`
	result, _, err := run(t, job, "cpu", map[string]tensors{"data": {"x": floats(3, 1, 1, 1), "y": floats(3, 1, -2, 9)}})
	must(t, err)
	text, err := os.ReadFile(filepath.Join(result.Dir, "metrics.jsonl"))
	must(t, err)
	if result.Test.Metrics["miss"] != 4 || !strings.Contains(string(text), `"test_miss": 4, "test_precision": null`) {
		t.Errorf("got %v and %s", result.Test, text)
	}
}

func TestScoringMistakes(t *testing.T) {
	const softmax = "{type: softmax_cross_entropy, %s}"
	for keys, want := range map[string]string{
		"host: {class_weights: [1, 2]}":     "lists 2 weights, but the model has 3 classes; a map such as {0: 2.5} can leave some out",
		"host: {class_weights: {3: 2}}":     `"3" is not among the classes 0 to 2`,
		"host: {class_weights: {cat: 2}}":   `the data's labels are numbers, and "cat" is not one`,
		"host: {class_weights: [1, -1, 1]}": `the weight of class "1" must be at least 0, not -1`,
		"host: {ignore_label: 0.5}":         "whole numbers of 32 bits, and 0.5 is not one",
		"ignore_label: 0":                   "as in {type: softmax_cross_entropy, host: {ignore_label: ...}}",
	} {
		refused(t, config{Job: scoringJob(fmt.Sprintf(softmax, keys), ""), X: filled(0, 1, 3), Y: ids(tensor.Shape{1}, 0)}, want)
	}
	refused(t, config{Job: scoringJob("mse", "recall, recall"), X: filled(0, 1, 3), Y: filled(0, 1, 3)}, "as in {type: recall, name: NAME}")
}
