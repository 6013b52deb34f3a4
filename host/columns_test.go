package host_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// twoHeads takes floats and ids, and learns a class with row weights and a standardized price.
const twoHeads = `
model:
  - {type: dense, name: left, units: 4}
  - {type: embedding, name: words, input_dim: 7, output_dim: 2, inputs: ["input:ids"]}
  - {type: flatten, name: right}
  - {type: concat, name: both, inputs: [left, right]}
  - {type: dense, name: logits, units: 3}
  - {type: dense, name: estimate, units: 1, inputs: [both]}
loss:
  - {type: softmax_cross_entropy, host: {output: logits, sample_weight: importance}}
  - {type: mse, host: {output: estimate, target: price, weight: 0.3}}
optimizer: {type: sgd, learning_rate: 0.1}
data: {standardize: true, standardize_labels: true}
train: {batch_size: 8, epochs: 3}
`

// twoHeadsRows has 21 rows, so an epoch ends in a batch that replicas cannot share evenly.
func twoHeadsRows() tensors {
	const rows = 21
	price := random(tensor.Float32, 50, rows, 1)
	for row := range rows {
		price.Set(row, 1000+price.At(row))
	}
	return tensors{
		"x":          random(tensor.Float32, 20, rows, 5),
		"ids":        random(tensor.Int32, 7, rows, 2),
		"y":          random(tensor.Int32, 3, rows),
		"importance": random(tensor.Float32, 2, rows),
		"price":      price,
	}
}

func parseJob(t *testing.T, text, source string, sets ...string) *host.Job {
	t.Helper()
	overrides := []host.Override{host.SetValue("test", "data.train", source), host.SetValue("test", "data.test", source)}
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	job, err := host.ParseJob("job.yaml", []byte(text), overrides...)
	must(t, err)
	return job
}

func trainTwoHeads(t *testing.T, sets ...string) host.Result {
	t.Helper()
	return finish(t, t.TempDir(), parseJob(t, twoHeads, save(t, twoHeadsRows()), sets...))
}

func floatsOf(array *tensor.Tensor) []float32 {
	return tensor.View[float32](array.Cast(tensor.Float32).Data)
}

func TestEveryStrategyTrainsTwoHeadsLikeOneReplica(t *testing.T) {
	t.Parallel()
	source := save(t, twoHeadsRows())
	want := finish(t, t.TempDir(), parseJob(t, twoHeads, source))
	results := map[string]host.Result{
		"multi_worker": finishOnRanks(t, 2, t.TempDir(), parseJob(t, twoHeads, source, "strategy={type: multi_worker}")),
	}
	for _, name := range []string{"mirrored", "central_storage", "tpu"} {
		results[name] = finish(t, t.TempDir(), parseJob(t, twoHeads, source, "strategy={device: cpu, replicas: 2, type: "+name+"}"))
	}
	near := expectation{Rtol: 1e-4, Atol: 1e-5}
	for name, got := range results {
		for _, key := range []string{"loss", "logits_loss", "estimate_loss", "test_loss", "test_logits_accuracy", "test_estimate_mae"} {
			near.compare(t, name+": "+key, loggedValues(t, got, key), loggedValues(t, want, key))
		}
		weights := readTensors(t, got.Dir, modelFile)
		for variable, value := range readTensors(t, want.Dir, modelFile) {
			near.compare(t, name+": "+variable, weights[variable].Float64s(), value.Float64s())
		}
	}
}

func TestEachLossIsLoggedEvaluatedAndReported(t *testing.T) {
	t.Parallel()
	result := trainTwoHeads(t)
	classes, prices := loggedValues(t, result, "logits_loss"), loggedValues(t, result, "estimate_loss")
	if len(classes) != 9 || len(prices) != 9 {
		t.Fatalf("nine steps logged %v and %v", classes, prices)
	}
	near := expectation{Rtol: 1e-5}
	near.compare(t, "the first total", loggedValues(t, result, "loss")[:1], []float64{classes[0] + 0.3*prices[0]})

	test := result.Test
	names := slices.Sorted(maps.Keys(test.PerLoss))
	if !slices.Equal(names, []string{"estimate_loss", "estimate_mae", "logits_accuracy", "logits_loss"}) {
		t.Fatalf("the scores are %v", names)
	}
	total := test.PerLoss["logits_loss"] + 0.3*test.PerLoss["estimate_loss"]
	near.compare(t, "the model's scores", []float64{test.Loss, test.Accuracy, test.MeanAbsoluteError},
		[]float64{total, test.PerLoss["logits_accuracy"], test.PerLoss["estimate_mae"]})
	evaluated := evaluateRun(t, result, "")
	recalled := finish(t, result.Dir, loadJob(t, host.RunJobFile(result.Dir))).Test
	for _, name := range names {
		logged := loggedValues(t, result, "test_"+name)
		got := []float64{logged[2], evaluated.PerLoss[name], recalled.PerLoss[name]}
		near.compare(t, name, got, slices.Repeat([]float64{test.PerLoss[name]}, 3))
	}
	expectInReport(t, result.Dir, `aria-label="estimate_loss by step"`, "Test logits_accuracy", "Target y: 21 test labels",
		"mse of estimate against price, weight 0.3", "rows weighted by importance")
}

func TestEarlyStoppingWatchesOneLoss(t *testing.T) {
	t.Parallel()
	// The model learns, so a goal of a higher loss is best met by the first epoch.
	result := trainTwoHeads(t, "train.epochs=9", "train.early_stopping={metric: estimate_loss, mode: max, patience: 2}")
	first := loggedValues(t, result, "test_estimate_loss")[0]
	if result.ModelStep != 3 || result.Step != 9 || math.Abs(result.Test.PerLoss["estimate_loss"]-first) > 1e-6 {
		t.Errorf("got %+v with %+v, want the loss %v", result, result.Test, first)
	}
	job := parseJob(t, twoHeads, save(t, twoHeadsRows()), "train.early_stopping={metric: price_mae}")
	expectRefused(t, job, "test_estimate_loss, test_estimate_mae, test_logits_accuracy")
}

func TestARunOfTwoHeadsResumesOnlyAsItBegan(t *testing.T) {
	t.Parallel()
	rows, dir := twoHeadsRows(), t.TempDir()
	source := save(t, rows)
	if _, _, err := resume(t, dir, parseJob(t, twoHeads, source), 4); !errors.Is(err, host.ErrStopped) {
		t.Fatal(err)
	}
	for want, edit := range map[string]*strings.Replacer{
		"loss.1.host.weight":        strings.NewReplacer("weight: 0.3", "weight: 0.5"),
		"loss.1.type":               strings.NewReplacer("mse", "mae"),
		"loss.1.host.target":        strings.NewReplacer("target: price", "target: importance"),
		"loss.0.host.sample_weight": strings.NewReplacer(", sample_weight: importance", ""),
		"model.words.inputs":        strings.NewReplacer("input:ids", "input:y"),
		`column "other"`:            strings.NewReplacer("optimizer:", "metrics: [{type: mae, host: {target: other}}]\noptimizer:"),
	} {
		_, _, err := resume(t, dir, parseJob(t, edit.Replace(twoHeads), source), 0)
		wantJobError(t, err, "cannot resume", want)
	}
	for _, column := range []string{"ids", "price", "importance"} {
		_, _, err := resume(t, dir, parseJob(t, twoHeads, save(t, withChange(rows, column))), 0)
		wantJobError(t, err, "on other training data")
	}
	finish(t, dir, parseJob(t, twoHeads, source))
	expectSameRun(t, dir, finish(t, t.TempDir(), parseJob(t, twoHeads, source)).Dir)
}

// withChange returns the rows with another first value in one column.
func withChange(rows tensors, column string) tensors {
	changed := maps.Clone(rows)
	changed[column] = rows[column].Clone()
	changed[column].Set(0, math.Abs(rows[column].At(0)-1))
	return changed
}

func TestRanksCompareEveryColumn(t *testing.T) {
	t.Parallel()
	rows := twoHeadsRows()
	sources := []string{save(t, rows), save(t, withChange(rows, "importance"))}
	_, errs := trainOnRanks(t, 2, t.TempDir(), func(rank int, _ *host.Options) *host.Job {
		return parseJob(t, twoHeads, sources[rank], "strategy={type: multi_worker}")
	})
	wantError(t, errs[0], "the ranks differ", "data: rank 1 has `training data of")
}

func TestAHeadWithoutALossIsPointedOut(t *testing.T) {
	t.Parallel()
	job := parseJob(t, twoHeads, save(t, twoHeadsRows()), "loss={type: mse, host: {target: price}}")
	_, log, err := resume(t, t.TempDir(), job, 0)
	must(t, err)
	if !strings.Contains(log, `layer "logits" feeds no loss`) || strings.Count(log, "feeds no loss") != 1 {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestFilesMemoryAndONNXGiveTheSameOutputs(t *testing.T) {
	t.Parallel()
	runtime := tooltest.NeedONNXRuntime(t)
	rows := twoHeadsRows()
	inputs := tensors{"x": rows["x"], "ids": rows["ids"]}
	model := open(t, trainTwoHeads(t).Dir, 4)
	path := filepath.Join(t.TempDir(), "out.safetensors")
	_, err := model.PredictFile(t.Context(), save(t, inputs), path)
	must(t, err)
	want := read(t, path)
	if len(want) != 2 || !want["logits"].Shape.Equal(tensor.Shape{21, 3}) || math.Abs(want["estimate"].At(20)-1025) > 50 {
		t.Fatalf("got %v, want logits and prices near 1025", want)
	}

	got, err := model.PredictColumns(t.Context(), map[string][]float32{"x": floatsOf(rows["x"]), "ids": floatsOf(rows["ids"])})
	must(t, err)
	for name, values := range want {
		if !slices.Equal(got[name], floatsOf(values)) {
			t.Errorf("%s is %v from memory, and %v from a file", name, got[name], floatsOf(values))
		}
	}

	exported := export(t, model, 0)
	for _, count := range []int{1, 21} {
		first := tensors{"x": rows["x"].Rows(0, count), "ids": rows["ids"].Rows(0, count)}
		runtime.Add(t, exported, first, func(result tooltest.ONNXResult) {
			for name, values := range want {
				must(t, result.Differs(name, values.Rows(0, count), 1e-4))
			}
		})
	}

	// A table's columns can have any name, such as that of a layer or a variable.
	source := tableFile(t, "size,kind/bias,colour,ripe", 12, func(row int, random *rand.Rand) string {
		return fmt.Sprint(random.Float64(), ",", random.Float64(), ",", []string{"red", "blue"}[row%2], ",", []string{"a", "b", "c"}[row%3])
	})
	clashing := open(t, finish(t, t.TempDir(), parseJob(t, `
model:
  - {type: concat, name: both, inputs: ["input:size", "input:kind/bias"]}
  - {type: dense, name: size, units: 2}
  - {type: dense, name: kind, units: 3, inputs: [both]}
loss:
  - {type: softmax_cross_entropy, host: {output: size, target: colour}}
  - {type: softmax_cross_entropy, host: {output: kind, target: ripe}}
optimizer: sgd
train: {steps: 2}`, source)).Dir, 0)
	named, err := clashing.PredictColumns(t.Context(), map[string][]float32{"size": {2}, "kind/bias": {3}})
	must(t, err)
	oneRow := func(values ...float32) *tensor.Tensor {
		row := tensor.New(tensor.Float32, tensor.Shape{1, len(values)})
		copy(tensor.View[float32](row.Data), values)
		return row
	}
	runtime.Add(t, export(t, clashing, 0), tensors{"size": oneRow(2), "kind/bias": oneRow(3)}, func(result tooltest.ONNXResult) {
		must(t, result.Differs("size_output", oneRow(named["size"]...), 1e-4))
		must(t, result.Differs("kind", oneRow(named["kind"]...), 1e-4))
		for _, output := range []struct {
			name    string
			classes []string
		}{{"size_output", []string{"blue", "red"}}, {"kind", []string{"a", "b", "c"}}} {
			var classes []string
			must(t, json.Unmarshal([]byte(result.Metadata["trainhost.classes."+output.name]), &classes))
			if !slices.Equal(classes, output.classes) {
				t.Errorf("the classes of %s are %v", output.name, classes)
			}
		}
	})
	runtime.Finish(t)
}

func TestAChosenOutputNeedsOnlyItsInputs(t *testing.T) {
	t.Parallel()
	dir := trainTwoHeads(t).Dir
	model, _ := openWith(t, dir, host.OpenOptions{Outputs: []string{"right", "right"}})
	described := fmt.Sprint(model.Inputs(), model.Outputs())
	if described != "[{ids [2] []}] [{right [4] []}]" {
		t.Errorf("the inputs and outputs are %s", described)
	}
	if shapes := fmt.Sprint(model.InputShape(), model.OutputShape()); shapes != "[2] [4]" {
		t.Errorf("a row of input and of output have the shapes %s", shapes)
	}
	embeddings := floatsOf(readTensors(t, dir, modelFile)["words/embeddings"])
	got, err := model.Predict(t.Context(), []float32{2, 3})
	if err != nil || !slices.Equal(got, embeddings[4:8]) {
		t.Errorf("got %v, %v; want %v", got, err, embeddings[4:8])
	}
	path := filepath.Join(t.TempDir(), "out.csv")
	_, err = model.PredictFile(t.Context(), save(t, tensors{"ids": twoHeadsRows()["ids"]}), path)
	must(t, err)
	if text := string(readFile(t, "", path)); !strings.HasPrefix(text, "right_0,right_1,right_2,right_3\n") {
		t.Errorf("the file is:\n%s", text)
	}
	_, err = host.Open(t.Context(), dir, host.OpenOptions{Outputs: []string{"hidden"}})
	wantJobError(t, err, `--output: the model has no layer "hidden"`, "both, estimate, left")
}

func TestMistakesWithSeveralColumnsSayWhatToDo(t *testing.T) {
	t.Parallel()
	dir := trainTwoHeads(t).Dir
	model := open(t, dir, 0)
	_, err := model.Predict(t.Context(), make([]float32, 5))
	wantError(t, err, "2 inputs and 2 outputs", "PredictColumns")
	x := make([]float32, 10)
	for want, inputs := range map[string]map[string][]float32{
		`"ids" is missing; the model takes ["x" "ids"]`: {"x": x},
		`"ids" has 1 rows, but "x" has 2`:               {"x": x, "ids": {1, 2}},
		`"ids": 5 values are not whole rows`:            {"x": x, "ids": {1, 2, 3, 4, 5}},
	} {
		_, err := model.PredictColumns(t.Context(), inputs)
		wantError(t, err, want)
	}
	_, err = model.PredictFile(t.Context(), save(t, twoHeadsRows()), filepath.Join(t.TempDir(), "out.npy"))
	wantJobError(t, err, `["logits" "estimate"]`, "--output")

	edited := strings.Replace(string(readFile(t, dir, "job.yaml")), "target: price", "target: cost", 1)
	write(t, filepath.Join(dir, "job.yaml"), edited)
	_, err = host.Open(t.Context(), dir, host.OpenOptions{})
	wantJobError(t, err, `"cost"`, "does not belong with the run's job.yaml")
}

func TestNamedPredictionsReplaceOnlyPredictions(t *testing.T) {
	t.Parallel()
	dir, source := trainTwoHeads(t).Dir, save(t, twoHeadsRows())
	both := open(t, dir, 0)
	hidden, _ := openWith(t, dir, host.OpenOptions{Outputs: []string{"both", "left", "words"}})
	one, _ := openWith(t, dir, host.OpenOptions{Outputs: []string{"estimate"}})
	for _, name := range []string{"out.csv", "out.safetensors"} {
		path := filepath.Join(t.TempDir(), name)
		for _, model := range []*host.Model{both, hidden, one, both} {
			_, err := model.PredictFile(t.Context(), source, path)
			must(t, err)
		}
	}
	owned := []string{save(t, tensors{"logits": normals(1, 21, 3), "estimate": normals(2, 21, 1)})}
	for _, header := range []string{
		"estimate_true,estimate_pred", "logits_class", "logits_class,estimate_0", "logits_0,notes",
		"other_0,other_1", "file", "logits,estimate",
	} {
		owned = append(owned, textFile(t, "own.csv", header+"\n1,0\n"))
	}
	for _, path := range owned {
		_, err := both.PredictFile(t.Context(), source, path)
		wantJobError(t, err, "is not a file of predictions")
	}
}

func TestAHeaderLongerThanTheGuardReadsIsStillKnown(t *testing.T) {
	t.Parallel()
	model, _ := openWith(t, trainTwoHeads(t, "model.left.units=100").Dir, host.OpenOptions{Outputs: []string{"left"}})
	source, path := save(t, twoHeadsRows()), filepath.Join(t.TempDir(), "out.csv")
	for range 2 {
		_, err := model.PredictFile(t.Context(), source, path)
		must(t, err)
	}
}

func TestTheImagesOfATableStayWithinTheRoot(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	root := filepath.Join(outside, "root")
	must(t, os.Mkdir(root, 0o777))
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	write(t, filepath.Join(root, "own.png"), picture.String())
	write(t, filepath.Join(outside, "other.png"), picture.String())
	own := write(t, filepath.Join(root, "own.csv"), "photo,label\nown.png,a\nown.png,b\n")
	leaving := write(t, filepath.Join(root, "leaving.csv"), "photo,label\nown.png,a\n../other.png,b\n")
	const text = `
model: [{type: flatten, inputs: ["input:photo"]}, {type: dense, units: 2}]
loss: softmax_cross_entropy
optimizer: sgd
train: {steps: 1}`

	_, err := host.Train(t.Context(), parseJob(t, text, leaving), host.Options{Dir: t.TempDir(), Root: root})
	wantJobError(t, err, "other.png", "that this job may read")
	result, err := host.Train(t.Context(), parseJob(t, text, own), host.Options{Dir: t.TempDir(), Root: root})
	must(t, err)
	model, _ := openWith(t, result.Dir, host.OpenOptions{Root: root})
	_, err = model.PredictFile(t.Context(), leaving, filepath.Join(outside, "out.csv"))
	wantJobError(t, err, "other.png", "that this job may read")
}

// unlabelled has only the column "signal".
type unlabelled struct{}

func (unlabelled) Shape() (rows int, x, y []int) { return 16, nil, nil }

func (unlabelled) ReadRow(context.Context, int, []float32, []float32) error { return os.ErrInvalid }

func (unlabelled) Columns() map[string][]int { return map[string][]int{"signal": {2}} }

func (unlabelled) ReadColumn(_ context.Context, _ string, row int, values []float32) error {
	values[0] = 100 + float32(row)
	values[1] = 50 - 2*float32(row)
	return nil
}

func TestAnAutoencoderOfSuppliedRowsAnswersInTheirUnit(t *testing.T) {
	t.Parallel()
	job := parseJob(t, `
model: [{type: dense, units: 1, inputs: ["input:signal"]}, {type: dense, units: 2}]
loss: {type: mse, host: {target: signal}}
optimizer: {type: sgd, learning_rate: 0.2}
data: {standardize: true}
train: {batch_size: 16, steps: 200}`, "supplied:rows")
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Data: map[string]host.Dataset{"rows": unlabelled{}}})
	must(t, err)
	got, err := openRun(t, result).Predict(t.Context(), []float32{103, 44})
	must(t, err)
	expectation{Atol: 0.01}.compare(t, "the row", []float64{float64(got[0]), float64(got[1])}, []float64{103, 44})
}
