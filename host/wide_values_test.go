package host_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestLargeValuesKeepTheirSmallDifferences(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Int64, tensor.Int32, tensor.Float64} {
		times, late := tensor.New(dtype, tensor.Shape{120, 1}), tensor.New(tensor.Int32, tensor.Shape{120})
		for row := range 120 {
			times.Set(row, float64(1_700_000_000+row/2))
			late.Set(row, float64(row/60))
		}
		source := arraysFile(t, map[string]*tensor.Tensor{"x": times, "y": late})
		run := trainOn(t, source, "train.epochs=15")
		if accuracy := evaluateRun(t, run, source).Accuracy; accuracy < 0.9 {
			t.Errorf("%v: the accuracy is %v", dtype, accuracy)
		}
		_, err := openRun(t, run).Predict(t.Context(), []float32{1_700_000_000})
		expectError(t, err, "float32")
		expectRefused(t, jobOn(t, source, "model=[batch_norm, {type: dense, units: 2}]"), "data.standardize")
	}
	table := tableFile(t, "town,time,label", 60, func(row int, _ *rand.Rand) string {
		return fmt.Sprintf("%s,%d,%d", []string{"Oslo", "Rome"}[row%2], 1_700_000_000+row, row/30)
	})
	expectRefused(t, jobOn(t, table, "model=[batch_norm, {type: dense, units: 2}]"), `column "time"`)
}

func TestAModelOfDatesIsNotExportedToFloat32(t *testing.T) {
	days := tableFile(t, "day,sales", 56, func(row int, _ *rand.Rand) string { return fmt.Sprintf("%d,%d.5", 20240101+row%28, row) })
	err := openRun(t, trainOn(t, days, "train.steps=1")).Export(t.Context(), filepath.Join(t.TempDir(), "m.onnx"), host.ExportOptions{})
	expectError(t, err, `column "day"`)
}
