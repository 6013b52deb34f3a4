package stock_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// trial is a run of a job, which may use the probes if it lists probes.wasm among its plugins.
type trial struct {
	host.Result
	err error
	log string
}

// try trains a job on data.safetensors, which holds x and y.
func try(t *testing.T, job string, x, y *tensor.Tensor) trial {
	t.Helper()
	dir := t.TempDir()
	must(t, safetensors.Write(filepath.Join(dir, "data.safetensors"), tensors{"x": x, "y": y}))
	return tryIn(t, dir, job)
}

func tryIn(t *testing.T, dir, job string) (r trial) {
	t.Helper()
	if strings.Contains(job, "probes.wasm") {
		must(t, os.WriteFile(filepath.Join(dir, "probes.wasm"), modeltest.Build(t, "testdata/probes").Wasm, 0o600))
	}
	path := filepath.Join(dir, "job.yaml")
	must(t, os.WriteFile(path, []byte(job), 0o600))
	loaded, err := host.LoadJob(path)
	must(t, err)
	core, logs := observer.New(zap.InfoLevel)
	r.Result, r.err = host.Train(t.Context(), loaded, host.Options{Dir: filepath.Join(dir, "run"), Logger: zap.New(core)})
	for _, entry := range logs.All() {
		r.log += entry.Message + "\n"
	}
	return r
}

func (r trial) saved(t *testing.T, name string) []float64 {
	t.Helper()
	must(t, r.err)
	weights, err := safetensors.Read(filepath.Join(r.Dir, "model.safetensors"))
	must(t, err)
	return weights[name].Float64s()
}

func (r trial) expectRefusal(t *testing.T, want string) {
	t.Helper()
	if _, isMistake := errors.AsType[*host.JobError](r.err); !isMistake || r.Step != 0 || !strings.Contains(r.err.Error(), want) {
		t.Errorf("got %v after %d steps, want a refusal with %q", r.err, r.Step, want)
	}
}

const sameRows = "data: {train: data.safetensors, test: data.safetensors, shuffle: false}\n"

func TestAccumulatedBatchesCountByTheirLabels(t *testing.T) {
	const job = "model: [{type: dense, units: 2, kernel_initializer: 0}]\noptimizer: {type: sgd, learning_rate: 1}\n" + sameRows +
		"loss: {type: softmax_cross_entropy, host: {ignore_label: -1}}\ntrain: {steps: 1, batch_size: 1, accumulate: 2}"
	labels := slices.Concat(make([]float64, 10), []float64{1}, slices.Repeat([]float64{-1}, 9))
	r := try(t, job, filled(0, 2, 10, 1), ids(tensor.Shape{2, 10}, labels...))
	near(t, "the bias", r.saved(t, "dense/bias"), []float64{4.5 / 11, -4.5 / 11}, 1e-6)
	near(t, "the loss", []float64{r.Loss}, []float64{math.Ln2}, 1e-6)
}

func TestARowKeepsItsOtherLabels(t *testing.T) {
	const job = "model: [{type: dense, units: 3, kernel_initializer: 0}]\noptimizer: {type: sgd, learning_rate: 1}\n" + sameRows +
		"loss: {type: sigmoid_cross_entropy, host: {ignore_label: -1}}\nmetrics: [recall, binary_accuracy]\ntrain: {steps: 1}"
	r := try(t, job, filled(0, 4, 1), floats(4, -1, 1, 0, 1, -1, 0, 1, 1, -1, -1, 0, 1))
	near(t, "the bias", r.saved(t, "dense/bias"), []float64{1.0 / 8, 0.5 / 8, -0.5 / 8}, 1e-6)
	got := []float64{r.Loss, r.Test.Accuracy, r.Test.Metrics["binary_accuracy"], r.Test.Metrics["recall"]}
	near(t, "the loss, both accuracies and the recall", got, []float64{math.Ln2, 6.0 / 8, 6.0 / 8, 4.0 / 5}, 1e-6)
}

func TestAPluginThatTakesARowAsOneIgnoresItWholeOrIsRefused(t *testing.T) {
	const job = "plugins: [probes.wasm]\nmodel: [{type: dense, units: 2, kernel_initializer: 0}]\noptimizer: sgd\n" + sameRows +
		"loss: {type: distance, host: {ignore_label: -1}}\ntrain: {steps: 2, batch_size: 1}"
	try(t, job, filled(0, 2, 1), floats(2, 2, 2, 5, -1)).expectRefusal(t, "loss: distance takes 2 labels as one")

	c := config{Job: scoringJob("{type: distance, host: {ignore_label: -1}}", "worst_of_row")}
	c.X, c.Y = filled(0, 2, 3), floats(2, 2, 0, 2, -1, -1, -1)
	totals := evaluate(t, prepare(t, c), c)
	near(t, "the totals", []float64{totals.Losses[0].Sum, totals.Losses[0].Count, totals.Metrics[0].Sum, totals.Metrics[0].Count}, []float64{3, 1, 2, 1}, 1e-6)

	c.Job = scoringJob("{type: mse, host: {ignore_label: -1}}", "worst_of_row")
	m := prepare(t, c)
	_, err := m.Evaluate(t.Context(), m.Batch(c.X, floats(2, 2, 0, 2, -1, -1, 7)))
	if err == nil || !strings.Contains(err.Error(), `metric "worst_of_row" takes 3 labels as one`) {
		t.Errorf("a row that is ignored in part gave %v", err)
	}
}

func TestLayerLossesCountInTheTestLoss(t *testing.T) {
	const job = "plugins: [probes.wasm]\nmodel: [penalized, " + zeroDense + "]\nloss: mse\noptimizer: sgd\n" + sameRows +
		"train: {steps: 0, batch_size: 2}"
	r := try(t, job, floats(3, 1, 2, 5), floats(3, 2, 2, 2))
	must(t, r.err)
	near(t, "the test loss", []float64{r.Test.Loss}, []float64{4 + (1+4+25)/3}, 1e-6)
}

func TestRecallIsOfTheRareClass(t *testing.T) {
	for name, c := range map[string]struct {
		head, loss string
		others     []string
	}{
		"one output":    {"units: 1, bias_initializer: 1", "sigmoid_cross_entropy", []string{"ok"}},
		"two outputs":   {"units: 2", "softmax_cross_entropy", []string{"ok"}},
		"three classes": {"units: 3", "softmax_cross_entropy", []string{"late", "late", "ok"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, table := t.TempDir(), "a,label\n0,fraud\n"
			for i := range 18 {
				table += fmt.Sprintf("%d,%s\n", i, c.others[i%len(c.others)])
			}
			must(t, os.WriteFile(filepath.Join(dir, "rows.csv"), []byte(table), 0o600))
			r := tryIn(t, dir, fmt.Sprintf("model: [{type: dense, kernel_initializer: 0, %s}]\nloss: %s\ntrain: {steps: 1}\n"+
				"optimizer: {type: sgd, groups: [{variables: [dense/kernel], trainable: false}]}\n"+
				"data: {train: rows.csv, test: rows.csv}\nmetrics: [recall, {type: recall, name: common, class_id: 1}]", c.head, c.loss))
			must(t, r.err)
			near(t, "the recalls", []float64{r.Test.Metrics["recall"], r.Test.Metrics["common"]}, []float64{0, 1}, 0)
			if !strings.Contains(r.log, `test_recall is that of the class "fraud"`) {
				t.Errorf("the log names no class:\n%s", r.log)
			}
			opened, err := host.Open(t.Context(), r.Dir, host.OpenOptions{})
			must(t, err)
			defer opened.Close()
			again, err := opened.Evaluate(t.Context(), "")
			must(t, err)
			near(t, "eval's recall", []float64{again.Metrics["recall"]}, []float64{0}, 0)
		})
	}
}

func TestAModelThatEndsInASigmoidGetsItsClassesRight(t *testing.T) {
	const job = "model: [{type: dense, units: 1, kernel_initializer: 0}, sigmoid]\nloss: sigmoid_cross_entropy\nmetrics: [precision]\n" +
		"optimizer: {type: sgd, learning_rate: 1}\ndata: {train: rows.csv, test: rows.csv, standardize: false}\ntrain: {steps: 1}"
	dir := t.TempDir()
	table, predictions := filepath.Join(dir, "rows.csv"), filepath.Join(dir, "predictions.csv")
	must(t, os.WriteFile(table, []byte("a,label\n-1,no\n1,yes\n-1,no\n1,yes\n"), 0o600))
	r := tryIn(t, dir, job)
	near(t, "the kernel", r.saved(t, "dense/kernel"), []float64{0.5}, 1e-6)
	got := []float64{r.Loss, r.Test.Accuracy, r.Test.Metrics["precision"]}
	near(t, "the loss, the accuracy and the precision", got, []float64{math.Ln2, 1, 1}, 1e-6)
	opened, err := host.Open(t.Context(), r.Dir, host.OpenOptions{})
	must(t, err)
	defer opened.Close()
	_, err = opened.PredictFile(t.Context(), table, predictions)
	must(t, err)
	text, err := os.ReadFile(predictions)
	must(t, err)
	if strings.Count(string(text), "yes") != 2 {
		t.Errorf("the predictions are\n%s", text)
	}
}

func TestOutputsThatCouldOnlyMeanYesAreRefused(t *testing.T) {
	const job = "model: [{type: conv2d, filters: 1, kernel_size: 1}, sigmoid, global_avg_pool2d]\n" +
		"loss: sigmoid_cross_entropy\noptimizer: sgd\n" + sameRows
	try(t, job, filled(0, 2, 2, 2, 1), floats(2, 0, 1)).expectRefusal(t, "sigmoid_cross_entropy takes logits")
}

func TestNormClippingAtAnyScale(t *testing.T) {
	// The gradient of the kernel is (0.6, 0.8) times the norm.
	const job = "model: [{type: dense, units: 1, use_bias: false, kernel_initializer: 0}]\nloss: mse\ndata: {train: data.safetensors}\n" +
		"train: {steps: 1}\noptimizer: {type: sgd, learning_rate: %g, %s: %g}"
	for _, key := range []string{"clipnorm", "global_clipnorm"} {
		for _, c := range []struct{ norm, limit, moved float64 }{{2e20, 1, 0.1}, {3e38, 1, 0.1}, {5e20, 1e21, 0.05}, {1e-24, 1e-25, 0.1}} {
			x := floats(1, -0.3*c.norm, -0.4*c.norm)
			r := try(t, fmt.Sprintf(job, 0.1/c.limit, key, c.limit), x, floats(1, 1))
			near(t, fmt.Sprint(key, c), r.saved(t, "dense/kernel"), []float64{-0.6 * c.moved, -0.8 * c.moved}, 1e-6)
		}
	}
}

func TestTheErrorNamesTheOpThatGaveANaN(t *testing.T) {
	const job = "plugins: [probes.wasm]\nloss: mse\noptimizer: adam\ndata: {train: data.safetensors, shuffle: false}\n" +
		"model: [masked, {type: dense, units: 2, use_bias: false, kernel_initializer: 1}, unit_rows, {type: dense, units: 1}]\n" +
		"train: {steps: 2, batch_size: 2}\nstrategy: {type: mirrored, replicas: 2}"
	r := try(t, job, floats(4, 1, 2, 3, 0), filled(1, 4, 1))
	diverged, ok := errors.AsType[*host.DivergedError](r.err)
	if !ok || diverged.Step != 2 || !strings.Contains(r.err.Error(), `the gradient of sqrt, in the backward pass in "unit_rows"`) {
		t.Errorf("got %v", r.err)
	}
}
