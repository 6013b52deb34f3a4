package host_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
)

const briefTraining = "\noptimizer: {type: adam, learning_rate: 0.1}\ntrain: {epochs: 25, batch_size: 20}\n"

func trainText(t *testing.T, text, source string, sets ...string) host.Result {
	t.Helper()
	return finish(t, t.TempDir(), parseJob(t, text+briefTraining, source, sets...))
}

func predictions(t *testing.T, run host.Result, source string) tensors {
	t.Helper()
	path := filepath.Join(t.TempDir(), "predictions.safetensors")
	_, err := openRun(t, run).PredictFile(t.Context(), source, path)
	must(t, err)
	return read(t, path)
}

func meanDistance(outputs *tensor.Tensor, label func(row int) float64) (mean float64) {
	for row, output := range outputs.Float64s() {
		mean += math.Abs(output-label(row)) / float64(outputs.Shape.Size())
	}
	return mean
}

func TestAMetricOnAnotherTargetSeesTheOutputInItsOwnUnit(t *testing.T) {
	t.Parallel()
	clean := func(row int) float64 { return 1000 + 10*float64(row) }
	source := tableFile(t, "a,noisy,clean", 40, func(row int, random *rand.Rand) string {
		return fmt.Sprint(float64(row)/3, ",", clean(row)+300*random.NormFloat64(), ",", clean(row))
	})
	run := trainText(t, `model: [{type: dense, units: 1}]
loss: {type: mse, host: {target: noisy}}
metrics: [{type: mae, name: off, host: {target: clean}}]
data: {standardize: true, standardize_labels: true}`, source)
	if got, want := run.Test.Metrics["off"], meanDistance(predictions(t, run, source)["y"], clean); math.Abs(got-want) > 1e-2 {
		t.Errorf("the metric is %v, and the predictions are %v away", got, want)
	}
}

func TestAColumnCanBeClassesAndQuantitiesAtOnce(t *testing.T) {
	t.Parallel()
	stars := func(row int) float64 { return float64(1 + row%3) }
	source := tableFile(t, "a,stars", 60, func(row int, _ *rand.Rand) string { return fmt.Sprint(stars(row)/2, ",", stars(row)) })
	const text = `model: [{type: dense, name: class, units: 4}, {type: dense, name: value, units: 1, inputs: [input]}]
loss: [{type: softmax_cross_entropy, host: {output: class, target: stars}}, {type: mse, host: {target: stars}}]
data: {standardize: true}`
	run := trainText(t, text, source)
	off := meanDistance(predictions(t, run, source)["value"], stars)
	if off > 0.2 || math.Abs(run.Test.MeanAbsoluteError-off) > 1e-4 || !(run.Test.Accuracy > 0.9) {
		t.Errorf("the regression is %v away, and the run reports %+v", off, run.Test)
	}
	// With an output for each value the classes would be renumbered, and the regression with them.
	_, _, err := resume(t, t.TempDir(), parseJob(t, text+briefTraining, source, "model.class.units=3"), 0)
	expectError(t, err, "widen the model")
}

func TestTheTargetsOfOneOutputShareTheirClasses(t *testing.T) {
	t.Parallel()
	const text = `model: [{type: dense, units: 3}]
loss: {type: softmax_cross_entropy, host: {target: weak}}
metrics: [{type: top_k_accuracy, k: 1, name: right, host: {target: gold}}]`
	for _, classes := range [][]string{{"ant", "bee", "cow"}, {"1", "2", "3"}} {
		source := tableFile(t, "a,weak,gold", 60, func(row int, _ *rand.Rand) string {
			gold := 1 + row%2
			weak := gold * min(row, 1)
			return fmt.Sprint(float64(gold)-1.5, ",", classes[weak], ",", classes[gold])
		})
		if got := trainText(t, text, source).Test.Metrics["right"]; got != 1 {
			t.Errorf("with the classes %v, the share of right ones is %v", classes, got)
		}
	}
}

func TestAModelKeepsItsEncodingUnderOtherNames(t *testing.T) {
	t.Parallel()
	rows := func(first int) string {
		return tableFile(t, "a,price", 40, func(row int, _ *rand.Rand) string {
			return fmt.Sprint(float64(first+row)/3, ",", 1000+10*(first+row))
		})
	}
	const text = `model: [{type: dense, name: first, units: 2}, {type: dense, name: last, units: 1}]
loss: mse
data: {label: price, standardize: true, standardize_labels: true}`
	first, later := trainText(t, text, rows(0)), rows(30)
	want := evaluateRun(t, first, later).MeanAbsoluteError
	for _, set := range []string{"loss.host.target=price", `model.first.inputs=["input:a"]`} {
		got := trainText(t, text, later, set, startFrom(first), "train.steps=0").Test.MeanAbsoluteError
		if math.Abs(got-want) > 1e-3 {
			t.Errorf("with %s the error is %v, and the model's own is %v", set, got, want)
		}
	}

	two := save(t, tensors{"a": normals(1, 8, 2), "b": normals(2, 8, 2), "c": normals(3, 8, 2), "d": normals(4, 8, 2), "y": normals(5, 8)})
	const joined = `model: [{type: concat, inputs: ["input:a", "input:b"]}, {type: dense, units: 1}]
loss: mse`
	renamed := parseJob(t, joined+briefTraining, two, `model.concat.inputs=["input:c", "input:d"]`, startFrom(trainText(t, joined, two)))
	expectRefused(t, renamed, `a loaded layer has the input "c", and it is not clear which of the model's that is ("a", "b")`)
}

func TestLabelsMustLieInTheRangeOfTheirLoss(t *testing.T) {
	t.Parallel()
	source := save(t, tensors{"x": normals(1, 20, 3), "y": random(tensor.Uint8, 256, 20, 3)})
	const text = "model: [{type: dense, units: 3}]\nloss: sigmoid_cross_entropy"
	expectRefused(t, parseJob(t, text+briefTraining, source), "its loss takes labels from 0 to 1")
	if loss := trainText(t, text, source, "data.columns.y.scale=0.00392").Test.Loss; !(loss > 0.4 && loss < math.Ln2) {
		t.Errorf("the loss of scaled labels is %v", loss)
	}
}

func TestATableCanNameMasksOfZerosAndOnes(t *testing.T) {
	t.Parallel()
	dir, table := t.TempDir(), "photo,mask\n"
	for row := range 20 {
		photo, mask := image.NewGray(image.Rect(0, 0, 4, 4)), image.NewGray(image.Rect(0, 0, 4, 4))
		for i := range mask.Pix {
			mask.Pix[i] = byte((row + i/3) % 2)
			photo.Pix[i] = 40 + 150*mask.Pix[i]
		}
		for name, picture := range map[string]image.Image{"photo": photo, "mask": mask} {
			var file bytes.Buffer
			must(t, png.Encode(&file, picture))
			write(t, filepath.Join(dir, fmt.Sprint(name, row, ".png")), file.String())
		}
		table += fmt.Sprintf("photo%d.png,mask%[1]d.png\n", row)
	}
	source := write(t, filepath.Join(dir, "rows.csv"), table)
	const text = `model: [{type: conv2d, filters: 1, kernel_size: 1, inputs: ["input:photo"]}]
loss: sigmoid_cross_entropy
data: {standardize: true, channels: 3}`
	for _, set := range []string{"loss.host.target=mask", "data.label=mask"} {
		if accuracy := trainText(t, text, source, set).Test.Accuracy; accuracy != 1 {
			t.Errorf("with %s, the share of right pixels is %v", set, accuracy)
		}
	}
}

func TestAStatedYIsTheColumnOfThatName(t *testing.T) {
	t.Parallel()
	y := func(row int) float64 { return float64(row%7) / 7 }
	source := tableFile(t, "x,y,temperature", 40, func(row int, random *rand.Rand) string {
		return fmt.Sprint(2*y(row), ",", y(row), ",", 20+random.Float64())
	})
	run := trainText(t, "model: [{type: dense, units: 1}]\nloss: {type: mse, host: {target: y}}\ndata: {standardize: true}", source)
	if off := meanDistance(predictions(t, run, source)["y"], y); off > 0.1 {
		t.Errorf("the predictions are %v away from the column y", off)
	}
	_, err := openRun(t, run).PredictColumns(t.Context(), map[string][]float32{"x": {1, 2}, "z": {3}})
	expectError(t, err, `the model has no input "z"; the choices are x`)
}

func TestRowsThatWereHeldOutByAnotherLabelAreNotTakenForUnseen(t *testing.T) {
	t.Parallel()
	source := tableFile(t, "a,price,rent", 40, func(row int, random *rand.Rand) string {
		return fmt.Sprint(float64(row)/3, ",", random.Float64(), ",", random.Float64())
	})
	const text = "model: [{type: dense, name: first, units: 2}, {type: dense, name: last, units: 1}]\nloss: mse" + briefTraining
	split := []string{"data.test=null", "data.validation_split=0.25"}
	first := finish(t, t.TempDir(), parseJob(t, text+"data: {label: price, drop_columns: rent}", source, split...))
	split = append(split, startFrom(first), `train.init.skip=["last/*"]`)
	finish(t, t.TempDir(), parseJob(t, text+"data: {label: price, drop_columns: rent}", source, split...))
	expectRefused(t, parseJob(t, text+"data: {label: rent, drop_columns: price}", source, split...), "it has seen most of those")
}

func TestAModelOfATextGoesOnWithArraysOfItsIds(t *testing.T) {
	t.Parallel()
	const text = "model: [{type: embedding, input_dim: 3, output_dim: 2}, {type: dense, units: 3}]\nloss: softmax_cross_entropy"
	first := trainText(t, text, textFile(t, "a.txt", strings.Repeat("012", 30)), "data.window=3")
	ids := func(values ...float64) *tensor.Tensor {
		return tensor.FromFloat64s(tensor.Int32, tensor.Shape{1, 3}, values)
	}
	arrays := save(t, tensors{"x": ids(0, 1, 2), "y": ids(1, 2, 0)})
	if accuracy := trainText(t, text, arrays, startFrom(first), "train.steps=0").Test.Accuracy; accuracy != 1 {
		t.Errorf("the accuracy is %v", accuracy)
	}
}
