package host_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestASavedModelReadsItsOwnStep(t *testing.T) {
	t.Parallel()
	// With a rate of 0 the weights stay zeros, so the model gives its step, and the loss is the square of that.
	source := save(t, tensors{"x": random(tensor.Float32, 1, 24, 2), "y": tensor.New(tensor.Float32, tensor.Shape{24, 1})})
	sets := []string{
		testLayers(t), "model=[{type: dense, units: 1, kernel_initializer: zeros}, add_step]", "loss=mse",
		"optimizer={type: sgd, learning_rate: 0}", "data.validation_split=0.33", "train={batch_size: 8, steps: 6}",
	}
	for stopping, step := range map[string]float64{"train.seed=1": 6, "train.early_stopping={patience: 9}": 3} {
		result := train(t, source, append(sets, stopping)...)
		model := open(t, result.Dir, 0)
		x := random(tensor.Float32, 1, 3, 2)
		y := predict(t, model, x)
		if float64(result.ModelStep) != step || y.At(0) != step {
			t.Errorf("the model of step %d predicts %v, want %v", result.ModelStep, y.At(0), step)
		}
		again := evaluateRun(t, result, "")
		if result.Test.Loss != step*step || again.Loss != step*step {
			t.Errorf("the loss is %v in the run and %v in eval, want %v", result.Test.Loss, again.Loss, step*step)
		}
		runtime := tooltest.NeedONNXRuntime(t)
		runtime.Add(t, export(t, model, 0), tensors{"x": x}, func(result tooltest.ONNXResult) {
			tooltest.Check(t, result.Differs("y", y, 0))
		})
		runtime.Finish(t)
	}
}

func TestTensorBoardReadsImagesAndHistogramsAcrossAResume(t *testing.T) {
	t.Parallel()
	python, dir := tooltest.NeedPython(t, "tensorboard"), t.TempDir()
	job := tinyJob(t, testLayers(t), "model=[flatten, plots, {type: dense, units: 10}]",
		"train.steps=25", "train.checkpoint_every=15", "train.accumulate=2", "strategy={type: mirrored, replicas: 2}")
	if err := trainUntil(t, job, host.Options{Dir: dir}, 22); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	finish(t, dir, loadJob(t, host.RunJobFile(dir)))

	var want strings.Builder
	steps := []int{1, 10, 20, 25}
	for _, s := range steps {
		fmt.Fprintf(&want, "plots/step %d %[1]d.0 %d.0 3.0 %d.0 [%[1]d.07, %[4]d.07, %[2]d.0]\n", s, s+2, 3*s+3, s+1)
	}
	for image := range 2 {
		for _, s := range steps {
			fmt.Fprintf(&want, "plots/colour/%d %d 2 3 [%[2]d, %d, %d]\n", image, s, s+1, s+2)
		}
	}
	for image := range 4 {
		for _, s := range steps {
			fmt.Fprintf(&want, "plots/grey/%d %d 2 3 [51]\n", image, s)
		}
	}
	got := strings.ReplaceAll(string(python.Run(t, "testdata/read_plots.py", dir)), "\r", "")
	if got != want.String() {
		t.Errorf("TensorBoard reads\n%s\nwant\n%s", got, &want)
	}
}
