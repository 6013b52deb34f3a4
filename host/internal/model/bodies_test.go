package model_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestAtInferenceEachRowDrawsItsOwnNumbersInALoop(t *testing.T) {
	const width = 9
	x := floats(5, 1, 2, 3, 4, 5)
	config := probe(t, "{type: times}, {type: random_turns}, {type: times}", plainSGD, x, tensor.New(tensor.Float32, tensor.Shape{5, width}))
	var want []float64
	for _, config.Device = range modeltest.Devices {
		m := modeltest.New(t, config)
		predictor, err := m.NewPredictor(t.Context(), nil, 5)
		if err != nil {
			t.Fatal(err)
		}
		predict := func(first int, x *tensor.Tensor) []float64 {
			batch := m.BatchFrom(first, x, x)
			batch.Columns = batch.Columns[:1]
			outputs, err := predictor.Predict(t.Context(), batch)
			if err != nil {
				t.Fatal(err)
			}
			return outputs[0].Float64s()
		}
		whole := predict(0, x)
		if want == nil {
			want = whole
		}
		modeltest.Near(t, "all rows", whole, want, 0)
		modeltest.Near(t, "the last two rows alone", predict(3, floats(2, 4, 5)), want[3*width:], 0)
		if distinct := slices.Compact(slices.Sorted(slices.Values(whole))); len(distinct) != 5*6+3 {
			t.Errorf("%d of the numbers differ: %v", len(distinct), whole)
		}
	}
}

func TestADivergenceInALoopIsBlamedOnItsFirstCause(t *testing.T) {
	x := floats(3, 4, 4, 4)
	everywhere(t, probe(t, "{name: p, type: log_of_log}, {type: times}", plainSGD, x, x), func(t *testing.T, m *modeltest.Model) {
		if !m.Step().NonFinite {
			t.Fatal("the step is finite")
		}
		cause, err := m.Diagnose(t.Context(), m.Batch(x, x))
		if err != nil || !strings.Contains(cause, `came from log, in the forward pass in "p"`) {
			t.Errorf("got %q and %v", cause, err)
		}
	})
}

func TestOnlyTheReplicasThatTakeABranchRunIt(t *testing.T) {
	config := probe(t, "{name: w, type: times}, {type: guarded_root}", plainSGD, floats(2, 16, -3), floats(2, 1, 1))
	config.Replicas = 2
	for _, config.Device = range modeltest.Devices {
		m := modeltest.New(t, config)
		modeltest.Near(t, "the loss", []float64{m.Step().Loss}, []float64{(4 - 3) / 2.0}, rounding)
		expect(t, m, "w/w", 1-(2-3)/2.0)
	}
}

func TestAnOptimizersCostlyOpsWaitForTheStepsLastBatch(t *testing.T) {
	config := probe(t, "{name: w, type: times}", "whitened\ntrain: {accumulate: 2}", floats(1, 1), floats(1, 1))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.StepOn(floats(1, 1), floats(1, -2))
		m.StepOn(floats(1, 1), floats(1, 20))
		expect(t, m, "w/w", 1-3)
	})
}
