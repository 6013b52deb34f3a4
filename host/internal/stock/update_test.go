package stock_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

// The kernel's gradient is the sum of x y over the rows, and the bias's the sum of y.
const zeroDense = "{type: dense, units: 1, kernel_initializer: 0}"

func TestTheHostServesAnyOptimizer(t *testing.T) {
	type list = []float64
	const schedule = "learning_rate: {type: piecewise_constant_decay, boundaries: [0], values: [1, 10]}"
	for _, c := range []struct {
		name, optimizer, train string
		// Each batch is two rows, one for each replica, of x = [1, 0.5].
		labels []list
		// weights are the kernel's and the bias's.
		weights list
		updates float64
	}{
		{name: "nothing", labels: []list{{1, 3}}, weights: list{-4, -2, -4}, updates: 1},
		{name: "clipvalue", optimizer: "clipvalue: 3", labels: []list{{1, -5}}, weights: list{3, 2, 3}, updates: 1},
		{name: "clipnorm", optimizer: "clipnorm: 1", labels: []list{{1, 3}}, weights: list{-0.894427, -0.447214, -1}, updates: 1},
		{name: "global_clipnorm", optimizer: "global_clipnorm: 3", labels: []list{{1, 3}}, weights: list{-2, -1, -2}, updates: 1},
		{name: "clipping after the sum", optimizer: "global_clipnorm: 2", labels: []list{{10, -9}}, weights: list{-1, -0.5, -1}, updates: 1},
		{name: "clipping zeros", optimizer: "clipnorm: 1", labels: []list{{0, 0}}, weights: list{0, 0, 0}, updates: 1},
		{name: "a schedule", optimizer: schedule, labels: []list{{1, 0}, {1, 0}}, weights: list{-11, -5.5, -11}, updates: 2},
		{name: "accumulation", train: "accumulate: 2", labels: []list{{1, 1}, {3, 3}, {9, 9}}, weights: list{-8, -4, -8}, updates: 1},
		{
			name: "all at once, with a skip", optimizer: "clipvalue: 0.75, " + schedule, train: "accumulate: 2, precision: mixed_float16",
			labels: []list{{4, 0}, {0, 0}, {1, 1}, {0, 0}, {0.5, 0}, {0, 0}}, weights: list{-5.75, -3.25, -5.75}, updates: 2,
		},
	} {
		onDevices(t, c.name, func(t *testing.T, device string) {
			x := floats(2, 1, 0.5, 1, 0.5)
			m := prepare(t, config{Job: linearJob(zeroDense, "type: plain, "+c.optimizer, c.train), X: x, Y: floats(2, 0, 0), Device: device, Replicas: 2})
			for _, labels := range c.labels {
				m.StepOn(x, floats(2, labels...))
			}
			near(t, "the weights", slices.Concat(m.Value("dense/kernel"), m.Value("dense/bias")), c.weights, 1e-6)
			near(t, "the counted updates and global_step", append(m.Value("dense/bias:updates"), float64(m.State().Step)), list{c.updates, c.updates}, 0)
		})
	}
}

func TestSparseGradientsAreMergedBeforeUse(t *testing.T) {
	const table = "{type: embedding, input_dim: 2, output_dim: 1, embeddings_initializer: 0}"
	for _, replicas := range []int{1, 2, 3} {
		onDevices(t, fmt.Sprint(replicas, " replicas"), func(t *testing.T, device string) {
			c := config{X: ids(tensor.Shape{2}, 0, 0), Y: floats(2, 1, 1), Device: device, Replicas: replicas}
			c.Job = linearJob(table, "type: adagrad, learning_rate: 1, initial_accumulator_value: 0", "")
			m := prepare(t, c)
			m.Step()
			near(t, "the accumulator", m.Value("embedding/embeddings:accumulator"), []float64{4, 0}, 0)
			near(t, "the table under adagrad", m.Value("embedding/embeddings"), []float64{-1, 0}, 1e-6)

			c.Job = linearJob(table, "type: plain, clipnorm: 1.5", "")
			m = prepare(t, c)
			m.Step()
			near(t, "the table under clipnorm", m.Value("embedding/embeddings"), []float64{-1.5, 0}, 1e-6)
		})
	}
}

func TestOptimizerGroups(t *testing.T) {
	const layers = "{type: dense, name: left, units: 1, kernel_initializer: 0, bias_collections: [small]}, " +
		"{type: dense, name: right, inputs: [input], units: 1, kernel_initializer: 0}, {type: add, inputs: [left, right]}"
	// Every gradient is 1. The weights are the left kernel and bias, then the right ones.
	for _, c := range []struct {
		optimizer, groups string
		weights           []float64
	}{
		{groups: `{variables: ["*/bias"], learning_rate: 3}`, weights: []float64{-2, -6, -2, -6}},
		{groups: `{variables: [right], gain: 5}`, weights: []float64{-2, -2, -10, -10}},
		{groups: `{collections: [small], trainable: false}`, weights: []float64{-2, 0, -2, -2}},
		{groups: `{variables: ["*"], trainable: false}, {collections: [small], trainable: true}`, weights: []float64{0, -2, 0, 0}},
		{groups: `{variables: ["l*"], gain: 2, learning_rate: 3}, {variables: ["*/kernel"], learning_rate: 5}`, weights: []float64{-20, -12, -10, -2}},
		{
			groups:  `{variables: [left/kernel], learning_rate: {type: exponential_decay, initial_learning_rate: 4, decay_steps: 1, decay_rate: 0.5}}`,
			weights: []float64{-6, -2, -2, -2},
		},
		{optimizer: "sgd, learning_rate: 1", groups: `{variables: [left], momentum: 0.5}`, weights: []float64{-2.5, -2.5, -2, -2}},
		{optimizer: "sgd, learning_rate: 1", groups: `{variables: [left], use_ema: true, ema_momentum: 0.5}`, weights: []float64{-1.5, -1.5, -2, -2}},
		{optimizer: "normalized", groups: `{variables: [left], gain: 4}, {variables: ["*/bias"], learning_rate: 3}`, weights: []float64{-4, -12, -1, -3}},
	} {
		optimizer := fmt.Sprintf("type: %s, groups: [%s]", cmp.Or(c.optimizer, "plain"), c.groups)
		onDevices(t, optimizer, func(t *testing.T, device string) {
			m := prepare(t, config{Job: linearJob(layers, optimizer, ""), X: floats(1, 1), Y: floats(1, 1), Device: device})
			m.Step()
			m.Step()
			saved, err := m.Weights(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			var got []float64
			for _, name := range []string{"left/kernel", "left/bias", "right/kernel", "right/bias"} {
				got = append(got, saved[name].At(0))
			}
			near(t, "the weights", got, c.weights, 1e-6)
		})
	}
	refused(t, config{Job: linearJob(layers, "type: plain, groups: [{collections: [smal], gain: 2}]", ""), X: floats(1, 1), Y: floats(1, 1)},
		"this optimizer group matches no variable; the model has left/kernel, left/bias, right/kernel, right/bias")
}

func TestAJointOptimizerSeesAllGradients(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		job := linearJob(zeroDense, "type: normalized, gain: 5", "accumulate: 2")
		m := prepare(t, config{Job: job, X: floats(2, 1, 2), Y: floats(2, 5, -1), Device: device, Replicas: 2})
		for range 5 {
			m.Step()
		}
		near(t, "the weights", slices.Concat(m.Value("dense/kernel"), m.Value("dense/bias")), []float64{-6, -8}, 1e-6)
		near(t, "the shared state", m.Value("optimizer:norms"), []float64{20}, 1e-6)
	})
}
