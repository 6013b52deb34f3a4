package model_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	positions = 2
	ignored   = -1
)

// labelled is a job and the kind of batch that it takes.
type labelled struct {
	job           string
	ids, multiple bool
	// hidden lists the labels that do not count, and share is how many of a batch's are such.
	hidden []float64
	share  float64
}

// drawLabelled draws a job with a verb for train.accumulate.
func drawLabelled(t *rapid.T) (l labelled, padded bool) {
	l.ids, l.multiple = rapid.Bool().Draw(t, "ids"), rapid.Bool().Draw(t, "several labels")
	layers := []string{"dense, units: 2"}
	if l.ids {
		layers = []string{fmt.Sprintf("embedding, input_dim: %d, output_dim: 2", vocabulary)}
	}
	others := []string{"penalized", "penalized", "regularized", "tanh", "dense, units: 3, kernel_regularizer: {l2: 0.1}"}
	layers = append(layers, rapid.SliceOfN(rapid.SampledFrom(others), 0, 3).Draw(t, "layers")...)
	layers = append(layers, fmt.Sprint("dense, units: ", classes))
	loss, padding := "softmax_cross_entropy", float64(modeltest.Padding)
	if l.multiple {
		loss, padding = rapid.SampledFrom([]string{"sigmoid_cross_entropy", "mse"}).Draw(t, "loss"), math.NaN()
	}
	var keys []string
	if rapid.Bool().Draw(t, "class weights") {
		keys = append(keys, "class_weights: [0.5, 2, 0]")
	}
	if rapid.Bool().Draw(t, "an ignored label") {
		keys = append(keys, fmt.Sprint("ignore_label: ", ignored))
		l.hidden = append(l.hidden, ignored)
	}
	if padded = rapid.Bool().Draw(t, "padding"); padded {
		l.hidden = append(l.hidden, padding)
	}
	l.share = rapid.SampledFrom([]float64{0.3, 0.8, 1}).Draw(t, "hidden share")
	l.job = fmt.Sprintf("model: [{type: %s}]\nloss: {type: %s, reduction: %s, host: {%s}}\noptimizer: {learning_rate: 0.05, type: %s%s}\n",
		strings.Join(layers, "}, {type: "), loss, rapid.SampledFrom([]string{"mean", "sum"}).Draw(t, "reduction"), strings.Join(keys, ", "),
		rapid.SampledFrom(optimizers).Draw(t, "optimizer"), rapid.SampledFrom(clipping).Draw(t, "clipping")) + "train: {accumulate: %d}"
	return l, padded
}

func (l labelled) batch(random *rand.Rand, rows int) (x, y *tensor.Tensor) {
	row := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{positions, 3}}
	if l.ids {
		row = tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{positions}}
	}
	x, _ = randomBatch(random, row, rows)
	y, values := tensor.New(tensor.Int32, tensor.Shape{rows, positions}), classes
	if l.multiple {
		y, values = tensor.New(tensor.Float32, tensor.Shape{rows, positions, classes}), 2
	}
	for i := range y.Shape.Size() {
		y.Set(i, float64(random.IntN(values)))
		if len(l.hidden) > 0 && random.Float64() < l.share {
			y.Set(i, l.hidden[random.IntN(len(l.hidden))])
		}
	}
	return x, y
}

func reported(step model.Step) []float64 {
	values := []float64{step.Loss}
	for _, summary := range step.Summaries {
		values = append(values, summary.Value)
	}
	return values
}

func TestAnySplitOfABatchGivesTheUpdateOfTheWhole(t *testing.T) {
	t.Parallel()
	modules := []*modeltest.Module{modeltest.Build(t, "testdata/probe")}
	rapid.Check(t, func(r *rapid.T) {
		t := example{t, r}
		l, padded := drawLabelled(r)
		sizes := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(r, "batches")
		rows := 0
		for _, size := range sizes {
			rows += size
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 0))
		config := modeltest.Config{Job: fmt.Sprintf(l.job, 1), Modules: modules, Padded: padded}
		config.X, config.Y = l.batch(random, rows)
		whole := modeltest.New(t, config)
		config.Job = fmt.Sprintf(l.job, len(sizes))
		config.X, config.Y = l.batch(random, slices.Max(sizes))
		config.Device, config.Replicas = rapid.SampledFrom(modeltest.Devices).Draw(r, "device"), rapid.IntRange(1, 3).Draw(r, "replicas")
		split := modeltest.New(t, config)
		for range 2 {
			x, y := l.batch(random, rows)
			var step model.Step
			begin := 0
			for _, size := range sizes {
				step = split.StepOn(x.Rows(begin, begin+size), y.Rows(begin, begin+size))
				begin += size
			}
			modeltest.Near(t, "the loss and the summaries", reported(step), reported(whole.StepOn(x, y)), rounding)
		}
		for _, name := range whole.Names() {
			modeltest.Near(t, name, split.Value(name), whole.Value(name), rounding)
		}
	})
}

func TestAccumulationWeighsLabelsUnderALossScale(t *testing.T) {
	const job = "model: [{type: times}]\nloss: {type: mse, host: {ignore_label: -1}}\noptimizer: " + plainSGD +
		"\ntrain: {accumulate: 3, precision: mixed_float16}"
	x := floats(1, 1, 1)
	everywhere(t, modeltest.Config{Job: job, X: x, Y: x, Modules: []*modeltest.Module{modeltest.Build(t, "testdata/probe")}},
		func(t *testing.T, m *modeltest.Model) {
			m.StepOn(x, floats(1, 0.75, 0.75))
			m.StepOn(x, floats(1, ignored, 0.875))
			step := m.StepOn(x, floats(1, ignored, ignored))
			modeltest.Near(t, "the loss", []float64{step.Loss}, []float64{(0.0625 + 0.0625 + 0.015625) / 3}, rounding)
			expect(t, m, "times/w", 1-2*(0.25+0.25+0.125)/3)
		})
}
