package host_test

import (
	"math"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func TestTheBorderOfAShiftedMaskIsIgnored(t *testing.T) {
	ones := func(dtype tensor.DType, shape ...int) *tensor.Tensor {
		result := tensor.New(dtype, shape)
		for i := range result.Shape.Size() {
			result.Set(i, 1)
		}
		return result
	}
	for _, c := range []struct {
		loss    string
		masks   *tensor.Tensor
		filters string
	}{
		{"{type: softmax_cross_entropy, host: {ignore_label: 255}}", ones(tensor.Uint8, 16, 6, 6), "2"},
		{"softmax_cross_entropy", ones(tensor.Uint8, 16, 6, 6), "2"},
		{"sigmoid_cross_entropy", ones(tensor.Float32, 16, 6, 6, 1), "1"},
	} {
		run := trainOn(t, arraysFile(t, map[string]*tensor.Tensor{"x": normals(1, 16, 6, 6, 1), "y": c.masks}),
			"model=[{type: conv2d, name: conv, kernel_size: 1, kernel_initializer: zeros, filters: "+c.filters+"}]", "loss="+c.loss,
			"optimizer={type: sgd, learning_rate: 1}", "data.augment={crop_padding: 2}", "train={steps: 1}")
		bias := readTensors(t, run.Dir, modelFile)["conv/bias"]
		if got := bias.At(bias.Shape.Size() - 1); math.Abs(got-0.5) > 1e-6 {
			t.Errorf("%s: the bias of class 1 moved by %v, want 0.5", c.loss, got)
		}
	}
}

func TestEveryCharacterOfATextIsScored(t *testing.T) {
	text := textFile(t, "a.txt", strings.Repeat("a", 65)+strings.Repeat("b", 63))
	run := trainOn(t, text,
		"model=[{type: embedding, input_dim: 2, output_dim: 1}, {type: dense, name: out, units: 2, kernel_initializer: zeros}]",
		"optimizer={type: sgd, learning_rate: 1, groups: [{variables: [out/kernel], trainable: false}]}", "train={steps: 1}")
	const share = 64.0 / 127
	if got := readTensors(t, run.Dir, modelFile)["out/bias"].At(0); math.Abs(got-(share-0.5)) > 1e-6 {
		t.Errorf("the bias of a moved by %v, want %v", got, share-0.5)
	}
	if got := evaluateRun(t, run, text).Accuracy; math.Abs(got-share) > 1e-6 {
		t.Errorf("the accuracy of always saying a is %v, want %v", got, share)
	}
}
