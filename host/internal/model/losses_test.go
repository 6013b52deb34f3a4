package model_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

type columns = map[string]*tensor.Tensor

func ints(shape tensor.Shape, values ...float64) *tensor.Tensor {
	return tensor.FromFloat64s(tensor.Int32, shape, values)
}

// twoHeads has the layers a on x and b on extra, whose outputs equal their inputs at first.
func twoHeads(t testing.TB, rest string) modeltest.Config {
	return modeltest.Config{
		Job: "model: [{type: times, name: a}, {type: times, name: b, inputs: [input:extra]}]\noptimizer: " + plainSGD + "\n" + rest,
		X:   floats(4, 1, 0, 0, 1, 2, 0, 0, 3), Y: ints(tensor.Shape{4}, 0, 1, 1, 1),
		More: columns{
			"extra": floats(4, 1, 2, 3, 4), "price": floats(4, 0, 2, 5, -1), "importance": floats(4, 2, 0, 1, 0.5),
			"by_value": floats(4, 1, 0, 0, 1, 0, 0, 1, 1), "other_class": ints(tensor.Shape{4}, 1, 0, 0, 0),
		},
		Modules: []*modeltest.Module{modeltest.Build(t, "testdata/probe")},
	}
}

func expectScores(t *testing.T, got, want map[string]float64) {
	t.Helper()
	if !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		t.Fatalf("the scores are %v, want %v", got, want)
	}
	for name, value := range want {
		modeltest.Near(t, name, []float64{got[name]}, []float64{value}, rounding)
	}
}

func TestEachLossHasItsOwnOutputTargetAndWeights(t *testing.T) {
	config := twoHeads(t, `loss:
  - {type: softmax_cross_entropy, host: {output: a, sample_weight: importance}}
  - {type: mse, host: {target: price, weight: 0.25, ignore_label: -1}}
metrics:
  - {type: mean_absolute_error, name: against_extra, host: {target: extra}}
  - {type: accuracy, name: other, host: {output: a, target: other_class}}
  - {type: mae, name: usual}`)
	softplus := func(x float64) float64 { return math.Log1p(math.Exp(x)) }
	// A row's weight leaves the count alone, and an ignored label does not.
	a, b := (2*softplus(-1)+softplus(2)+0.5*softplus(-3))/4, (1.0+0+4)/3
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		expectScores(t, m.Score(config.X, config.Y), map[string]float64{
			"loss": a + 0.25*b, "a_loss": a, "b_loss": b, "accuracy": 0.75, "a_accuracy": 0.75, "mae": 1, "b_mae": 1,
			"against_extra": 0, "other": 0.25, "usual": 1,
		})
		step := m.Step()
		modeltest.Near(t, "the loss and its terms", reported(step), []float64{a + 0.25*b, a, b}, rounding)
		expect(t, m, "b/w", 1-0.25*2*(1*1+0*2-2*3)/3)
	})
}

func TestAccuracyIsNamedWhereTwoOutputsHaveOne(t *testing.T) {
	config := twoHeads(t, `loss:
  - {type: softmax_cross_entropy, host: {output: a, name: own}}
  - {type: softmax_cross_entropy, host: {output: a, name: other, target: other_class}}`)
	m := modeltest.New(t, config)
	scores := m.Score(config.X, config.Y)
	want := []string{"loss", "own_loss", "own_accuracy", "other_loss", "other_accuracy"}
	if !slices.Equal(m.ScoreNames(), want) || scores["own_accuracy"] != 0.75 || scores["other_accuracy"] != 0.25 {
		t.Errorf("the scores are %v, in the order %v", scores, m.ScoreNames())
	}
}

func TestWeightsMayBeFinerThanTheValuesOfALoss(t *testing.T) {
	config := twoHeads(t, "loss: {type: mse, host: {output: a, sample_weight: by_value}}")
	config.Y = floats(4, 0, 5, 5, 3, 5, 5, 3, 3)
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		modeltest.Near(t, "the loss", []float64{m.Step().Loss}, []float64{(1.0 + 4 + 0 + 9) / 8}, rounding)
	})
	// An axis of length 1 is repeated, and does not make way for the next.
	square := twoHeads(t, "loss: {type: mse, host: {output: a, sample_weight: by_value}}")
	square.X = tensor.FromFloat64s(tensor.Float32, tensor.Shape{1, 2, 2}, []float64{1, 2, 3, 4})
	square.Y = tensor.New(tensor.Float32, square.X.Shape)
	square.More["by_value"] = tensor.FromFloat64s(tensor.Float32, tensor.Shape{1, 1, 2}, []float64{1, 0})
	modeltest.Near(t, "the loss", []float64{modeltest.New(t, square).Step().Loss}, []float64{(1.0 + 9) / 4}, rounding)

	config.More["by_value"] = counting(4, 3)
	expectRefusal(t, config, `sample_weight: a row of "by_value" has the shape [3], but the loss of a row has [2]; `+
		"give one weight for each row, or one for each of those values")
}

func TestTheInputCanBeTheTarget(t *testing.T) {
	config := probe(t, "times", plainSGD, floats(3, 1, 2, 3), nil)
	config.Job = "model: [times]\nloss: {type: mse, host: {target: x}}\noptimizer: {type: sgd, learning_rate: 0.03}"
	config.Init = map[string][]float64{"times/w": {2}}
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		modeltest.Near(t, "the loss", []float64{m.Step().Loss}, []float64{14.0 / 3}, rounding)
		expect(t, m, "times/w", 2-0.03*2*14/3)
	})
}

func TestLossesThatContradictEachOtherAreRefused(t *testing.T) {
	expectRefusal(t, twoHeads(t, "loss: [{type: mse, host: {target: price, ignore_label: -1}}, {type: mae, host: {target: price}}]"),
		`loss "b_mae": an earlier loss has the target "price" too, but not the same ignore_label; give them the same one`)
	config := twoHeads(t, "loss: [{type: mse, host: {target: price}}, mae]")
	config.Y, config.LabelScale = floats(4, 1, 2, 3, 4), &data.LabelScale{Mean: []float64{5}, Std: []float64{2}}
	expectRefusal(t, config, "so its predictions would have no unit; give each target an output of its own")
}

func TestALayerThatFeedsNoLossIsNotCalledTrained(t *testing.T) {
	layers := modeltest.New(t, twoHeads(t, "loss: {type: mse, host: {target: price}}")).Layers()
	if a, b := layers[0], layers[1]; a.Trained != 0 || a.Unreached != 1 || b.Trained != 1 || b.Unreached != 0 {
		t.Errorf("the layers are %+v", layers)
	}
}

func TestAccuracyOfARegressionIsRefused(t *testing.T) {
	config := twoHeads(t, "loss: {type: mse, host: {target: price}}\nmetrics: [{type: accuracy, host: {target: price}}]")
	m := modeltest.New(t, config)
	_, err := m.Evaluate(t.Context(), m.Batch(config.X, nil))
	const want = `job.yaml:4: metric "accuracy": accuracy needs classes, but the output "b" does not predict any of "price"`
	if fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func randomColumns(random *rand.Rand, rows int) columns {
	fill := func(dtype tensor.DType, draw func() float64, row ...int) *tensor.Tensor {
		column := tensor.New(dtype, slices.Concat(tensor.Shape{rows}, row))
		for i := range column.Shape.Size() {
			column.Set(i, draw())
		}
		return column
	}
	sometimesIgnored := func() float64 { return float64(random.IntN(classes+1) + ignored) }
	return columns{
		"x":          fill(tensor.Float32, random.NormFloat64, 3),
		"ids":        fill(tensor.Int32, func() float64 { return float64(random.IntN(vocabulary)) }),
		"y":          fill(tensor.Int32, sometimesIgnored),
		"price":      fill(tensor.Float32, sometimesIgnored, 2),
		"importance": fill(tensor.Float32, random.Float64),
	}
}

// drawHeads draws a job with a verb for train.accumulate.
func drawHeads(r *rapid.T) string {
	job := fmt.Sprintf(`model:
  - {type: embedding, name: table, input_dim: %d, output_dim: 3, inputs: [input:ids]}
  - {type: dense, name: left, units: 3, inputs: [input], kernel_regularizer: {l2: 0.1}}
  - {type: add, inputs: [table, left]}
  - {type: %s, name: trunk}
  - {type: dense, name: logits, units: %d}
  - {type: dense, name: estimate, units: 2, inputs: [trunk]}
loss:
`, vocabulary, rapid.SampledFrom([]string{"tanh", "penalized"}).Draw(r, "trunk"), classes)
	losses := []string{
		"softmax_cross_entropy, host: {output: logits, ignore_label: -1",
		"mse, host: {output: estimate, target: price" + rapid.SampledFrom([]string{"", ", ignore_label: -1"}).Draw(r, "ignored"),
		"mse, host: {output: trunk, target: x",
	}
	for _, loss := range rapid.Permutation(losses).Draw(r, "order") {
		job += fmt.Sprintf("  - {type: %s, weight: %v%s}, reduction: %s}\n", loss,
			rapid.SampledFrom([]float64{1, 0.3}).Draw(r, "weight"),
			rapid.SampledFrom([]string{"", ", sample_weight: importance"}).Draw(r, "row weights"),
			rapid.SampledFrom([]string{"mean", "mean", "sum"}).Draw(r, "reduction"))
	}
	return job + "optimizer: {type: sgd, learning_rate: 0.02, momentum: 0.5}\ntrain: {accumulate: %d}"
}

func TestAnySplitOfABatchGivesTheUpdateOfTheWholeUnderSeveralLosses(t *testing.T) {
	t.Parallel()
	modules := []*modeltest.Module{modeltest.Build(t, "testdata/probe")}
	rapid.Check(t, func(r *rapid.T) {
		t := example{t, r}
		job := drawHeads(r)
		sizes := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(r, "batches")
		rows := 0
		for _, size := range sizes {
			rows += size
		}
		all := randomColumns(rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 0)), rows)
		x, y := all["x"], all["y"]
		config := modeltest.Config{Job: fmt.Sprintf(job, 1), X: x, Y: y, More: all, Modules: modules}
		whole := modeltest.New(t, config)

		config.Job = fmt.Sprintf(job, len(sizes))
		config.X, config.Y = x.Rows(0, slices.Max(sizes)), y.Rows(0, slices.Max(sizes))
		config.Device = rapid.SampledFrom(modeltest.Devices).Draw(r, "device")
		config.Replicas = rapid.IntRange(1, 3).Draw(r, "replicas")
		split := modeltest.New(t, config)
		var step model.Step
		begin := 0
		for _, size := range sizes {
			var err error
			step, err = split.Train(t.Context(), split.BatchFrom(begin, x.Rows(begin, begin+size), y.Rows(begin, begin+size)))
			if err != nil {
				t.Fatal(err)
			}
			begin += size
		}
		modeltest.Near(t, "the loss and its terms", reported(step), reported(whole.Step()), rounding)
		for _, name := range whole.Names() {
			modeltest.Near(t, name, split.Value(name), whole.Value(name), rounding)
		}
	})
}
