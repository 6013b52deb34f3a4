package stock_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestEachLabelCountsOnItsOwn(t *testing.T) {
	const padding = modeltest.Padding
	nan, ln3 := math.NaN(), math.Log(3)
	x, y := floats(2, 1, 2, 4, 8, 16, 32), floats(2, 0, -1, 0, nan, 10, 30)
	sequences := ids(tensor.Shape{2, 2}, 0, padding, -1, 2)
	for name, c := range map[string]struct {
		loss, metrics string
		labels        data.LabelKind
		classes       []string
		x, y          *tensor.Tensor
		// scores are the mean loss, the accuracy or the absolute error, and the metrics.
		scores []float64
	}{
		"regression": {
			loss: "mse, host: {ignore_label: -1}", metrics: "mean_absolute_error, mean_output", labels: data.Values, x: x, y: y,
			scores: []float64{57.0 / 4, 13.0 / 4, 13.0 / 4, 53.0 / 4},
		},
		"a sum of two losses": {
			loss: "two_norms, host: {ignore_label: -1}", labels: data.Values, x: x, y: y, scores: []float64{3 * (57 + 13) / 4.0, 13.0 / 4},
		},
		"a loss for each sequence": {
			loss: "sequence, host: {ignore_label: -1, class_weights: {2: 5}}", metrics: "{type: top_k_accuracy, k: 2}",
			x: filled(0, 2, 2, 3), y: sequences, scores: []float64{3 * ln3, 0.5, 0.5},
		},
		"weights of several labels": { // The rows weigh 3.5, 5 and 1.
			loss: "mse, host: {ignore_label: -1, class_weights: [9, 2, 5]}", labels: data.Binary,
			x: filled(2, 3, 3), y: floats(3, 0, 1, 1, -1, 0, 1, 0, nan, 0), scores: []float64{(3.5*6 + 5*5 + 8) / 7, 3.0 / 7},
		},
		"one-hot names": {
			loss: "mse, host: {ignore_label: b}", labels: data.OneHot, classes: []string{"a", "b", "c"}, x: filled(0, 3, 3),
			y: floats(3, 1, 0, 0, 0, 1, 0, 0, 0, 1), scores: []float64{1.0 / 3, 0.5},
		},
	} {
		setup := withProbes(t, config{Job: scoringJob("{type: "+c.loss+"}", c.metrics), X: c.x, Y: c.y, Padded: true})
		setup.Labels, setup.Classes = c.labels, c.classes
		for _, setup.Replicas = range []int{1, 4} {
			onDevices(t, fmt.Sprint(name, "/", setup.Replicas), func(t *testing.T, device string) {
				setup.Device = device
				m := modeltest.New(t, setup)
				near(t, "the scores", scoresOf(evaluate(t, m, setup)), c.scores, 1e-6)
				near(t, "the training loss", []float64{m.Step().Loss}, c.scores[:1], 1e-6)
			})
		}
	}
}

func scoresOf(totals model.Totals) []float64 {
	scores := []float64{totals.Losses[0].Sum/totals.Losses[0].Count + totals.Added.Sum/totals.Added.Count, totals.Measures[0].Sum / totals.Measures[0].Count}
	for _, ratio := range totals.Metrics {
		scores = append(scores, ratio.Sum/ratio.Count)
	}
	return scores
}

func TestAMaskHasTheClassWeightOfEachPixel(t *testing.T) {
	c := config{X: filled(0, 1, 2, 2, 1), Y: shaped(tensor.Shape{1, 2, 2}, 1, 0, 0, 0), Labels: data.Binary}
	c.Job = "{model: [{type: dense, units: 1}, {type: reshape, target_shape: [2, 2]}], optimizer: sgd, " +
		"loss: {type: sigmoid_cross_entropy, host: {class_weights: {1: 5}}}}"
	near(t, "the loss", []float64{modeltest.New(t, c).Step().Loss}, []float64{2 * math.Ln2}, 1e-6)
}

func TestPaddingThatIsAbsentChangesNoBit(t *testing.T) {
	c := config{Job: scoringJob("softmax_cross_entropy", ""), Device: "cpu"}
	c.X, c.Y = noise(1, -1, 1, 3, 2, 3), ids(tensor.Shape{3, 2}, 0, 1, 2, 2, 1, 1)
	plain := modeltest.New(t, c)
	c.Padded = true
	padded := modeltest.New(t, c)
	near(t, "the loss", []float64{padded.Step().Loss}, []float64{plain.Step().Loss}, 0)
	near(t, "the kernel", padded.Value("dense/kernel"), plain.Value("dense/kernel"), 0)
}

func TestScoresAreInTheLabelsOwnUnit(t *testing.T) {
	// The outputs fit bfloat16 and the labels do not. The last label is ignored.
	const off = 1.0 / (1 << 12)
	x, y := floats(2, 1, 2, 0, -1, 0.5, 3), floats(2, 1+off, 2, 0, -1, 0.5-2*off, math.NaN())
	for _, unit := range []struct{ mean, std float64 }{{0, 1e-12}, {0, 1e12}, {2005, 3}, {1.7e9, 20}} {
		for _, precision := range []string{"float32", "mixed_bfloat16"} {
			onDevices(t, fmt.Sprint(unit, precision), func(t *testing.T, device string) {
				c := config{X: x, Y: y, Labels: data.Values, Padded: true, Device: device}
				loss := "{type: mse, host: {ignore_label: -1}}, train: {precision: " + precision + "}"
				c.Job = scoringJob(loss, "mean_absolute_error, mean_output")
				means := slices.Repeat([]float64{unit.mean}, 3)
				c.LabelScale = &data.LabelScale{Mean: means, Std: []float64{unit.std, 2 * unit.std, unit.std}}
				got := scoresOf(evaluate(t, prepare(t, c), c))
				for i, want := range []float64{off * off, off * unit.std, off * unit.std, unit.mean + unit.std} {
					near(t, fmt.Sprint("score ", i, " over its right value"), []float64{got[i] / want}, []float64{1}, 1e-5)
				}
			})
		}
	}
}

func TestALossThatTakesLogitsGetsThem(t *testing.T) {
	x, binary, classes := floats(2, 1, -2, 3, 0, 2, -1), floats(2, 1, 0, 0, 0, 1, 1), ids(tensor.Shape{2}, 0, 1)
	lossOf := func(layers, loss string, y *tensor.Tensor) (*modeltest.Model, []float64) {
		job := fmt.Sprintf("{model: [{type: dense, units: 3}, %s], loss: %s, optimizer: sgd}", layers, loss)
		m := prepare(t, config{Job: job, X: x, Y: y})
		return m, append([]float64{m.Step().Loss}, m.Value("dense/bias")...)
	}
	for _, c := range []struct {
		layers, loss, plainLoss string
		y                       *tensor.Tensor
	}{
		{"sigmoid, flatten", "sigmoid_cross_entropy", "sigmoid_cross_entropy", binary},
		{"sigmoid", "log_loss", "sigmoid_cross_entropy", binary},
		{"softmax", "softmax_cross_entropy", "softmax_cross_entropy", classes},
	} {
		m, got := lossOf(c.layers, c.loss, c.y)
		_, want := lossOf("flatten", c.plainLoss, c.y)
		near(t, c.layers+" under "+c.loss, got, want, 1e-6)
		must(t, m.CheckOutputs())
	}
	for layers, refused := range map[string]bool{
		"spelled_sigmoid": true, "softmax": true, "sigmoid, {type: dropout, rate: 0.5}": true, "tanh": false,
	} {
		if m, _ := lossOf(layers, "sigmoid_cross_entropy", binary); (m.CheckOutputs() != nil) != refused {
			t.Errorf("%s: %v", layers, m.CheckOutputs())
		}
	}
}

func TestAMetricsThresholdSuitsProbabilities(t *testing.T) {
	for _, layer := range []string{"sigmoid", "spelled_sigmoid"} {
		c := config{X: floats(4, -2, -1, 0.3, 2), Y: floats(4, 0, 1, 1, 1), Labels: data.Binary}
		c.Job = "{model: [{type: dense, units: 1, kernel_initializer: 1}, " + layer + "], loss: mse, optimizer: sgd, " +
			"metrics: [recall, {type: recall, name: sure, threshold: 0.6}]}"
		near(t, layer+": the accuracy and the recalls", scoresOf(evaluate(t, prepare(t, c), c))[1:], []float64{0.75, 2.0 / 3, 1.0 / 3}, 1e-6)
	}
}

// onAllDevices adds XLA, whose compiler is free to rewrite arithmetic that only matters at the edge of float32.
func onAllDevices(t *testing.T, name string, test func(t *testing.T, device string)) {
	onDevices(t, name, test)
	t.Run(strings.TrimPrefix(name+"/pjrt", "/"), func(t *testing.T) { test(t, "pjrt") })
}

func TestClippingAHugeNormOnEveryDevice(t *testing.T) {
	onAllDevices(t, "", func(t *testing.T, device string) {
		job := linearJob(zeroDense, "type: sgd, learning_rate: 1, clipnorm: 1", "")
		m := prepare(t, config{Job: job, X: floats(1, 1.2e20, -1.6e20), Y: floats(1, 1), Device: device})
		m.Step()
		near(t, "the kernel", m.Value("dense/kernel"), []float64{-0.6, 0.8}, 1e-6)
	})
}

func TestDiagnosis(t *testing.T) {
	const (
		table = "{type: embedding, input_dim: 2, output_dim: 1, embeddings_initializer: 0}"
		one   = "{type: dense, units: 1, use_bias: false, kernel_initializer: 1}"
		sqrt  = `the gradient of sqrt, in the backward pass in "unit_rows", unit_rows (probes.wasm)`
	)
	for name, c := range map[string]struct {
		layers, optimizer, train string
		x                        *tensor.Tensor
		want                     string
	}{
		"forward":      {layers: one + ", logarithm, " + one, x: floats(2, 1, -1), want: `log, in the forward pass in "logarithm"`},
		"accumulating": {layers: one + ", unit_rows", train: "accumulate: 3", x: floats(2, 1, 0), want: sqrt},
		"clipped":      {layers: one + ", unit_rows", optimizer: "clipvalue: 1", x: floats(2, 1, 0), want: sqrt},
		"sparse":       {layers: table + ", unit_rows", x: ids(tensor.Shape{2}, 0, 1), want: sqrt},
		"scaled":       {layers: one + ", unit_rows", train: "precision: mixed_float16", x: floats(2, 1, 0), want: sqrt},
		"update":       {layers: one, optimizer: "learning_rate: 1e38", x: floats(2, 5, 5), want: `in the update in "optimizer", sgd`},
	} {
		onAllDevices(t, name, func(t *testing.T, device string) {
			job := linearJob(c.layers, "type: sgd, "+c.optimizer, c.train)
			m := prepare(t, config{Job: job, X: c.x, Y: floats(2, 1, 1), Device: device, Replicas: 3})
			step := m.Step()
			for step.Skipped && !step.NonFinite {
				step = m.Step()
			}
			cause, err := m.Diagnose(t.Context(), m.Batch(c.x, floats(2, 1, 1)))
			if !step.NonFinite || err != nil || !strings.Contains(cause, c.want) {
				t.Errorf("%+v has the cause %q, %v", step, cause, err)
			}
		})
	}
}

// A kernel of its own for each variable would read the gradient and the weight once more.
func TestWatchingForNaNsJoinsTheOptimizersLoop(t *testing.T) {
	for _, optimizer := range []string{"sgd", "adam", "adamw, amsgrad: true, use_ema: true", "sgd, momentum: 0.9"} {
		for _, replicas := range []int{1, 2} {
			job := "{model: [{type: dense, units: 48}, relu, {type: dense, units: 3}], loss: mse, optimizer: {type: " + optimizer + "}}"
			m := modeltest.New(t, config{Job: job, X: filled(0, 4, 80), Y: filled(0, 4, 3), Device: "cpu", Replicas: replicas})
			p, err := m.TrainingProgram(t.Context(), m.Batch(filled(0, 4, 80), filled(0, 4, 3)).Signature())
			must(t, err)
			var passes []string
			for _, kernel := range p.Plan().Kernels {
				if size := kernel.Shape.Size(); size == 80*48 || size == 4*80*48 {
					passes = append(passes, fmt.Sprint(kernel.Name, kernel.Ops))
				}
			}
			if len(passes) != 2 {
				t.Errorf("%s on %d replicas: want the gradient's product and one loop, got %q", optimizer, replicas, passes)
			}
		}
	}
}
