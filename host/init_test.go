package host_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func TestInitKeepsTheModelsEncoding(t *testing.T) {
	colours, classes := []string{"red", "green", "blue"}, []string{"apple", "banana", "cherry"}
	table := func(header string, rows int, change func(cells map[string]string)) string {
		return tableFile(t, header, rows, func(row int, random *rand.Rand) string {
			class := row % 3
			cells := map[string]string{
				"u": fmt.Sprint(100 + 10*float64(class) + random.Float64()), "v": fmt.Sprint(random.Float64()),
				"colour": colours[random.IntN(3)], "fruit": classes[class], "extra": fmt.Sprint(random.Float64()),
			}
			change(cells)
			var line []string
			for name := range strings.SplitSeq(header, ",") {
				line = append(line, cells[name])
			}
			return strings.Join(line, ",")
		})
	}
	same := func(map[string]string) {}
	first := trainOn(t, table("u,v,colour,fruit", 120, same), "train.epochs=20")
	noApples := table("u,v,colour,fruit", 60, func(cells map[string]string) {
		if cells["fruit"] == "apple" {
			cells["fruit"], cells["u"] = "cherry", fmt.Sprint("120.", cells["v"][2:])
		}
		cells["colour"] = "red"
	})
	for name, source := range map[string]string{
		"columns in another order":                      table("fruit,colour,v,u", 120, same),
		"one more column":                               table("u,v,colour,fruit,extra", 120, same),
		"other means, and fewer classes and categories": noApples,
	} {
		run := trainOn(t, source, startFrom(first), "train.steps=0")
		if run.Test.Accuracy != 1 || !slices.Equal(openRun(t, run).Classes(), classes) {
			t.Errorf("%s: the accuracy is %v on the classes %q", name, run.Test.Accuracy, openRun(t, run).Classes())
		}
	}

	replaced := func(column, from, to string) string {
		return table("u,v,colour,fruit", 60, func(cells map[string]string) { cells[column] = strings.Replace(cells[column], from, to, 1) })
	}
	newClass, newColour := replaced("fruit", "apple", "date"), replaced("colour", "red", "pink")
	expectRefused(t, jobOn(t, newClass, startFrom(first)), `"date"`)
	expectRefused(t, jobOn(t, newColour, startFrom(first)), `column "colour"`)
	expectRefused(t, jobOn(t, table("extra,v,colour,fruit", 60, same), startFrom(first)), "train.init.skip")
	expectRefused(t, jobOn(t, newColour, startFrom(first), `train.init.skip=["logits/*"]`), `column "colour"`)
	trainOn(t, newColour, startFrom(first), `train.init.skip=["hidden1/*"]`, "train.steps=1")
	run := trainOn(t, newClass, startFrom(first), `train.init.skip=["logits/*"]`, "train.steps=1")
	if got := openRun(t, run).Classes(); !slices.Equal(got, []string{"banana", "cherry", "date"}) {
		t.Errorf("a skipped last layer has the classes %q", got)
	}
	renamed := "model=[{type: dense, name: hidden1, units: 64}, relu, {type: dense, name: head, units: 2}, relu]"
	if got := openRun(t, trainOn(t, noApples, startFrom(first), renamed, "train.steps=1")).Classes(); len(got) != 2 {
		t.Errorf("a new last layer has the classes %q", got)
	}
}

func TestInitKeepsCharactersAndLabelUnits(t *testing.T) {
	text := trainOn(t, textFile(t, "a.txt", strings.Repeat("abcdefg ", 60)), "train.steps=30")
	fewer := textFile(t, "b.txt", strings.Repeat("bcdefgb ", 60))
	again := trainOn(t, fewer, startFrom(text), "train.steps=0")
	if got, want := evaluateRun(t, again, fewer).Loss, evaluateRun(t, text, fewer).Loss; got != want {
		t.Errorf("the text's loss is %v, and was %v", got, want)
	}
	expectRefused(t, jobOn(t, textFile(t, "c.txt", strings.Repeat("abcdefz ", 60)), startFrom(text)), "'z'")

	prices := func(header string, least float64) string {
		return tableFile(t, header, 100, func(_ int, random *rand.Rand) string {
			a := least + (1-least)*random.Float64()
			if header == "a,price,tax" {
				return fmt.Sprintf("%v,%v,%v", a, 1000*a, -a)
			}
			return fmt.Sprintf("%v,%v,%v", -a, a, 1000*a)
		})
	}
	regression := trainOn(t, prices("a,price,tax", 0), "data.label=[price, tax]", "train.epochs=10")
	dear := prices("tax,a,price", 0.8)
	again = trainOn(t, dear, startFrom(regression), "data.label=[tax, price]", "train.steps=0")
	if got, want := evaluateRun(t, again, dear).MeanAbsoluteError, evaluateRun(t, regression, dear).MeanAbsoluteError; got != want {
		t.Errorf("the regression's error is %v, and was %v", got, want)
	}
}

func TestFurtherTrainingIsNeverTestedOnSeenRows(t *testing.T) {
	coins := func(rows int, place func(row int) int) string {
		return tableFile(t, "l,k,j,i,h,g,f,e,d,c,b,a,label", rows, func(row int, _ *rand.Rand) (line string) {
			random := rand.New(rand.NewPCG(1, uint64(place(row))))
			for range 12 {
				line += fmt.Sprintf("%.4f,", random.NormFloat64())
			}
			return line + fmt.Sprint(random.IntN(2))
		})
	}
	job := []string{
		"model=[{type: dense, name: hidden, units: 128}, relu, {type: dense, name: logits, units: 2}]",
		"optimizer={type: adam, learning_rate: 0.02}", "data.validation_split=0.2",
	}
	rows := coins(500, func(row int) int { return row })
	x, y := tensor.New(tensor.Float64, tensor.Shape{500, 12}), tensor.New(tensor.Int64, tensor.Shape{500})
	for row, line := range strings.Fields(string(readFile(t, "", rows)))[1:] {
		for column, cell := range strings.Split(line, ",") {
			value, err := strconv.ParseFloat(cell, 64)
			must(t, err)
			if column < 12 {
				x.Set(row*12+column, value)
			} else {
				y.Set(row, value)
			}
		}
	}
	first := trainOn(t, rows, append(job, "train.epochs=30")...)
	if learned := evaluateRun(t, first, rows).Accuracy; learned < 0.85 {
		t.Fatalf("the model must know its rows by heart, but has an accuracy of %v", learned)
	}
	for name, source := range map[string]string{
		"another seed": rows,
		"as arrays":    arraysFile(t, map[string]*tensor.Tensor{"x": x, "y": y}),
		"more rows":    coins(510, func(row int) int { return 509 - row }),
		"copies":       coins(1500, func(row int) int { return row % 500 }),
	} {
		accuracy := trainOn(t, source, append(job, startFrom(first), "train.steps=0", "train.seed=9")...).Test.Accuracy
		if math.Abs(accuracy-first.Test.Accuracy) > 0.03 || accuracy > 0.65 {
			t.Errorf("%s: the test accuracy went from %v to %v", name, first.Test.Accuracy, accuracy)
		}
	}
	larger := trainOn(t, rows, append(job, startFrom(first), "train.steps=0", "data.validation_split=0.5")...)
	if larger.Test.Accuracy != first.Test.Accuracy {
		t.Errorf("at a larger share the test accuracy went from %v to %v", first.Test.Accuracy, larger.Test.Accuracy)
	}
	onAll := trainOn(t, rows, append(job, "data.validation_split=0", "train.steps=1")...)
	expectRefused(t, jobOn(t, rows, append(job, startFrom(onAll))...), "was trained on all of")
}

func TestAFrozenLayerNeedsStartingWeights(t *testing.T) {
	first := finish(t, t.TempDir(), tinyJob(t, "model=[{type: dense, name: a, units: 4}, {type: dense, name: b, units: 3}]", "train.steps=1"))
	model := func(middle string) string {
		return "model=[{type: dense, name: a, units: 4}, " + middle + ", {type: dense, name: b, units: 3}]"
	}
	for _, sets := range [][]string{
		{model("{type: dense, name: c, units: 4, trainable: false}")},
		{model("{type: batch_norm, name: c, trainable: false}")},
		{model("{type: dense, name: c, units: 4}"), "optimizer.groups=[{variables: [c/kernel], trainable: false}]"},
		{model("{type: batch_norm, name: c}"), "optimizer.groups=[{variables: [c], trainable: false}]"},
	} {
		expectRefused(t, tinyJob(t, append(sets, startFrom(first))...), "no value to c/")
	}
	fixed := model("{type: batch_norm, name: c, trainable: false, gamma_initializer: 2}")
	finish(t, t.TempDir(), tinyJob(t, fixed, startFrom(first), "train.steps=1"))
}

// The expected outputs are worked out here as PyTorch does: on channels first, with weights of [out, in].
func TestPyTorchsFlattenedFeaturesAreReordered(t *testing.T) {
	const height, width, channels, features, outputs = 3, 2, 4, 24, 5
	x := normals(1, 8, height, width, 1)
	weights := map[string]*tensor.Tensor{
		"conv/kernel": normals(2, channels, 1, 1, 1), "bn/gamma": normals(3, features), "bn/moving_mean": normals(4, features),
		"fc/kernel": normals(5, outputs, 2+features), "side/kernel": tensor.New(tensor.Float32, tensor.Shape{2, channels}),
	}
	run := trainOn(t, arraysFile(t, map[string]*tensor.Tensor{"x": x, "y": tensor.New(tensor.Int32, tensor.Shape{8})}),
		`model=[{type: conv2d, name: conv, filters: 4, kernel_size: 1, use_bias: false}, {type: relu, name: image}, flatten,
			{type: batch_norm, name: bn, epsilon: 1e-9}, {type: global_avg_pool2d, inputs: [image]}, {type: dense, name: side, units: 2},
			{type: concat, inputs: [side, bn]}, {type: dense, name: fc, units: 5}]`,
		fmt.Sprintf("train={steps: 0, init: {path: %q, transpose: pytorch}}", arraysFile(t, weights)))
	got, err := openRun(t, run).Predict(t.Context(), tensor.View[float32](x.Rows(0, 1).Data))
	must(t, err)
	for output := range outputs {
		want := 0.0
		for feature := range features {
			channel, pixel := feature/(height*width), feature%(height*width)
			value := max(x.At(pixel)*weights["conv/kernel"].At(channel), 0)
			value = (value - weights["bn/moving_mean"].At(feature)) * weights["bn/gamma"].At(feature)
			want += value * weights["fc/kernel"].At(output*(2+features)+2+feature)
		}
		if math.Abs(float64(got[output])-want) > 1e-4 {
			t.Errorf("output %d is %v, want %v", output, got[output], want)
		}
	}
}

func TestInitKeepsWhatPixelsMean(t *testing.T) {
	images := func(dtype tensor.DType, white float64) string {
		x, y := tensor.New(dtype, tensor.Shape{40, 8, 8, 1}), tensor.New(tensor.Int32, tensor.Shape{40})
		for i := range x.Shape.Size() {
			row := i / 64
			x.Set(i, float64(100*(row%2)+row+i%64)/255*white+white/1e6)
			y.Set(row, float64(row%2))
		}
		return arraysFile(t, map[string]*tensor.Tensor{"x": x, "y": y})
	}
	bytes, floats := images(tensor.Uint8, 255), images(tensor.Float32, 1)
	first := trainOn(t, bytes, "train.epochs=3")
	want := evaluateRun(t, first, bytes).Loss
	expectRefused(t, jobOn(t, floats, startFrom(first)), "training rows were from 0")
	for _, c := range []struct{ source, set string }{
		{images(tensor.Float32, 255), "train.seed=1"}, {images(tensor.Float32, 0.5), "data.scale=2"},
	} {
		again := trainOn(t, c.source, startFrom(first), "train.steps=0", c.set)
		if got := evaluateRun(t, again, c.source).Loss; math.Abs(got-want) > 1e-4 {
			t.Errorf("%s: the loss is %v, and was %v", c.set, got, want)
		}
	}
}
