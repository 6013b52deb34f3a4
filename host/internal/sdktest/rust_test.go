package sdktest

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rustConfig trains the layers on x with the loss dot and labels of 1, so the loss is the mean of the rows' sums.
func rustConfig(t *testing.T, layers, optimizer string, x *tensor.Tensor) modeltest.Config {
	t.Helper()
	return modeltest.Config{
		Job: fmt.Sprintf("{model: [%s], loss: dot, optimizer: %s}", layers, optimizer),
		X:   x, Y: modeltest.Floats(x.Shape[0], slices.Repeat([]float64{1}, len(x.Float64s()))...),
		Modules: []*modeltest.Module{modeltest.Build(t, "testdata/rust")},
	}
}

const (
	sgd = "{type: sgd, learning_rate: 1}"
	// identity gives a model something to train.
	identity = ", {type: power, n: 1}"
)

func expect(t *testing.T, m *modeltest.Model, prefix string, want values) {
	t.Helper()
	for name, value := range want {
		modeltest.Near(t, name, m.Value(prefix+name), value, 1e-6)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestRustOps(t *testing.T) {
	m := modeltest.New(t, rustConfig(t, "{type: ops}"+identity, sgd, modeltest.Floats(2, 1, 2, 3, 4)))
	m.Step()
	const x = -1.25
	low, high := 1/(1+math.E), math.E/(1+math.E)
	expect(t, m, "ops/", values{
		"abs": {1.25}, "sign": {-1}, "square": {x * x}, "exp": {math.Exp(x)}, "sin": {math.Sin(x)}, "cos": {math.Cos(x)},
		"tanh": {math.Tanh(x)}, "sigmoid": {1 / (1 + math.Exp(-x))}, "softplus": {math.Log1p(math.Exp(x))}, "erf": {math.Erf(x)},
		"relu": {0}, "floor": {-2}, "ceil": {-1}, "round": {-1}, "is_finite": {1}, "stop_gradient": {x},
		"sqrt": {2}, "rsqrt": {0.5}, "log": {math.Log(4)}, "log1p": {math.Log(5)},
		"pow": {1, 4, 9, 16}, "maximum": {2, 2, 3, 4}, "minimum": {1, 2, 2, 2}, "equal": {0, 1, 0, 0}, "not_equal": {1, 0, 1, 1},
		"less": {1, 0, 0, 0}, "less_equal": {1, 1, 0, 0}, "greater": {0, 0, 1, 1}, "greater_equal": {0, 1, 1, 1},
		"sum": {3, 7}, "mean": {1.5, 3.5}, "max": {2, 4}, "min": {1, 3}, "sum_all": {10}, "mean_all": {2.5}, "max_all": {4}, "min_all": {1},
		"softmax": {low, high, low, high}, "log_softmax": {math.Log(low), math.Log(high), math.Log(low), math.Log(high)}, "argmax": {1, 1},
		"matmul": {7, 10, 15, 22}, "matmul_t": {5, 11, 11, 25}, "kept": {-0.5, 0.5, -0.5, 0.5}, "variance": {1, 1},
		"left": {12, 5, 2, -6}, "right": {1.5, 0, -1.5, 0}, "logic": {0, 2, 0, 4}, "clip": {2, 2, 3, 3}, "pad": {0, 2, 0, 4},
		"concat": {1, 3, 2, 4, 1, 2, 3, 4}, "gather": {3, 4, 1, 2}, "one_hot": {1, 0, 1, 0}, "noise": {1, 1},
	})
}

func TestRustVariables(t *testing.T) {
	m := modeltest.New(t, rustConfig(t, "{type: variables}"+identity, sgd, modeltest.Floats(1, 1)))
	m.Step()
	expect(t, m, "variables/", values{
		"update": {3, 6}, "add": {9, 6}, "sub": {-6, 6}, "mul": {18, 6}, "div": {2, 6}, "min": {3, 6}, "max": {9, 6},
		"count": {3}, "read_back": {3}, "uniform": {5, 5}, "normal": {7, 7}, "truncated": {7}, "decayed": {2 - (1 + 2*3*2)},
	})
}

func TestRustScopes(t *testing.T) {
	for strategy, cores := range map[string]float64{"mirrored": 0, "tpu": 2} {
		t.Run(strategy, func(t *testing.T) {
			c := rustConfig(t, "{type: scopes}"+identity, sgd, modeltest.Floats(3, 1, 2, 4))
			c.Replicas, c.Strategy = 2, strategy
			m := modeltest.New(t, c)
			step := m.Step()
			expect(t, m, "scopes/", values{
				"local": {21}, "first": {3}, "reduced": {77}, "rows": {33}, "all_reduce": {7},
				"then": {14}, "otherwise": {-7}, "cores": {cores}, "outside": {7},
			})
			modeltest.Near(t, "the loss and the summary", []float64{step.Loss, step.Summaries[0].Value}, []float64{7 + 7.0/3, 7.0 / 3}, 1e-6)
		})
	}
}

func TestRustKernelAndItsGradient(t *testing.T) {
	// The attribute -2 is a byte that is not UTF-8.
	c := rustConfig(t, "{type: power, n: -2}", sgd, modeltest.Floats(2, 1, 2))
	c.Replicas = 2
	m := modeltest.New(t, c)
	modeltest.Near(t, "the loss", []float64{m.Step().Loss}, []float64{0.625}, 1e-6)
	expect(t, m, "power/", values{"w": {1 + 2*0.625}})
}

func TestRustKernelRefusesTheWrongElementType(t *testing.T) {
	c := rustConfig(t, "{type: power, integers: true}"+identity, sgd, modeltest.Floats(1, 1))
	m := modeltest.New(t, c)
	_, err := m.Train(t.Context(), m.Batch(c.X, c.Y))
	expectError(t, err, "buffer of Int32 as f32")
}

func TestRustSeveralOutputsAndACustomGradient(t *testing.T) {
	m := modeltest.New(t, rustConfig(t, `{type: fork}, {type: add, inputs: ["fork:rounded", "fork:twice"]}`, sgd, modeltest.Floats(1, 3)))
	modeltest.Near(t, "the loss", []float64{m.Step().Loss}, []float64{4 + 6}, 1e-6)
	expect(t, m, "fork/", values{"w": {1.4 - 3}})
}

func TestRustMetric(t *testing.T) {
	c := rustConfig(t, "{type: power, n: 2}", sgd+", metrics: [mean_dot]", modeltest.Floats(3, 1, 2, 4))
	c.Replicas = 2
	m := modeltest.New(t, c)
	modeltest.Near(t, "the sum and the count", measure(t, m, m.Batch(c.X, c.Y)), []float64{21, 3}, 1e-6)
}

func TestRustSparseRule(t *testing.T) {
	c := rustConfig(t, "{type: embedding, input_dim: 3, output_dim: 1}, {type: flatten}"+identity, "{type: rows_only, learning_rate: 1}",
		tensor.FromFloat64s(tensor.Int32, tensor.Shape{1, 3}, []float64{2, 0, 2}))
	c.Init = values{"embedding/embeddings": {5, 5, 5}}
	m := modeltest.New(t, c)
	m.Step()
	expect(t, m, "", values{"embedding/embeddings": {4, 5, 3}, "power/w": {-1}})
}

func TestRustJointOptimizer(t *testing.T) {
	// The loss is (a x)^3 b, so the gradients are 3 and 1.
	m := modeltest.New(t, rustConfig(t, "{type: power, name: a}, {type: power, name: b, n: 1}",
		"{type: normalized, groups: [{variables: [b/w], boost: 4}]}", modeltest.Floats(1, 1)))
	m.Step()
	expect(t, m, "", values{"a/w": {1 - 0.5*0.75}, "b/w": {1 - 4*0.5*0.25}})
	saved, err := m.Weights(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	modeltest.Near(t, "the saved b/w", saved["b/w"].Float64s(), []float64{100.5}, 1e-6)
}

func TestRustOptions(t *testing.T) {
	for options, want := range map[string]string{
		"count: 2": `2 a Word("same") [1, 2] None [] -1.5 None`,
		"count: 9, in: b, padding: [3, 4], sizes: 7, rates: [1, 0.5], tags: [é], bounds: {high: 2}": `9 b Ints([3, 4]) [7] Some([1.0, 0.5]) ["é"] -1.5 Some(2.0)`,
		"count: 2, sizes: -1":         `option "sizes" is -1, which is too small`,
		"count: 2, sizes: 5000000000": `option "sizes" is 5000000000, which is too large`,
		"count: 10":                   "at most 9",
		"count: 2, in: c":             `"c"`,
		"in: a":                       `"count"`,
	} {
		_, err := modeltest.Prepare(t, rustConfig(t, "{type: echo, "+options+"}", sgd, modeltest.Floats(1, 1)))
		expectError(t, err, want)
	}
}

func TestRustDescription(t *testing.T) {
	registry := modeltest.Registry(t, modeltest.Build(t, "testdata/rust"))
	for name, parts := range map[string][]string{
		"echo": {
			`"doc":"Fails with its \"options\", all of them."`,
			`{"name":"count","type":"int","doc":"A \\ count.","required":true,"example":3,"min":1,"max":9}`,
			`{"name":"bounds","type":"record","fields":[{"name":"low","type":"float","default":-1.5},{"name":"high","type":"float"}]}`,
		},
		"fork": {
			`"inputs":[{"name":"x","dtype":"any","shape":[2],"min":-1,"max":1,"variadic":true}]`, `"surrogate_gradient":true`,
		},
		"power":     {`"variables":["w"]`},
		"rows_only": {`"lazy_sparse":true`},
		"mean_dot":  {`"kind":"metric"`},
	} {
		component, _ := registry.Find(name)
		described, err := json.Marshal(component.Component)
		for _, part := range parts {
			if err != nil || !strings.Contains(string(described), part) {
				t.Errorf("%s is described as %s (%v), without %s", name, described, err, part)
			}
		}
	}
}

func TestRustPanicShowsItsMessageAndPlace(t *testing.T) {
	_, err := modeltest.Prepare(t, rustConfig(t, "{type: panics}", sgd, modeltest.Floats(1, 1)))
	source, readErr := os.ReadFile("testdata/rust/src/lib.rs")
	if readErr != nil {
		t.Fatal(readErr)
	}
	before, _, _ := strings.Cut(string(source), "[7]")
	expectError(t, err, fmt.Sprintf("lib.rs:%d:", strings.Count(before, "\n")+1))
	expectError(t, err, ": index out of bounds: the len is 2 but the index is 7")
}
