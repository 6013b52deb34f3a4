package stock_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

// answer is what a model says to one yes-or-no question, and the truth.
type answer struct {
	score             float64
	predicted, actual bool
}

// plainAUC goes through all pairs of a positive and a negative.
func plainAUC(answers []answer) float64 {
	var wins, pairs float64
	for _, yes := range answers {
		for _, no := range answers {
			if !yes.actual || no.actual {
				continue
			}
			pairs++
			switch {
			case yes.score > no.score:
				wins++
			case yes.score == no.score:
				wins += 0.5
			}
		}
	}
	return wins / pairs
}

func countAnswers(answers []answer, holds func(answer) bool) (count float64) {
	for _, a := range answers {
		if holds(a) {
			count++
		}
	}
	return count
}

func plainF1(answers []answer) float64 {
	right := countAnswers(answers, func(a answer) bool { return a.predicted && a.actual })
	wrong := countAnswers(answers, func(a answer) bool { return a.predicted != a.actual })
	return 2 * right / (2*right + wrong)
}

// plainMean averages a measure over the classes that have it, which count alike or by their labels.
func plainMean(classes [][]answer, measure func([]answer) float64, byLabels bool) float64 {
	var sum, total float64
	for _, answers := range classes {
		weight := 1.0
		if byLabels {
			weight = countAnswers(answers, func(a answer) bool { return a.actual })
		}
		value := measure(answers)
		if !math.IsNaN(value) {
			sum += weight * value
			total += weight
		}
	}
	return sum / total
}

// classification is a set of outputs with their labels, of which -1 is ignored.
type classification struct {
	kind    data.LabelKind
	columns int
	// ending is more layers, after those that give the outputs as they are.
	ending          string
	outputs, labels []float64
}

const classifiedRows = 67

// drawClassification takes each output from score, given whether its answer is yes. No label is of the last of 4 classes.
func drawClassification(kind data.LabelKind, columns int, score func(r *rand.Rand, yes float64) float64) classification {
	r := rand.New(rand.NewPCG(1, uint64(columns)))
	c := classification{kind: kind, columns: columns}
	for range classifiedRows {
		class := r.IntN(min(columns, 3))
		isIgnored := r.IntN(8) == 0
		for column := range columns {
			yes := 0.0
			if kind == data.Binary && r.IntN(3) == 0 || kind != data.Binary && column == class {
				yes = 1
			}
			c.outputs = append(c.outputs, float64(float32(score(r, yes))))
			if kind == data.Binary {
				isIgnored = r.IntN(8) == 0
			}
			if isIgnored {
				yes = -1
			}
			if kind != data.ClassNumbers {
				c.labels = append(c.labels, yes)
			}
		}
		if isIgnored {
			class = -1
		}
		if kind == data.ClassNumbers {
			c.labels = append(c.labels, float64(class))
		}
	}
	return c
}

// answers returns those of each column.
func (c classification) answers() [][]answer {
	classes := make([][]answer, c.columns)
	for i, output := range c.outputs {
		row, column := i/c.columns, i%c.columns
		logits := c.outputs[row*c.columns:][:c.columns]
		a := answer{score: output, predicted: output > 0}
		if c.kind != data.Binary {
			a.predicted = column == slices.Index(logits, slices.Max(logits))
		}
		label := c.labels[min(i, len(c.labels)-1)]
		a.actual = label == 1
		if c.kind == data.ClassNumbers {
			label = c.labels[row]
			a.actual = label == float64(column)
			a.score = 0 // less the odds against the class
			for other, logit := range logits {
				if other != column {
					a.score -= math.Exp(logit - output)
				}
			}
		}
		if label != -1 {
			classes[column] = append(classes[column], a)
		}
	}
	return classes
}

func (c classification) batch(begin, end int) (x, y *tensor.Tensor) {
	x = floats(end-begin, c.outputs[begin*c.columns:end*c.columns]...)
	if c.kind == data.ClassNumbers {
		return x, ids(tensor.Shape{end - begin}, c.labels[begin:end]...)
	}
	return x, floats(end-begin, c.labels[begin*c.columns:end*c.columns]...)
}

func (c classification) config(metrics string) config {
	loss := "sigmoid_cross_entropy"
	if c.kind == data.ClassNumbers {
		loss = "softmax_cross_entropy"
	}
	job := fmt.Sprintf("{model: [{type: dense, units: %d, kernel_initializer: zeros}, {type: add, inputs: [dense, input]}%s], "+
		"loss: {type: %s, host: {ignore_label: -1}}, metrics: [%s], optimizer: sgd}", c.columns, c.ending, loss, metrics)
	x, y := c.batch(0, min(32, len(c.outputs)/c.columns))
	return config{Job: job, X: x, Y: y, Labels: c.kind}
}

// scores evaluates in batches of 32, so the last one leaves some replicas without rows.
func (c classification) scores(t *testing.T, m *modeltest.Model) map[string]float64 {
	t.Helper()
	var totals model.Totals
	rows := len(c.outputs) / c.columns
	for begin := 0; begin < rows; begin += 32 {
		batch, err := m.Evaluate(t.Context(), m.Batch(c.batch(begin, min(begin+32, rows))))
		must(t, err)
		totals.Add(batch)
	}
	return concluded(t, m, totals)
}

func concluded(t *testing.T, m *modeltest.Model, totals model.Totals) map[string]float64 {
	t.Helper()
	must(t, m.Conclude(t.Context(), &totals))
	scores := map[string]float64{}
	for _, score := range m.Scores(totals) {
		scores[score.Name] = score.Value
	}
	return scores
}

// expected returns what each metric must give, by its options.
func (c classification) expected() map[string]float64 {
	classes := c.answers()
	areas := classes
	hasTwoClasses := c.columns == 1 || c.columns == 2 && c.kind == data.ClassNumbers
	if c.columns == 1 {
		var opposite []answer
		for _, a := range classes[0] {
			opposite = append(opposite, answer{-a.score, !a.predicted, !a.actual})
		}
		classes = [][]answer{opposite, classes[0]}
	}
	want := map[string]float64{
		"auc":                    plainMean(areas, plainAUC, false),
		"auc, average: weighted": plainMean(areas, plainAUC, true),
		"auc, average: micro":    plainAUC(slices.Concat(areas...)),
		"auc, class_id: 0":       plainAUC(classes[0]),
		"f1":                     plainMean(classes, plainF1, false),
		"f1, average: macro":     plainMean(classes, plainF1, false),
		"f1, average: weighted":  plainMean(classes, plainF1, true),
		"f1, average: micro":     plainF1(slices.Concat(classes...)),
		"f1, class_id: 0":        plainF1(classes[0]),
	}
	if hasTwoClasses {
		want["f1"] = plainF1(classes[1])
		want["auc, average: micro"] = want["auc"]
	}
	return want
}

// check compares every metric of want on one device.
func (c classification) check(t *testing.T, want map[string]float64, device, strategy string, replicas int) {
	t.Helper()
	var metrics []string
	for options := range want {
		metrics = append(metrics, fmt.Sprintf("{type: %s, name: %q}", options, nameOf(options)))
	}
	setup := c.config(strings.Join(metrics, ", "))
	if c.ending == ", softmax" {
		setup.Modules = []*modeltest.Module{modeltest.Build(t, "testdata/probes")}
	}
	setup.Device = device
	setup.Strategy = strategy
	setup.Replicas = replicas
	got := c.scores(t, modeltest.New(t, setup))
	for options, value := range want {
		score := got[nameOf(options)]
		if !(math.Abs(score-value) < 1e-12) && !(math.IsNaN(score) && math.IsNaN(value)) {
			t.Errorf("on %d replicas, {%s} is %v, want %v", replicas, options, score, value)
		}
	}
}

var nameOf = strings.NewReplacer(":", "", ".", "").Replace

func usualScore(r *rand.Rand, yes float64) float64 { return r.NormFloat64() + yes - 0.5 }

func TestAUCAndF1EqualAPlainImplementation(t *testing.T) {
	tied := func(r *rand.Rand, yes float64) float64 { return math.Round(usualScore(r, yes)) }
	saturated := func(r *rand.Rand, yes float64) float64 { return 60 * usualScore(r, yes) }
	narrow := func(r *rand.Rand, yes float64) float64 { return 1e-8 * usualScore(r, yes) }
	endingIn := func(c classification, layer string) classification {
		c.ending = ", " + layer
		return c
	}
	for name, c := range map[string]classification{
		"one logit with ties":     drawClassification(data.Binary, 1, tied),
		"one saturated sigmoid":   endingIn(drawClassification(data.Binary, 1, saturated), "sigmoid"),
		"two classes with ties":   drawClassification(data.ClassNumbers, 2, tied),
		"an absent class":         drawClassification(data.ClassNumbers, 4, usualScore),
		"a narrow band":           drawClassification(data.ClassNumbers, 3, narrow),
		"a saturated softmax":     endingIn(drawClassification(data.ClassNumbers, 3, saturated), "softmax"),
		"one-hot under a sigmoid": drawClassification(data.OneHot, 3, usualScore),
		"several labels":          drawClassification(data.Binary, 3, tied),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.check(t, c.expected(), "cpu", "mirrored", 1)
			c.check(t, c.expected(), "cpu", "mirrored", 5)
		})
	}
}

func TestAUCAndF1OnEveryDeviceAndStrategy(t *testing.T) {
	c := drawClassification(data.ClassNumbers, 3, usualScore)
	all := c.expected()
	want := map[string]float64{"auc": all["auc"], "f1": all["f1"]}
	for _, device := range []string{"reference", "cpu", "pjrt"} {
		for _, strategy := range []string{"mirrored", "central_storage", "tpu"} {
			t.Run(device+"/"+strategy, func(t *testing.T) { c.check(t, want, device, strategy, 4) })
		}
	}
}

func TestAUCAndF1InSpecialCases(t *testing.T) {
	nan := math.NaN()
	for name, c := range map[string]struct {
		classification
		want map[string]float64
	}{
		"only negatives": {
			classification{kind: data.Binary, columns: 1, outputs: []float64{-1, -2, 3}, labels: []float64{0, 0, -1}},
			map[string]float64{"auc": nan, "f1": nan, "f1, class_id: 0": 1, "f1, average: macro": 1},
		},
		"a negative's score is NaN": {
			classification{kind: data.Binary, columns: 1, outputs: []float64{nan, 1, 2}, labels: []float64{0, 0, 1}},
			map[string]float64{"auc": nan},
		},
		"an ignored score is NaN": {
			classification{kind: data.Binary, columns: 1, outputs: []float64{nan, 1, 2}, labels: []float64{-1, 0, 1}},
			map[string]float64{"auc": 1},
		},
		"a label that never comes up counts as 0, and one that is always ignored not at all": {
			classification{kind: data.Binary, columns: 3, outputs: []float64{1, -1, 1, -1, -1, 1}, labels: []float64{1, 0, -1, 0, 0, -1}},
			map[string]float64{"auc": 1, "f1": 0.5, "f1, average: weighted": 1},
		},
		"a class that is neither true nor predicted": {
			classification{kind: data.ClassNumbers, columns: 3, outputs: []float64{1, 0, 0, 1, 0, 0, 0, 1, 0}, labels: []float64{0, 1, 1}},
			map[string]float64{"f1": 2.0 / 3, "f1, class_id: 2": nan, "f1, threshold: 0.1": (0.5 + 0.8 + 0) / 3},
		},
		"a threshold on one logit": { // The probabilities of class 1 are 0.27, 0.38 and 0.73.
			classification{kind: data.Binary, columns: 1, outputs: []float64{-1, -0.5, 1}, labels: []float64{0, 1, 1}},
			map[string]float64{"f1": 2.0 / 3, "f1, threshold: 0.3": 1, "f1, threshold: 0.7, class_id: 0": 1},
		},
		"a threshold on two": {
			classification{kind: data.ClassNumbers, columns: 2, outputs: []float64{1, 0, 0.5, 0, 0, 1}, labels: []float64{0, 1, 1}},
			map[string]float64{"f1": 2.0 / 3, "f1, threshold: 0.3": 1, "f1, threshold: 0.7, class_id: 0": 1},
		},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, c.want, "cpu", "mirrored", 2) })
	}
}

func TestF1LosesNoCountPastTheIntegersOfFloat32(t *testing.T) {
	const rows, repeats = 4099, 1 << 13
	m := modeltest.New(t, classification{kind: data.Binary, columns: 1, outputs: []float64{1}, labels: []float64{1}}.config("f1"))
	right, err := m.Evaluate(t.Context(), m.Batch(filled(1, rows, 1), filled(1, rows, 1)))
	must(t, err)
	totals, err := m.Evaluate(t.Context(), m.Batch(filled(1, 1, 1), filled(0, 1, 1)))
	must(t, err)
	for range repeats {
		totals.Add(right)
	}
	got := concluded(t, m, totals)["f1"]
	want := 2.0 * rows * repeats / (2*rows*repeats + 1)
	if got != want {
		t.Errorf("one mistake in %d gives %v, want %v", rows*repeats, got, want)
	}
}

func lastErrorConfig(t *testing.T, loss string) config {
	return config{
		Job: fmt.Sprintf("{model: [%s], loss: %s, metrics: [last_error], optimizer: sgd}", zeroDense, loss),
		X:   floats(3, 0, 0, 0), Y: floats(3, 1, 2, 3), Replicas: 2, Modules: []*modeltest.Module{modeltest.Build(t, "testdata/probes")},
	}
}

func TestATallyKeepsRowsInOrderAndInTheLabelsOwnUnit(t *testing.T) {
	c := lastErrorConfig(t, "mse")
	c.LabelScale = &data.LabelScale{Mean: []float64{1e9}, Std: []float64{0.5}}
	near(t, "the last error", []float64{modeltest.New(t, c).Score(c.X, c.Y)["last_error"]}, []float64{-1.5}, 0)
}

func TestATallyMustReadItsMaskIfLabelsAreIgnored(t *testing.T) {
	c := lastErrorConfig(t, "{type: mse, host: {ignore_label: 2}}")
	m := modeltest.New(t, c)
	_, err := m.Evaluate(t.Context(), m.Batch(c.X, c.Y))
	if err == nil || !strings.Contains(err.Error(), "does not read its mask") {
		t.Errorf("got %v", err)
	}
}

func TestAUCRanksMoreRowsThanAStepCouldCompare(t *testing.T) {
	const rows = 1<<20 + 1
	c := classification{kind: data.Binary, columns: 1, outputs: []float64{1}, labels: []float64{1}}.config("auc")
	c.Device = "cpu"
	x, y := filled(0, rows, 1), filled(0, rows, 1)
	y.Set(0, 1) // It ties with every negative but one, which it beats.
	x.Set(1, -1)
	near(t, "the area", []float64{modeltest.New(t, c).Score(x, y)["auc"]}, []float64{0.5 + 0.5/(rows-1)}, 1e-15)
}
