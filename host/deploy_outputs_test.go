package host_test

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// openWith also returns what the model tells the user.
func openWith(t *testing.T, dir string, options host.OpenOptions) (*host.Model, *observer.ObservedLogs) {
	t.Helper()
	core, notices := observer.New(zap.InfoLevel)
	options.Threads, options.Logger = 1, zap.New(core)
	model, err := host.Open(t.Context(), dir, options)
	tooltest.Check(t, err)
	t.Cleanup(func() { _ = model.Close() })
	return model, notices
}

// predictCSV returns the rows after the header.
func predictCSV(t *testing.T, model *host.Model, source string) [][]string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "y.csv")
	_, err := model.PredictFile(t.Context(), source, path)
	tooltest.Check(t, err)
	text, err := os.ReadFile(path)
	tooltest.Check(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	tooltest.Check(t, err)
	return rows[1:]
}

// table writes a header and the line of each row.
func table(t *testing.T, header string, rows int, line func(row int) string) string {
	lines := []string{header}
	for row := range rows {
		lines = append(lines, line(row))
	}
	return write(t, filepath.Join(t.TempDir(), "table.csv"), strings.Join(lines, "\n"))
}

func TestASplitIsNamedAndCanBeChosen(t *testing.T) {
	t.Parallel()
	source := save(t, tensors{
		"x_train": random(tensor.Float32, 1, 24, 4), "y_train": random(tensor.Int32, 3, 24),
		"x_test": random(tensor.Float32, 1, 7, 4), "y_test": random(tensor.Int32, 3, 7),
	})
	trained := train(t, source)
	for split, rows := range map[string]int{"": 7, "test": 7, "train": 24} {
		model, notices := openWith(t, trained.Dir, host.OpenOptions{Split: split})
		if got := len(predictCSV(t, model, source)); got != rows {
			t.Errorf("the split %q gave %d rows, want %d", split, got, rows)
		}
		if told := notices.FilterMessageSnippet("this is its test split").Len() > 0; told != (split == "") {
			t.Errorf("for the split %q the notices are %v", split, notices.All())
		}
		result, err := model.Evaluate(t.Context(), source)
		if err != nil || (math.Abs(result.Loss-trained.Test.Loss) < 1e-6) != (rows == 7) {
			t.Errorf("the split %q has the loss %v, %v, and the test split %v", split, result.Loss, err, trained.Test.Loss)
		}
	}
	model, _ := openWith(t, trained.Dir, host.OpenOptions{Split: "val"})
	_, err := model.Evaluate(t.Context(), source)
	wantJobError(t, err, "has no val split")
}

func TestEachRowDrawsItsOwnNumbers(t *testing.T) {
	t.Parallel()
	const rows = 13
	zeros, labels := tensor.New(tensor.Float32, tensor.Shape{rows, 3}), random(tensor.Int32, 3, rows)
	source := save(t, tensors{"x_train": zeros, "y_train": labels, "x_test": zeros, "y_test": labels})
	trained := train(t, source, testLayers(t), "model=[three_draws, noisy, {type: dense, units: 3}]", "train.seed=5",
		"optimizer.learning_rate=0", "strategy={type: mirrored, replicas: 3}")
	outputs := func(options host.OpenOptions) (values []float64, loss float64) {
		model, _ := openWith(t, trained.Dir, options)
		fromFile := predict(t, model, zeros)
		fromMemory, err := model.Predict(t.Context(), tensor.View[float32](zeros.Data))
		if err != nil || !slices.Equal(fromMemory, tensor.View[float32](fromFile.Data)) {
			t.Errorf("from memory got %v, %v; from a file %v", fromMemory, err, fromFile.Float64s())
		}
		result, err := model.Evaluate(t.Context(), "")
		tooltest.Check(t, err)
		return fromFile.Float64s(), result.Loss
	}
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }
	want, _ := outputs(host.OpenOptions{BatchSize: rows})
	if distinct := slices.Compact(slices.Sorted(slices.Values(want))); len(distinct) != len(want) {
		t.Errorf("some numbers repeat in %v", want)
	}
	same, other := int64(5), int64(0)
	// At 2 and 4 rows, another axis of a draw has the length of the batch.
	for _, options := range []host.OpenOptions{{BatchSize: 1}, {BatchSize: 2, Device: "reference"}, {BatchSize: 4, Seed: &same}} {
		if got, loss := outputs(options); !slices.EqualFunc(got, want, near) || !near(loss, trained.Test.Loss) {
			t.Errorf("in batches of %d got %v and the loss %v, want %v and %v", options.BatchSize, got, loss, want, trained.Test.Loss)
		}
	}
	if got, loss := outputs(host.OpenOptions{Seed: &other}); near(got[0], want[0]) || near(loss, trained.Test.Loss) {
		t.Errorf("another seed gave %v and the loss %v too", got, loss)
	}
}

func TestSignsAreWrittenAsTheyWere(t *testing.T) {
	t.Parallel()
	classes := []string{"+", "-"}
	source := table(t, "charge,label", 16, func(row int) string { return fmt.Sprint(1-2*(row%2), ",", classes[row%2]) })
	model := open(t, train(t, source, "model=[{type: dense, units: 2}]", "train.steps=100").Dir, 0)
	for row, cells := range predictCSV(t, model, source) {
		if cells[0] != classes[row%2] {
			t.Errorf("row %d has the class %q, want %q", row, cells[0], classes[row%2])
		}
	}
}

func TestOutputsAreInTheLabelsUnit(t *testing.T) {
	t.Parallel()
	const rows = 32
	input := func(row int) float64 { return float64(row)/16 - 1 }
	labels := func(row int) []float64 { return []float64{1.7e9 + 60*input(row), 1e-6 * input(row)} }
	source := table(t, "a,time,tiny", rows, func(row int) string {
		return fmt.Sprintf("%v,%f,%v", input(row), labels(row)[0], labels(row)[1])
	})
	trained := train(t, source, "data.label=[time, tiny]", "data.standardize_labels=true", "loss=mse", "model=[{type: dense, units: 2}]",
		"optimizer={type: sgd, learning_rate: 0.5}", "train={batch_size: 32, steps: 100}")
	model := open(t, trained.Dir, 5)
	check := func(how string, timeTolerance float64, output func(row, column int) float64) {
		t.Helper()
		for row := range rows {
			for column, tolerance := range []float64{timeTolerance, 1e-9} {
				if got, want := output(row, column), labels(row)[column]; !(math.Abs(got-want) <= tolerance) {
					t.Fatalf("%s: row %d has %v, want %v", how, row, got, want)
				}
			}
		}
	}

	cells := predictCSV(t, model, source)
	check("csv", 0.01, func(row, column int) float64 {
		value, _ := strconv.ParseFloat(cells[row][column], 64)
		return value
	})
	path := filepath.Join(t.TempDir(), "y.safetensors")
	_, err := model.PredictFile(t.Context(), source, path)
	tooltest.Check(t, err)
	array := read(t, path)["y"]
	check("safetensors", 0.01, func(row, column int) float64 { return array.At(2*row + column) })

	const float32Spacing = 128
	x := tensor.New(tensor.Float32, tensor.Shape{rows, 1})
	for row := range rows {
		x.Set(row, input(row))
	}
	y, err := model.Predict(t.Context(), tensor.View[float32](x.Data))
	tooltest.Check(t, err)
	check("Predict", float32Spacing, func(row, column int) float64 { return float64(y[2*row+column]) })
	runtime := tooltest.NeedONNXRuntime(t)
	runtime.Add(t, export(t, model, 0), tensors{"x": x}, func(result tooltest.ONNXResult) {
		tooltest.Check(t, result.Err)
		check("ONNX", float32Spacing, func(row, column int) float64 { return result.Outputs["y"].At(2*row + column) })
	})
	runtime.Finish(t)
}

func TestADialectDescribesTheSource(t *testing.T) {
	t.Parallel()
	dir := train(t, table(t, "a,b,label", 16, func(row int) string { return fmt.Sprintf("%d.5,%d,%c", row, row%3, 'p'+row%3) })).Dir
	want := predictCSV(t, open(t, dir, 0), table(t, "a,b", 1, func(int) string { return "1.5,2" }))
	model, _ := openWith(t, dir, host.OpenOptions{Dialect: []string{"data.separator=^", `data.decimal=","`}})
	if got := predictCSV(t, model, table(t, "a^b", 1, func(int) string { return "1,5^2" })); !slices.Equal(got[0], want[0]) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := host.Open(t.Context(), dir, host.OpenOptions{Dialect: []string{"train.seed=1"}})
	wantJobError(t, err, `"train.seed" cannot be set`, "data.encoding")
}
