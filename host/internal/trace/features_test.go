package trace_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
)

// configOf describes a model with one value in each row. The loss is the mean of its outputs, and
// the rate 1, so a step subtracts each weight's gradient. The layer "gain" multiplies by gain/w, which starts at 1.
func configOf(t *testing.T, layers string, rows ...float64) modeltest.Config {
	x := modeltest.Floats(len(rows), rows...)
	return modeltest.Config{
		Job: fmt.Sprintf("model: [%s]\nloss: total\noptimizer: {type: sgd, learning_rate: 1}", layers),
		X:   x, Y: x, Modules: []*modeltest.Module{modeltest.Build(t, "testdata/features")},
	}
}

// everywhere runs a test on each device, with even, uneven and empty shards.
func everywhere(t *testing.T, config modeltest.Config, test func(*testing.T, *modeltest.Model)) {
	for _, config.Device = range modeltest.Devices {
		for _, config.Replicas = range []int{1, 2, 4} {
			t.Run(fmt.Sprint(config.Device, config.Replicas), func(t *testing.T) { test(t, modeltest.New(t, config)) })
		}
	}
}

// expectStep takes a step, and checks its loss and the variables after it.
func expectStep(t *testing.T, m *modeltest.Model, loss float64, variables map[string]float64) model.Step {
	t.Helper()
	step := m.Step()
	modeltest.Near(t, "the loss", []float64{step.Loss}, []float64{loss}, 1e-6)
	for name, want := range variables {
		modeltest.Near(t, name, m.Value(name), []float64{want}, 1e-6)
	}
	return step
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %v, want an error with %q", err, parts)
	}
}

func TestSeveralOutputs(t *testing.T) {
	for inputs, factor := range map[string]float64{"multiples, gain": 3, "'multiples:high', gain": 31, "'multiples:high', 'multiples:low'": 32} {
		everywhere(t, configOf(t, "gain, multiples, {type: add, inputs: ["+inputs+"]}", 1, 2, 6), func(t *testing.T, m *modeltest.Model) {
			expectStep(t, m, 3*factor, map[string]float64{"gain/w": 1 - 3*factor})
		})
	}
}

func TestAuxiliaryLossesAndSummariesAreGlobalMeans(t *testing.T) {
	everywhere(t, configOf(t, "gain, penalty", 1, 1, 7), func(t *testing.T, m *modeltest.Model) {
		step := expectStep(t, m, 3+17+100, map[string]float64{"gain/w": 1 - (3 + 2*17)})
		if len(step.Summaries) != 1 || step.Summaries[0].Name != "penalty/mean" {
			t.Fatalf("the summaries are %v", step.Summaries)
		}
		modeltest.Near(t, "the summary", []float64{step.Summaries[0].Value}, []float64{3}, 1e-6)
	})
}

func TestDebugPrintIsSafeAndCapped(t *testing.T) {
	for _, device := range modeltest.Devices {
		core, logs := observer.New(zap.InfoLevel)
		config := configOf(t, "print, gain", slices.Concat(slices.Repeat([]float64{1.5}, 17), slices.Repeat([]float64{2}, 16))...)
		config.Device, config.Replicas, config.Logger = device, 2, zap.New(core)
		m := modeltest.New(t, config)
		for range 60 {
			m.Step()
		}
		lines := logs.All()
		if len(lines) != 101 || lines[100].Message != "debug_print has written 100 lines; the rest are dropped" {
			t.Fatalf("%s: got %d lines, want 100 and a notice", device, len(lines))
		}
		for _, line := range lines[:2] {
			want := `x\x1b: float32[17, 1] [1.5` + strings.Repeat(" 1.5", 15) + "] ..."
			if line.ContextMap()["replica"] == int64(1) {
				want = `x\x1b: float32[16, 1] [2` + strings.Repeat(" 2", 15) + "]"
			}
			if line.Message != want || line.ContextMap()["layer"] != "print" {
				t.Errorf("%s: got %q %v, want %q", device, line.Message, line.ContextMap(), want)
			}
		}
	}
}

func TestNestedCallsShareVariablesByName(t *testing.T) {
	const kernel = "tower/floor/inner/kernel"
	layer := "{type: tower, floor/inner/kernel_initializer: {type: constant, value: 2}, "
	everywhere(t, configOf(t, layer+"floor/inner/kernel_regularizer: {l2: 10}}", 1, 2, 6), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 3*4+10*4, map[string]float64{kernel: 2 - (3*4 + 10*4)})
		if names := m.Names(); !slices.Equal(names, []string{kernel}) {
			t.Errorf("the variables are %q", names)
		}
	})
	everywhere(t, configOf(t, "gain, "+layer+"trainable: false}", 1, 2, 6), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 12, map[string]float64{kernel: 2, "gain/w": 1 - 12})
	})
}

func TestACallerSetsUpVariablesAndTheJobOverridesIt(t *testing.T) {
	const kernel = "gate/floor/inner/kernel"
	expectStep(t, modeltest.New(t, configOf(t, "gate", 1, 2, 6)), 3*4+10*4, map[string]float64{kernel: 2 - (3*4 + 10*4)})
	overridden := configOf(t, "{type: gate, floor/inner/kernel_initializer: ones}", 1, 2, 6)
	expectStep(t, modeltest.New(t, overridden), 3+10, map[string]float64{kernel: 1 - (3*2 + 10*2)})
}

func TestAVariableCannotDependOnTheShardSize(t *testing.T) {
	uneven := func(layer string) modeltest.Config {
		config := configOf(t, layer, 1, 2, 6)
		config.Replicas = 2
		return config
	}
	for _, layer := range []string{"rows_as_constant", "rows_as_penalty", "rows_as_tensor"} {
		_, err := modeltest.Prepare(t, uneven(layer))
		expectError(t, err, `variable "`+layer+`/w": its initializer or regularizer changes with the batch size`)
	}
	if start := modeltest.New(t, uneven("rows_unused")).Value("rows_unused/w")[0]; start <= 0 || start >= 2 {
		t.Errorf("the variable starts at %v, not as its first request says", start)
	}
}

func TestOnlyTheBranchTakenCounts(t *testing.T) {
	everywhere(t, configOf(t, "gain, root_if_positive", 1, 4, 36), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 3+3, map[string]float64{"gain/w": 1 - 3, "root_if_positive/taken": 1})
	})
	everywhere(t, configOf(t, "gain, root_if_positive", -1, -2, -6), func(t *testing.T, m *modeltest.Model) { // the other branch is NaN
		expectStep(t, m, -9, map[string]float64{"gain/w": 1 + 9, "root_if_positive/taken": 0})
	})
}

func TestOnlyTheBranchTakenChecksIndices(t *testing.T) {
	everywhere(t, configOf(t, "lookup_if_positive, gain", -1, -2, -6), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, -3, map[string]float64{"gain/w": 4})
		x := modeltest.Floats(3, 0, 1, 2)
		modeltest.Near(t, "the loss", []float64{m.StepOn(x, x).Loss}, []float64{4 * 11}, 1e-6)
		x = modeltest.Floats(3, 0, 1, 3)
		_, err := m.Train(t.Context(), m.Batch(x, x))
		expectError(t, err, `in "lookup_if_positive"`, "index 3 is out of range: it must be from 0 to 2")
	})
}

func TestCustomGradient(t *testing.T) {
	everywhere(t, configOf(t, "gain, custom", 1, 2, 6), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 3-9, map[string]float64{"gain/w": 1 - 3*(7+3), "custom/w": 1 - 5})
	})
}

func TestKernels(t *testing.T) {
	everywhere(t, configOf(t, "gain, kernel", 1, 1, 7), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 200*3+3*17, map[string]float64{"gain/w": 1 - (200*3 + 6*17)})
	})
	// Before the first weight, a kernel needs no gradient. After a trap, the next step gets a fresh instance.
	everywhere(t, configOf(t, "kernel_without_gradient, gain", 1, 1, 7), func(t *testing.T, m *modeltest.Model) {
		unlucky := modeltest.Floats(3, 1, 1, 13)
		_, err := m.Train(t.Context(), m.Batch(unlucky, unlucky))
		expectError(t, err, `in "kernel_without_gradient", kernel_without_gradient (features.wasm): kernel "powers"`, "unlucky")
		m.Set("gain/w", 1)
		expectStep(t, m, 651, map[string]float64{"gain/w": 1 - 651})
	})
}

func TestRefusals(t *testing.T) {
	for layers, want := range map[string]string{
		"one_short": `it returned 1 tensors, but it must put 2 in the call's field "outputs"`,
		"multiples, {type: relu, inputs: ['multiples:hgh']}": `did you mean "high"?`,
		"summary_twice":     `the summary "summary_twice/mean" is written twice`,
		"ping":              "components call each other in a cycle: ping -> pong -> ping",
		"misspelled_layer":  `it calls the layer "dence", which no loaded module has; did you mean "dense"?`,
		"misspelled_option": `dense has no option "unit"; did you mean "units"?`,
		"{type: block, inner/kernal_initializer: ones}": `did you mean "inner/kernel"?`,
		"misspelled_variable":                           `its caller sets up the variable "inner/kernal", which it does not create with these options; did you mean "inner/kernel"?`,
		"misspelled_initializer":                        `bias_initializer: unknown initializer "one"; did you mean "ones"?`,
		"layer_as_op":                                   `"gelu" is a layer, not an op; use call_component`,
		"no_output":                                     "it returned 0 tensors, but it must put 1",
		"reads_step":                                    "only an optimizer has Step",
		"leaks_from_branch":                             "a tensor made inside if_begin is used after it ended; hand it out through if_else",
		"unequal_branches":                              "result 0 is float32[2, 1] in the first branch, but float32[2] in the second",
		"vector_condition":                              "the condition must be a bool scalar, not bool[2, 1]",
		"misshapen_gradient":                            "the gradient of input 0 is float32[], but the input is float32[2, 1]",
		"write_in_gradient":                             "a custom gradient can only compute; do this before gradient_begin",
		"kernel_without_gradient":                       "a gradient reaches a kernel that has none; give it one, or put stop_gradient on its results",
	} {
		_, err := modeltest.Prepare(t, configOf(t, "gain, "+layers, 1, 2))
		expectError(t, err, want)
	}
}
