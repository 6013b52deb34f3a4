package sdktest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// The plugins in testdata/c and testdata/zig have the same components.

// inCAndZig runs a test with a job that has two replicas: the first gets the rows [1 2] and [3 4], the second [5 6].
func inCAndZig(t *testing.T, test func(t *testing.T, language string, config modeltest.Config)) {
	t.Parallel()
	for language, programs := range map[string][]string{"c": {"clang", "wasm-ld"}, "zig": {"zig"}} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			tooltest.Need(t, programs...)
			x := modeltest.Floats(3, 1, 2, 3, 4, 5, 6)
			test(t, language, modeltest.Config{X: x, Y: x, Replicas: 2, Modules: []*modeltest.Module{modeltest.Build(t, "testdata/"+language)}})
		})
	}
}

// jobOf puts a layer called "it" in front of something to train.
func jobOf(layer string) string {
	return fmt.Sprintf("{model: [{name: it, type: %s}, {type: dense, units: 2}], loss: mse, optimizer: {type: sgd, learning_rate: 1}}", layer)
}

// checkLayer compares the second replica's copies of a layer's variables after one step.
func checkLayer(t *testing.T, config modeltest.Config, layer string, want values) *modeltest.Model {
	t.Helper()
	config.Job = jobOf(layer)
	m := modeltest.New(t, config)
	m.Step()
	for name, elements := range want {
		modeltest.Near(t, name, m.Copies("it/" + name)[1], elements, 1e-6)
	}
	return m
}

func checkValues(t *testing.T, m *modeltest.Model, want values) {
	t.Helper()
	for name, elements := range want {
		modeltest.Near(t, name, m.Value(name), elements, 1e-6)
	}
}

func TestCAndZigOps(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		checkLayer(t, config, "arrays", values{ // Most are of the matrix [[0 1] [2 3]].
			"lerp": {1, 1.75, 2.5, 3.25}, "clip": {1, 1, 2, 2}, "select": {0, 9, 9, 3}, "broadcast_to": {0, 1, 0, 1},
			"transpose": {0, 2, 1, 3}, "slice": {1, 3}, "pad": {0, 0, 1, 0, 0}, "concat": {0, 1, 0, -1, 2, 3, -2, -3},
			"gather": {2, 3}, "one_hot": {1, 0, 0, 0, 1, 0}, "matmul": {2, 3, 6, 11}, "matmul_t": {1, 3, 3, 13},
			"softmax": {0.1192029, 0.1192029, 0.8807971, 0.8807971}, "log_softmax": {-1.3132617, -0.3132617, -1.3132617, -0.3132617},
			"argmax": {1, 1}, "sum": {6}, "mean": {0.5, 2.5}, "max": {1, 3}, "min": {0, 2},
			"sum_keep": {-1, 0, -3, -2}, "mean_keep": {-0.5, 0.5, -0.5, 0.5}, "variance": {0.25, 0.25},
			"uniform": {2}, "normal": {1}, "facts": {1, 0, 4, 1, 1, 1, 0},
		})
	})
}

const settings = `{"name": "settings", "kind": "layer", "doc": "A \"doc\"\nwith \\ and é.", "outputs": ["output"],
	"inputs": [{"name": "x", "dtype": "any", "shape": [], "min": 0, "max": 2.5}],
	"per_replica_statistics": true, "surrogate_gradient": true, "options": [
	{"name": "units", "type": "int", "doc": "Units.", "required": true, "example": 3, "min": 1, "max": 9},
	{"name": "flag", "type": "bool", "default": true},
	{"name": "limit", "type": "float", "above": 0, "below": 1},
	{"name": "mode", "type": "string", "default": "fast", "choices": ["fast", "slow"]},
	{"name": "sizes", "type": "ints", "default": [2, -3]},
	{"name": "rates", "type": "floats", "default": [0.1, -1e-7, 0.30000000000000004],
		"example": [5e-324, 2.225073858507201e-308, 1.7976931348623157e308, 1e23]},
	{"name": "tags", "type": "strings", "default": ["a"]},
	{"name": "padding", "type": "ints", "default": "same", "choices": ["same"]},
	{"name": "range", "type": "record", "fields": [{"name": "high", "type": "float", "default": 6}]}]}`

func TestCAndZigDescription(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		component, _ := modeltest.Registry(t, config.Modules...).Find("settings")
		described, err := json.Marshal(component.Component)
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		if json.Unmarshal(described, &got) != nil || json.Unmarshal([]byte(settings), &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("the description is %s", described)
		}
	})
}

func TestCAndZigLossAndMetricConform(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		module := filepath.Join(t.TempDir(), "tour.wasm")
		if err := os.WriteFile(module, config.Modules[0].Wasm, 0o600); err != nil {
			t.Fatal(err)
		}
		conformance.Test(t, module, conformance.Options{Components: []string{"absolute", "bias"}})
	})
}

func TestCAndZigOptions(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		checkLayer(t, config, "settings, units: 4", values{"sizes": {2, -3}, "rates": {0.1, -1e-7, 0.3}, "others": {4, 1, -1, 0, 1, -1, 6}})
		checkLayer(t, config, "settings, units: 5, flag: false, limit: 0.5, mode: slow, sizes: 7, rates: [1, 2], tags: [], padding: [8], range: {high: 9}",
			values{"sizes": {7}, "rates": {1, 2}, "others": {5, 0, 0.5, 1, 0, 8, 9}})
	})
}

func TestCAndZigVariables(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		checkLayer(t, config, "state", values{
			"rows": {2, 8, 4, 12, 3, 2, 6}, "new_count": {3}, "uniform": {3, 3}, "normal": {5, 5}, "truncated": {7}, "average": {2},
			"w": {2 - (0.5 + 2*0.25*2)}, // Only its regularizer moves it.
		})
	})
}

func TestCAndZigReplicasAndScopes(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		m := checkLayer(t, config, "scopes", values{ // The replicas' rows add up to 10 and 11.
			"id": {1}, "global_rows": {3}, "all_reduce": {10.5}, "reduce": {21}, "batch_reduce": {-10.5}, "broadcast": {10},
			"if": {22}, "outside": {12}, "facts": {2, 1, 0, 0},
		})
		modeltest.Near(t, "the other branch", m.Copies("it/if")[0], []float64{-10}, 0)
		config.Strategy = "tpu"
		checkLayer(t, config, "scopes", values{"outside": {12}, "facts": {2, 1, 0, 2}})
	})
}

func TestCAndZigNestedCallsAndCustomGradients(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		config.Job = `{model: [{type: pair, inputs: [input, input, input]}, {type: add, inputs: ["pair:left", "pair:right"]}],
  loss: absolute, optimizer: {type: lazy, boost: 2}}`
		config.Init = values{"pair/inner_1/kernel": {1, 0, 0, 1}}
		m := modeltest.New(t, config)
		step := m.Step()
		modeltest.Near(t, "the loss and the summary", []float64{step.Loss, step.Summaries[0].Value}, []float64{21/3 + 1, 3}, 1e-6)
		checkValues(t, m, values{"pair/w": {1 - 3}, "pair/frozen": {1}, "pair/inner_1/kernel": {1 - 3, -3, -4, 1 - 4}})
	})
}

func TestCAndZigSparseRuleAndEvaluationWeights(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		config.Job = "{model: [{type: embedding, name: e, input_dim: 3, output_dim: 1}], loss: absolute, optimizer: {type: lazy, learning_rate: 3}}"
		config.X, config.Y = tensor.FromFloat64s(tensor.Int32, tensor.Shape{3}, []float64{0, 2, 0}), modeltest.Floats(3, 0, 0, 0)
		config.Init = values{"e/embeddings": {10, 20, 30}}
		m := modeltest.New(t, config)
		m.Step()
		m.Step()
		checkValues(t, m, values{"e/embeddings": {6, 20, 28}, "e/embeddings:start": {10, 20, 30}, "e/embeddings:step": {1}})
		weights, err := m.Weights(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		modeltest.Near(t, "the saved weights", weights["e/embeddings"].Float64s(), []float64{12, 40, 56}, 1e-6)
		if lazy, _ := modeltest.Registry(t, config.Modules...).Find("lazy"); !lazy.LazySparse {
			t.Error("the description lacks lazy_sparse")
		}
	})
}

func TestCAndZigJointOptimizer(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		config.Job = "{model: [{type: dense, units: 2, bias_collections: [chosen]}], loss: mse, optimizer: {type: joint, learning_rate: 3}}"
		m := modeltest.New(t, config)
		m.Step()
		checkValues(t, m, values{"dense/kernel": {6, 6, 6, 6}, "dense/bias": {-3, -3}})
	})
}

func TestCAndZigKernelsGetTheirMemoryBack(t *testing.T) {
	inCAndZig(t, func(t *testing.T, _ string, config modeltest.Config) {
		m := checkLayer(t, config, "compute", values{"total": {11, 11, 11, 11}, "attribute": {7}})
		for range 14 { // Each call takes 40 MiB of the 512 that an instance may have.
			m.Step()
		}
	})
}

func TestCAndZigFailuresReachTheUser(t *testing.T) {
	inCAndZig(t, func(t *testing.T, language string, config modeltest.Config) {
		messages := map[string]string{
			"misread": "the buffer holds float32, not int32",
			"hoard":   "raise --max-plugin-memory",
			"absent":  `the component has no kernel "absent"`,
			"stop":    "a -1 -9223372036854775808 4 c% 0.00125 -1200 1e-7 1e6 0 3.14 inf %#x",
		}
		if language == "zig" {
			messages["stop"], messages["refuse"] = "panic: index out of bounds: index 2, len 2", "it returned error.NotToday"
		}
		for kernel, want := range messages {
			config.Job = jobOf("compute, kernel: " + kernel)
			m, err := modeltest.Prepare(t, config)
			if err == nil {
				_, err = m.Train(t.Context(), m.Batch(config.X, config.Y))
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: the error is %v, want %q", kernel, err, want)
			}
		}
	})
}
