package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
)

func TestFrozenWeightsIn16BitsTrainLikeTheirFloat32Copies(t *testing.T) {
	rows := plainTexts(t)
	for stored, precision := range map[tensor.DType]string{tensor.BFloat16: "float32", tensor.Float16: "mixed_bfloat16"} {
		sets := []string{"pretrained.lora={rank: 2}", "train={batch_size: 4, steps: 2, precision: " + precision + "}"}
		tiny := tinymodel.Llama()
		var runs []host.Result
		for _, dtype := range []tensor.DType{stored, tensor.Float32} {
			for name, value := range tiny.Weights {
				tiny.Weights[name] = value.Cast(dtype)
			}
			runs = append(runs, tune(t, tiny.Write(t), rows, sets...))
		}
		expectSameRun(t, runs[0].Dir, runs[1].Dir)
		if narrow, wide := fmt.Sprint(evaluateRun(t, runs[0], rows)), fmt.Sprint(evaluateRun(t, runs[1], rows)); narrow != wide {
			t.Errorf("the evaluation is %s with %v, and %s with float32", narrow, stored, wide)
		}
	}
}

func TestARunStopsWhenItsFrozenWeightsAreWrittenOver(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to cut a mapped file short")
	}
	model := tinymodel.Llama().Write(t)
	job := tuningJob(t, model, plainTexts(t), "pretrained.lora={rank: 2}")
	_, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Progress: func(host.Progress) {
		must(t, os.Truncate(filepath.Join(model, "model.safetensors"), 0))
	}})
	expectError(t, err, "model.safetensors: the file was cut short or changed while it was in use")
}
