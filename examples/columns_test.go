package examples_test

import (
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// trainAndOpen returns an example's test scores and its model.
func trainAndOpen(t *testing.T, path string, overrides ...host.Override) (*host.Evaluation, *host.Model) {
	t.Helper()
	job, err := host.LoadJob(path, overrides...)
	tooltest.Check(t, err)
	dir := t.TempDir()
	result, err := host.Train(t.Context(), job, host.Options{Dir: dir})
	tooltest.Check(t, err)
	model, err := host.Open(t.Context(), dir, host.OpenOptions{})
	tooltest.Check(t, err)
	t.Cleanup(func() { _ = model.Close() })
	return result.Test, model
}

// expectONNXAgrees compares what predict gives for a source with what the exported model gives for the same rows as tensors.
func expectONNXAgrees(t *testing.T, model *host.Model, source string, inputs map[string]*tensor.Tensor) {
	t.Helper()
	predictions, exported := filepath.Join(t.TempDir(), "y.safetensors"), filepath.Join(t.TempDir(), "model.onnx")
	_, err := model.PredictFile(t.Context(), source, predictions)
	tooltest.Check(t, err)
	want, err := safetensors.Read(predictions)
	tooltest.Check(t, err)
	tooltest.Check(t, model.Export(t.Context(), exported, host.ExportOptions{}))
	runtime := tooltest.NeedONNXRuntime(t)
	runtime.Add(t, exported, inputs, func(got tooltest.ONNXResult) { tooltest.Check(t, got.Differs("y", want["y"], 1e-4)) })
	runtime.Finish(t)
}

// greyPixels returns those of an image file, from 0 to 1.
func greyPixels(t *testing.T, path string) (pixels []float64) {
	t.Helper()
	file, err := os.Open(path)
	tooltest.Check(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	tooltest.Check(t, err)
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			level, _, _, _ := picture.At(x, y).RGBA()
			pixels = append(pixels, float64(level)/math.MaxUint16)
		}
	}
	return pixels
}

func TestAnImageAndATableTogether(t *testing.T) {
	dir := t.TempDir()
	tooltest.NeedPython(t).Run(t, "parts/make_data.py", dir)
	table := filepath.Join(dir, "parts.csv")
	scores, model := trainAndOpen(t, "parts/job.yaml", host.SetValue("test", "data.train", table))
	if !(scores.Accuracy > 0.9) {
		t.Errorf("the accuracy is %v, and one input alone can reach 0.5", scores.Accuracy)
	}

	content, err := os.ReadFile(table)
	tooltest.Check(t, err)
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")[1:]
	oneHot := map[string][]float64{"aluminium": {1, 0, 0}, "brass": {0, 1, 0}, "steel": {0, 0, 1}}
	var photos, columns []float64
	for _, line := range lines {
		cells := strings.Split(line, ",")
		weight, err := strconv.ParseFloat(cells[1], 64)
		tooltest.Check(t, err)
		photos = append(photos, greyPixels(t, filepath.Join(dir, cells[0]))...)
		columns = append(columns, weight)
		columns = append(columns, oneHot[cells[2]]...)
	}
	expectONNXAgrees(t, model, table, map[string]*tensor.Tensor{
		"photo": tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(lines), 16, 16, 1}, photos),
		"x":     tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(lines), 4}, columns),
	})
}

func TestAutoencoder(t *testing.T) {
	scores, model := trainAndOpen(t, "autoencoder.yaml")
	// The pixels are standardized, so their mean would have a loss of 1. Their noise alone makes a mean absolute error of 0.06.
	if !(scores.Loss < 0.35) || !(scores.MeanAbsoluteError > 0.05 && scores.MeanAbsoluteError < 0.1) || !math.IsNaN(scores.Accuracy) {
		t.Errorf("got %+v", scores)
	}

	images := tensor.New(tensor.Float32, tensor.Shape{3, 20, 20, 1})
	for i := range images.Shape.Size() {
		images.Set(i, float64(i%47)/47)
	}
	inputs, unlabelled := map[string]*tensor.Tensor{"x": images}, filepath.Join(t.TempDir(), "x.safetensors")
	tooltest.Check(t, safetensors.Write(unlabelled, inputs))
	expectONNXAgrees(t, model, unlabelled, inputs)
}
