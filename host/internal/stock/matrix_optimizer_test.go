package stock_test

// These optimizers look at a variable as a whole. testdata/optimizers/generate.py has the same gradients, and their results.

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	tableName  = "table/embeddings"
	tableWidth = 3
	// everyRank outputs two rows of the table, and then each of appendedVariables.
	everyRank = "{type: embedding, name: table, input_dim: 5, output_dim: 3, partitions: 2}, {type: flatten}, " +
		"{type: appended, name: conv, variable: kernel, shape: [2, 1, 2, 3], partitions: 2}, " +
		"{type: appended, name: vector, variable: bias, shape: [3]}, " +
		"{type: appended, name: wide, variable: kernel, shape: [2, 4]}, " +
		"{type: appended, name: tall, variable: kernel, shape: [4, 2], partitions: 2}"
)

var appendedVariables = []struct {
	name string
	size int
}{{"conv/kernel", 12}, {"vector/bias", 3}, {"wide/kernel", 8}, {"tall/kernel", 8}}

// wave is a variable's starting value at step -1, and then its gradient.
func wave(size, step int) []float64 {
	elements := make([]float64, size)
	for i := range elements {
		elements[i] = math.Sin(float64((i + 1) * (i + 1) * (step + 2)))
	}
	return elements
}

// everyRankBatch is the row that gives each variable of everyRank its gradient.
func everyRankBatch(step int) (x, y *tensor.Tensor) {
	rows := []float64{float64(step % 4), float64((step + 1) % 4)}
	var gradients []float64
	for _, row := range rows {
		gradients = append(gradients, wave(5*tableWidth, step)[int(row)*tableWidth:][:tableWidth]...)
	}
	for _, v := range appendedVariables {
		gradients = append(gradients, wave(v.size, step)...)
	}
	return ids(tensor.Shape{1, 2}, rows...), floats(1, gradients...)
}

// everyRankConfig splits some variables over two replicas.
func everyRankConfig(optimizer, device string) config {
	start := values{tableName: wave(5*tableWidth, -1)}
	for _, v := range appendedVariables {
		start[v.name] = wave(v.size, -1)
	}
	x, y := everyRankBatch(0)
	return config{Job: linearJob(everyRank, optimizer, ""), X: x, Y: y, Device: device, Strategy: "central_storage", Replicas: 2, Init: start}
}

func TestOptimizersOfWholeVariablesMatchKerasAndNumPy(t *testing.T) {
	text, err := os.ReadFile("testdata/optimizers/expected.json")
	must(t, err)
	var cases []struct {
		Optimizer json.RawMessage
		Weights   values
	}
	must(t, json.Unmarshal(text, &cases))
	for _, c := range cases {
		optimizer := strings.Trim(string(c.Optimizer), "{}")
		onDevices(t, optimizer, func(t *testing.T, device string) {
			m := prepare(t, everyRankConfig(optimizer, device))
			for step := range 5 {
				m.StepOn(everyRankBatch(step))
			}
			for name, want := range c.Weights {
				near(t, name, m.Value(name), want, 5e-6)
			}
		})
	}
}

func TestOptimizersOfWholeVariablesAverageTheWeights(t *testing.T) {
	for _, name := range []string{"adafactor", "lamb", "muon", "shampoo"} {
		m := prepare(t, everyRankConfig("type: "+name+", learning_rate: 0.1, use_ema: true, ema_momentum: 0.75", "reference"))
		m.Step()
		first := values{tableName: m.Value(tableName), "tall/kernel": m.Value("tall/kernel")}
		m.StepOn(everyRankBatch(1))
		saved, err := m.Weights(t.Context())
		must(t, err)
		for variable, want := range first {
			for i, second := range m.Value(variable) {
				want[i] += 0.25 * (second - want[i])
			}
			near(t, name+"'s average of "+variable, saved[variable].Float64s(), want, 1e-6)
		}
	}
}

// Keras gives NaN here, where the mean squares of a row and of a column without gradients multiply to 0.
func TestAdafactorSurvivesARowAndAColumnWithoutGradients(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		job := linearJob("{type: dense, units: 2, use_bias: false, kernel_initializer: 1}", "type: adafactor, learning_rate: 0.1", "")
		m := prepare(t, config{Job: job, X: floats(1, 1, 0), Y: floats(1, 1e5, 0), Device: device})
		m.Step()
		near(t, "the kernel", m.Value("dense/kernel"), []float64{0.9, 1, 1, 1}, 1e-6)
	})
}

func TestMuonRefusesAPatternThatItWouldTakeLiterally(t *testing.T) {
	refused(t, everyRankConfig(`type: muon, exclude_layers: ["^tall"]`, "reference"),
		`exclude_layers has the pattern "^tall", but takes plain parts of names; `+
			"to select by a pattern, give those variables an optimizer group with type: adamw")
}

func TestShampooKeepsOnlyTheDiagonalForALargeEmbedding(t *testing.T) {
	const rows = 50_000
	job := linearJob(fmt.Sprintf("{type: embedding, name: table, input_dim: %d, output_dim: 2}", rows), "type: shampoo", "")
	m := prepare(t, config{Job: job, X: ids(tensor.Shape{1}, rows-1), Y: floats(1, 3, 4), Device: "cpu"})
	m.Step()
	for _, name := range m.Names() {
		if shape := m.Variable(name).Shape; shape.Size() > 2*rows {
			t.Errorf("%s has the shape %v", name, shape)
		}
	}
	near(t, "the last row's sum of squares", m.Value(tableName + ":left_diagonal")[rows-1:], []float64{25}, 0)
}

func TestShampooComputesRootsThatItLacksAtOnce(t *testing.T) {
	const slot = "wide/kernel:left_root"
	m := prepare(t, everyRankConfig("type: shampoo, update_every: 100", "reference"))
	m.Step()
	m.Set(slot, 0, 0, 0, 0)
	m.Step()
	if root := m.Value(slot); slices.Max(root) == 0 {
		t.Errorf("the root is still %v", root)
	}
}
