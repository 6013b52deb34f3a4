package sdktest

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestAssemblyScript(t *testing.T) {
	if testing.Short() {
		t.Skip("the compiler is slow")
	}
	t.Parallel()
	module := filepath.Join(t.TempDir(), "plugin.wasm")
	tooltest.Check(t, os.WriteFile(module, modeltest.Build(t, "testdata/assemblyscript").Wasm, 0o600))
	plugin := host.AddPlugin(module)

	t.Run("values", func(t *testing.T) {
		probe := host.Set("model.middle={type: probe, name: middle, mode: é, sizes: [3, 4], nested: {limit: 0.5}}")
		metrics, err := os.ReadFile(filepath.Join(train(t, plugin, probe, host.Set("strategy={type: tpu, replicas: 2, device: cpu}")), "metrics.jsonl"))
		tooltest.Check(t, err)
		var first map[string]float64
		tooltest.Check(t, json.NewDecoder(strings.NewReader(string(metrics))).Decode(&first))
		source, err := os.ReadFile("testdata/assemblyscript/plugin.ts")
		tooltest.Check(t, err)
		for _, rest := range strings.Split(string(source), `expect("`)[1:] {
			name, _, _ := strings.Cut(rest, `"`)
			if distance, reported := first["middle/"+name]; !reported || !(distance < 1e-4) {
				t.Errorf("%s is off by %v (reported: %v)", name, distance, reported)
			}
		}
		if first["loss"] < 100 {
			t.Errorf("the loss is %v, which lacks the added 100", first["loss"])
		}
	})

	t.Run("metric", func(t *testing.T) {
		metrics, err := os.ReadFile(filepath.Join(train(t, plugin, host.Set("metrics=mean_label"), host.Set("strategy.replicas=3")), "metrics.jsonl"))
		tooltest.Check(t, err)
		if !strings.Contains(string(metrics), `"test_mean_label": 1.25`) {
			t.Errorf("the mean of the test labels is not 1.25 in %s", metrics)
		}
	})

	stock := weights(t, train(t))
	for setting, offset := range map[string]float64{
		"model.middle.type=kernel_tanh":                                       0,
		"model.middle.type=custom_tanh":                                       0,
		"optimizer.type=shadow_sgd":                                           1,
		"optimizer={type: joint_sgd, learning_rate: 1, nested: {limit: 0.5}}": 0,
	} {
		t.Run(setting, func(t *testing.T) {
			got := weights(t, train(t, plugin, host.Set(setting)))
			for name, want := range stock {
				for i, value := range got[name].Float64s() {
					if expected := want.Float64s()[i] + offset; !(math.Abs(value-expected) < 1e-5) {
						t.Fatalf("%s[%d] is %v, want %v", name, i, value, expected)
					}
				}
			}
		})
	}
}

func train(t *testing.T, overrides ...host.Override) (dir string) {
	t.Helper()
	data := filepath.Join(t.TempDir(), "data.safetensors")
	tooltest.Check(t, safetensors.Write(data, map[string]*tensor.Tensor{
		"x_train": tensor.FromFloat64s(tensor.Int32, tensor.Shape{8}, []float64{0, 1, 2, 3, 3, 2, 0, 0}),
		"y_train": tensor.FromFloat64s(tensor.Int32, tensor.Shape{8}, []float64{0, 1, 2, 0, 0, 2, 0, 1}),
		"x_test":  tensor.FromFloat64s(tensor.Int32, tensor.Shape{4}, []float64{0, 1, 2, 3}),
		"y_test":  tensor.FromFloat64s(tensor.Int32, tensor.Shape{4}, []float64{0, 1, 2, 2}),
	}))
	job, err := host.LoadJob("testdata/assemblyscript/job.yaml", append(overrides, host.SetValue("test", "data.train", data))...)
	tooltest.Check(t, err)
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})
	tooltest.Check(t, err)
	return result.Dir
}

func weights(t *testing.T, dir string) map[string]*tensor.Tensor {
	t.Helper()
	named, err := safetensors.Read(filepath.Join(dir, "model.safetensors"))
	tooltest.Check(t, err)
	delete(named, "global_step")
	return named
}
