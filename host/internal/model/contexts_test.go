package model_test

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestRefusalsHoldOnOneReplicaToo(t *testing.T) {
	const (
		needsCross = "it needs the cross-replica context; call it inside merge_call"
		onlySome   = "all replicas must take part, but it is under a per-replica condition; move it out of the conditional, or all_reduce the condition first"
	)
	for layer, want := range map[string]string{
		"reduce_outside":       "reduce: " + needsCross + ", or use all_reduce",
		"batch_reduce_outside": "batch_reduce: " + needsCross + ", or use all_reduce",
		"broadcast_outside":    "broadcast: " + needsCross,
		"all_reduce_inside":    "all_reduce: it needs the replica context; inside merge_call, use reduce",
		"merge_inside":         "merge_call: this is already the cross-replica context; merge calls do not nest",
		"not_carried":          "reduce: a per-replica tensor was not carried into the cross-replica context; pass it to merge_call",
		"reduce_none":          "values cannot be reduced by NONE; use SUM, MEAN or ONLY_FIRST_REPLICA",
		"integer_mean":         "the MEAN of int32 values is not exact; use SUM, or a float dtype",
		"read_none": `replica-local variable "p/v" has aggregation NONE, so it has no value in the cross-replica context; ` +
			"give it an aggregation, or read it outside merge_call",
		"some_reduce": "all_reduce: " + onlySome,
		"some_merge":  "merge_call: " + onlySome,
		"some_write": `mirrored variable "p/v" is written under a per-replica condition, so its copies would differ; ` +
			"all_reduce the condition first, or make the variable replica-local",
		"some_write_across":       "if_begin: a per-replica tensor has no one value in the cross-replica context; reduce it first",
		"initial_value_from_data": "its initial value depends on the step; use only constants, random numbers, and variables read before they are written",
	} {
		config := scene(t, layer, 2)
		for _, config.Replicas = range []int{1, 2} {
			expectRefusal(t, config, want)
		}
	}
}

func TestShardSizesMustAgree(t *testing.T) {
	const disagree = "replicas with 2 and 1 rows disagree: "
	for layer, want := range map[string]string{
		"variable_by_rows": disagree + `only one of them creates variable "p/v"; create variables whatever the batch size`,
		"shape_by_rows":    "a variable cannot depend on the batch size or the mode",
		"collective_by_rows": disagree + `collective 1 is all_reduce(float32[2, 1]) in "p" on one and all_reduce(float32[1, 1]) in "p" on the other; ` +
			"every replica must run the same collectives on the same shapes, even with no rows",
		"write_by_rows": disagree + `they write different values to mirrored variable "p/v"; ` +
			"a constant taken from the shard's size is the usual cause, so use global_rows instead",
	} {
		config := scene(t, layer, 3)
		config.Replicas = 2
		expectRefusal(t, config, want)
	}
}

func TestConstantsOfEachShardSizeStayApart(t *testing.T) {
	everywhere(t, scene(t, "count_rows", 5), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		n := m.Strategy.Replicas()
		modeltest.Near(t, "own", slices.Concat(m.Copies("p/own")...), [][]float64{{25}, {9, 4}, {4, 4, 1}}[n-1], 0)
		expect(t, m, "p/total", []float64{25, 13, 9}[n-1])
	})
}

func TestReductions(t *testing.T) {
	everywhere(t, scene(t, "reductions", 4), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		replicas := m.Strategy.Replicas()
		n, sum := float64(replicas), []float64{1, 1 + 2, 1 + 2 + 5}[replicas-1]
		for _, got := range m.Copies("p/results") {
			modeltest.Near(t, "results", got, []float64{sum, sum, sum / n, 1, 1, n, sum, sum / n, 4, n}, rounding)
		}
		modeltest.Near(t, "rows", slices.Concat(m.Copies("p/rows")...), [][]float64{{4}, {2, 2}, {2, 1, 1}}[replicas-1], 0)
	})
}

func TestGradientOfAllReduce(t *testing.T) {
	// Under these losses w's gradient is the loss itself: the mean of y * (x + what the layer adds).
	const own, meanLabel = (1*3 + 2*0 + 6*9) / 3.0, 4
	for layer, added := range map[string][3]float64{"center": {-3, -3, -3}, "add_mean": {9, 4.5, 3}, "add_first": {9, 3, 1}} {
		config := probe(t, "{type: times}, {type: "+layer+"}", plainSGD, floats(3, 1, 2, 6), floats(3, 3, 0, 9))
		everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
			want := own + meanLabel*added[m.Strategy.Replicas()-1]
			modeltest.Near(t, layer+" loss", []float64{m.Step().Loss}, []float64{want}, rounding)
			expect(t, m, "times/w", 1-want)
		})
	}
}

func TestWritesUnderConditions(t *testing.T) {
	everywhere(t, scene(t, "conditions", 3), func(t *testing.T, m *modeltest.Model) {
		for range 3 {
			m.Step()
		}
		n := m.Strategy.Replicas()
		expect(t, m, "p/step", 3)
		expect(t, m, "p/total", float64(n*(n+1)/2))
		expect(t, m, "p/table", [][]float64{{2, 0, 0}, {2, 2, 0}, {2, 2, 2}}[n-1]...)
		expect(t, m, "p/shared", 2)
		modeltest.Near(t, "own", slices.Concat(m.Copies("p/own")...), []float64{3, 0, 0}[:n], 0)
	})
}

func TestDropoutMasksDifferByReplicaAndBatch(t *testing.T) {
	x := tensor.FromFloat64s(tensor.Float32, tensor.Shape{6, 32}, slices.Repeat([]float64{1}, 6*32))
	everywhere(t, probe(t, "{type: dropout, rate: 0.5}, {type: mask}, {type: times}", plainSGD, x, x), func(t *testing.T, m *modeltest.Model) {
		var masks [][]float64
		for range 2 {
			m.Step()
			masks = append(masks, m.Copies("mask/x")...)
		}
		for i, mask := range masks {
			if slices.ContainsFunc(masks[:i], func(earlier []float64) bool { return slices.Equal(earlier, mask) }) {
				t.Errorf("mask %d repeats an earlier one", i)
			}
		}
	})
}
