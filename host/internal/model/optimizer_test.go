package model_test

import (
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
)

func TestUnevenShardsWeighRowsEqually(t *testing.T) {
	config := probe(t, "{type: times}", plainSGD, floats(4, 1, 1, 1, 5), floats(4, 1, 1, 1, 1))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "times/w", 1-2)
	})
}

func TestGlobalStepAdvancesOncePerUpdate(t *testing.T) {
	config := probe(t, "{type: dense, units: 1}, {type: tanh}, {type: times}", "{type: adam, learning_rate: 0.1}",
		floats(5, 1, -2, 3, 0.5, 1), floats(5, 1, 2, -1, 3, 2))
	for _, config.Device = range modeltest.Devices {
		config.Replicas = 1
		single := modeltest.New(t, config)
		config.Replicas = 4
		m := modeltest.New(t, config)
		for range 5 {
			single.Step()
			m.Step()
		}
		if m.State().Step != 5 {
			t.Errorf("global_step is %d", m.State().Step)
		}
		for _, name := range single.Names() {
			expect(t, m, name, single.Value(name)...)
		}
	}
}

func TestVariableWithoutAGradientStays(t *testing.T) {
	for _, optimizer := range []string{"{type: sgd, momentum: 0.9}", "{type: adamw, weight_decay: 0.5}"} {
		everywhere(t, probe(t, "{type: unused}, {type: times}", optimizer, floats(2, 1, 2), floats(2, 1, 1)), func(t *testing.T, m *modeltest.Model) {
			m.Step()
			m.Step()
			modeltest.Near(t, "unused/w", m.Value("unused/w"), []float64{1}, 0)
			for _, v := range m.Variables() {
				if v.ColocateWith == m.Variable("unused/w") {
					t.Errorf("it has slot %s", v.Name)
				}
			}
		})
	}
	expectRefusal(t, probe(t, "{type: unused}", plainSGD, floats(1, 1), floats(1, 1)), "the loss depends on none of the trainable variables: unused/w")
}

func TestClippingFollowsTheSum(t *testing.T) {
	config := probe(t, "{type: times}", "{type: sgd, learning_rate: 1, global_clipnorm: 2}", floats(2, 20, -18), floats(2, 1, 1))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "times/w", 0)
	})
}

func TestAccumulationRunsAcrossShortBatches(t *testing.T) {
	// Epochs have a batch of 3 rows with gradient 2 and one of 1 row with gradient 8, so steps straddle their ends.
	config := probe(t, "{type: times}", "{type: sgd, learning_rate: 1, momentum: 0.5}\ntrain: {accumulate: 3}", floats(3, 1, 2, 3), floats(3, 1, 1, 1))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		var weights []float64
		for range 3 {
			m.Step()
			weights = append(weights, m.Value("times/w")...)
			m.StepOn(floats(1, 8), floats(1, 1))
			weights = append(weights, m.Value("times/w")...)
		}
		const first, second = (6 + 8 + 6) / 7.0, (8 + 6 + 8) / 5.0
		modeltest.Near(t, "weights", weights, []float64{1, 1, 1 - first, 1 - first, 1 - first, 1 - first - (0.5*first + second)}, rounding)
		if state := m.State(); state.Step != 2 || state.Batches != 6 {
			t.Errorf("the state is %+v", state)
		}
	})
}

func TestOverflowOnOneReplicaUndoesTheWholeStep(t *testing.T) {
	const small = 1.0 / 64
	config := probe(t, "{name: p, type: counters}, {type: times}", plainSGD+"\ntrain: {accumulate: 2, precision: mixed_float16}",
		floats(2, 1, 1), floats(2, small, small))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		scale := m.State().LossScale
		m.StepOn(config.X, floats(2, small, 1000))
		if step := m.Step(); !step.Skipped || step.Step != 0 || m.State().LossScale != scale/2 {
			t.Errorf("the step is %+v, and the state %+v", step, m.State())
		}
		expect(t, m, "times/w", 1)
		expect(t, m, "p/sum", 0)
		m.Step()
		m.Step()
		expect(t, m, "times/w", 1-small)
		expect(t, m, "p/first", 2*3)
	})
}
