package trace_test

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host/internal/modeltest"
)

// alone runs a test on each device with one replica, for a layer whose result depends on the other rows of its shard.
func alone(t *testing.T, config modeltest.Config, test func(*testing.T, *modeltest.Model)) {
	for _, config.Device = range modeltest.Devices {
		t.Run(config.Device, func(t *testing.T) { test(t, modeltest.New(t, config)) })
	}
}

func TestScanGoesEitherWay(t *testing.T) {
	// Each row has 3 turns. The state at position 0 is the last one in reverse, and else the first.
	for layer, want := range map[string]float64{"horner": 2 * (1 + 2*2 + 4*3), "horner_backwards": (4*1 + 2*2 + 3) + 1} {
		config := configOf(t, "gain, "+layer, 0, 0, 0)
		config.X = modeltest.Floats(3, 1, 2, 3, 1, 2, 3, 1, 2, 3)
		everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
			expectStep(t, m, want+3, map[string]float64{"gain/w": 1 - want})
		})
	}
}

func TestAScalarCarryTakesTheDTypeThatItMeets(t *testing.T) {
	for _, precision := range []string{"float32", "mixed_bfloat16"} {
		config := configOf(t, "gain, count", 1, 2)
		config.Job += "\ntrain: {precision: " + precision + "}"
		alone(t, config, func(t *testing.T, m *modeltest.Model) {
			expectStep(t, m, 6*3+6, map[string]float64{"gain/w": 1 - 6*3})
		})
	}
}

func TestWhileStopsAtItsConditionOrItsBound(t *testing.T) {
	for x, want := range map[float64]float64{0.5: 0.5, 3: 0.75, 80: 10} {
		alone(t, configOf(t, "halve, gain", x), func(t *testing.T, m *modeltest.Model) { expectStep(t, m, want, nil) })
	}
}

func TestABodyCallsLayersAndKernelsAndCreatesVariables(t *testing.T) {
	const kernel = "repeat/inner/kernel"
	layer := "{type: repeat, turns: 3, body: dense, inner/kernel_initializer: {type: constant, value: 2}}"
	everywhere(t, configOf(t, layer, 1, 2, 6), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 3*8, map[string]float64{kernel: 2 - 3*3*4})
	})
	everywhere(t, configOf(t, "gain, {type: repeat, turns: 1, body: kernel}", 1, 1, 7), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 200*3+3*17, map[string]float64{"gain/w": 1 - (200*3 + 6*17)})
	})
	flat := modeltest.New(t, configOf(t, "{type: repeat, body: random}", 0)).Value("repeat/v")[0]
	expectStep(t, modeltest.New(t, configOf(t, "{type: repeat, turns: [2, 2], body: random}", 0)), 4*flat, nil)
}

func TestOnlyTheBranchTakenPrintsAndRunsKernels(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	config := configOf(t, "gain, effects_if_positive", -13) // the kernel traps on 13
	config.Logger = zap.New(core)
	alone(t, config, func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, -13, map[string]float64{"gain/w": 14})
		if printed := logs.TakeAll(); len(printed) != 0 {
			t.Errorf("the branch not taken printed %v", printed)
		}
		m.Set("gain/w", -1)
		_, err := m.Train(t.Context(), m.Batch(config.X, config.X))
		expectError(t, err, "unlucky")
		m.Set("gain/w", -2)
		logs.TakeAll()
		m.Step()
		if printed := logs.TakeAll(); len(printed) != 1 {
			t.Errorf("the branch taken printed %v", printed)
		}
	})
}

func TestGradientsHaveGradientsOnAnyNumberOfReplicas(t *testing.T) {
	// Each gives 3 x^2.
	for _, layer := range strings.Fields("of_cube in_loop of_loop in_branch at_zeros of_total of_nothing") {
		t.Run(layer, func(t *testing.T) {
			everywhere(t, configOf(t, "gain, slope_"+layer, 1, 1, 2), func(t *testing.T, m *modeltest.Model) {
				expectStep(t, m, 3*2, map[string]float64{"gain/w": 1 - 6*2})
			})
		})
	}
}

func TestAVariablesGradientIsThatOfTheGlobalBatch(t *testing.T) {
	for _, layer := range []string{"slope_by_weight", "total_slope_by_weight"} {
		for _, precision := range []string{"float32", "mixed_bfloat16"} {
			config := configOf(t, "gain, "+layer, 1, 2, 3, 6)
			config.Job += "\ntrain: {precision: " + precision + "}"
			everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
				sums, err := m.Evaluate(t.Context(), m.Batch(config.X, config.Y))
				if err != nil {
					t.Fatal(err)
				}
				modeltest.Near(t, "the loss at inference", []float64{m.Scores(sums)[0].Value}, []float64{3 + 24}, 1e-6)
				expectStep(t, m, 3+24, map[string]float64{"gain/w": 1 - (3 + 24), layer + "/w": 1 - 24})
			})
		}
	}
}

func TestALayerReadsGlobalStep(t *testing.T) {
	everywhere(t, configOf(t, "gain, add_step", 0, 0, 0), func(t *testing.T, m *modeltest.Model) {
		for step := range 3 {
			expectStep(t, m, float64(step), nil)
		}
	})
}

func TestALossReadsGlobalStep(t *testing.T) {
	config := configOf(t, "gain", 3)
	config.Job = strings.Replace(config.Job, "loss: total", "loss: annealed", 1)
	m := modeltest.New(t, config)
	expectStep(t, m, 3, map[string]float64{"gain/w": -2})
	expectStep(t, m, 2*-6, nil)
}

func TestAMetricsResultCanLoopWithinTheLimits(t *testing.T) {
	conclude := func(turns int) (float64, error) {
		config := configOf(t, "gain", 1, 2)
		config.Job += fmt.Sprintf("\nmetrics: [{type: long_result, turns: %d}]", turns)
		m := modeltest.New(t, config)
		totals, err := m.Evaluate(t.Context(), m.Batch(config.X, config.Y))
		if err == nil {
			err = m.Conclude(t.Context(), &totals)
		}
		if err != nil {
			return 0, err
		}
		scores := m.Scores(totals)
		return scores[len(scores)-1].Value, nil
	}
	if result, err := conclude(4); err != nil || result != 3*16 {
		t.Errorf("got %v, %v", result, err)
	}
	_, err := conclude(500_000_000)
	expectError(t, err, "long_result", "--max-loop-nodes")
}

func TestMistakesInLoopsAndGradients(t *testing.T) {
	for body, want := range map[string]string{
		"write":     `variable "repeat/v": a loop's body cannot write a variable; keep the value in a carry, and write it after the loop`,
		"reduce":    "a loop's body cannot combine the replicas; reduce what goes into the loop",
		"merge":     "a loop's body cannot enter the cross-replica context; call merge_call before the loop",
		"loss":      "a loop's body cannot add a loss; sum the terms in a carry",
		"summary":   "a loop's body cannot write a summary; make the value an output or a carry",
		"histogram": "a loop's body cannot write a summary",
		"penalty":   `a loop's body cannot add a loss, and "repeat" calls this layer in one`,
		"reshape":   "carry 0: it starts as float32[2, 1], but the body makes it float32[2]; a carry keeps its shape",
		"cast":      "carry 0: it starts as float32[2, 1], but the body makes it float16[2, 1]; a carry keeps its dtype",
		"start":     "its initial value depends on a loop's carries or slices",
		"weight":    "the gradient of a variable is a sum over the replicas, so it cannot be taken inside a loop",
	} {
		_, err := modeltest.Prepare(t, configOf(t, "gain, {type: repeat, turns: 2, body: "+body+"}", 1, 2))
		expectError(t, err, want)
	}
	for layer, want := range map[string]string{
		"halve":                     `in "halve", halve (features.wasm): a gradient reaches a while loop, which has none; use scan`,
		"vector_while":              "the condition must be a bool scalar, not bool[2, 1]",
		"unequal_sequences":         "sequence 0 is float32[2, 1] and sequence 1 is int32[7], but a scan goes along axis 0",
		"leaks_from_loop":           "a tensor of a loop's body is used after the loop; hand it out through scan_end",
		"carries_a_number":          "a loop takes tensors, and slices and structs of them, but not int",
		"{type: repeat, turns: -1}": "a loop cannot have -1 turns",
		"slope_of_kernel":           "a second gradient reaches a kernel that computes a gradient",
		"slope_by_ints":             "source 0 is int32[2], and only floats have gradients",
		"flat_images":               "the images are float32[2, 1], but must be [rows, height, width]",
		"huge_images":               "with these images of 2000 by 2000, the step's image summaries have more than 1048576 pixels",
	} {
		_, err := modeltest.Prepare(t, configOf(t, "gain, "+layer, 1, 2))
		expectError(t, err, want)
	}
}

func TestLimitsCountWhatLoopsMultiply(t *testing.T) {
	repeat := func(turns, body string) string {
		return fmt.Sprintf("{type: repeat, turns: [%s], body: %s}", turns, body)
	}
	for layer, want := range map[string][]string{
		repeat("4000000000000", "shift"):               {"the loop has 4000000000000 turns", "--max-loop-nodes"},
		repeat("900000000", "nothing"):                 {"the step's loops run 1.8e+09 nodes"},
		repeat("0, 2000, 2000, 2000", "shift"):         {"with the loops around it, the loop has 8e+09 turns", "--max-loop-nodes"},
		repeat("2000", "while"):                        {"with the loops around it", "--max-loop-nodes"},
		repeat("300000000", "shift"):                   {"the gradient of repeat", "--max-loop-nodes"},
		repeat("20000000", "print"):                    {"--max-loop-nodes"},
		repeat("20000000", "kernel"):                   {"--max-loop-nodes"},
		repeat("10000000", "gradients"):                {"--max-loop-nodes"},
		repeat("1000000", "product"):                   {"6.88e+16 arithmetic operations", "--max-loop-arithmetic"},
		repeat(strings.Repeat("1, ", 16)+"1", "shift"): {"loops nest more than 16 deep"},
		"long_start": {`variable "long_start/b"`, "--max-loop-nodes"},
	} {
		_, err := modeltest.Prepare(t, configOf(t, "gain, "+layer, 1, 2))
		expectError(t, err, want...)
	}
	alone(t, configOf(t, "gain, "+repeat(strings.Repeat("1, ", 15)+"3", "shift"), 1), func(t *testing.T, m *modeltest.Model) {
		expectStep(t, m, 4, map[string]float64{"gain/w": 0})
	})
}
