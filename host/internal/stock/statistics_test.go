package stock_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOneValueForEachStatisticIsRefused(t *testing.T) {
	const job = "model: [{type: dense, units: 2}, {type: batch_norm, %s}]\nloss: mse\noptimizer: sgd\n" + sameRows +
		"train: {epochs: 1, batch_size: %d}\nstrategy: {type: mirrored, replicas: 2}"
	x := noise(1, 0, 1, 5, 2)
	try(t, fmt.Sprintf(job, "", 2), x, x).expectRefusal(t, "set synchronized: true on it, or raise train.batch_size to at least 4")
	must(t, try(t, fmt.Sprintf(job, "synchronized: true", 2), x, x).err)
	must(t, try(t, fmt.Sprintf(job, "", 4), x, x).err) // only the last batch is short
}

func TestLoneStatisticsAreFoundInTheGraph(t *testing.T) {
	for _, c := range []struct {
		layer          string
		shape          []int
		replicas       int
		wantInTheError string
	}{
		{batchNorm("fused: false"), []int{3, 2}, 2, "set synchronized"},
		{batchNorm("renorm: true"), []int{2, 1, 1, 2}, 2, "set synchronized"},
		{"centered", []int{2, 2}, 2, "set synchronized"},
		{batchNorm("synchronized: true"), []int{1, 2}, 2, "a batch has one row"},
		{batchNorm("virtual_batch_size: 1"), []int{4, 2}, 1, "groups of rows"},
		{batchNorm("trainable: false"), []int{2, 2}, 2, ""},
		{batchNorm("fused: true"), []int{2, 3, 2}, 2, ""},
		{"layer_norm", []int{2, 2}, 2, ""},
	} {
		x := filled(0, c.shape...)
		m := prepare(t, config{Job: linearJob("{type: dense, units: 2}, "+c.layer, "type: sgd", ""), X: x, Y: x, Replicas: c.replicas})
		err := m.CheckStatistics(c.shape[0])
		if (err != nil) != (c.wantInTheError != "") || err != nil && !strings.Contains(err.Error(), c.wantInTheError) {
			t.Errorf("%v: %v", c, err)
		}
	}
}

func TestAConstantChannelNormalizesToZero(t *testing.T) {
	for _, layer := range []string{batchNorm("fused: true"), batchNorm("fused: false"), batchNorm("synchronized: true"), "layer_norm"} {
		for _, shape := range [][]int{{9, 9}, {14, 7, 7, 27}} { // The second is large enough for statistics in one pass.
			onDevices(t, fmt.Sprint(layer, shape), func(t *testing.T, device string) {
				zeros := filled(0, shape...)
				c := config{Job: tapped(layer, "float32"), X: zeros, Y: zeros, Device: device}
				if strings.Contains(layer, "synchronized") {
					c.Replicas = 2
				}
				m := prepare(t, c)
				for _, value := range []float64{1234567.9, -0.1, 7.7e11, 3.3e30} {
					m.StepOn(filled(value, shape...), zeros)
					if y := m.Value("out/seen"); slices.Min(y) != 0 || slices.Max(y) != 0 {
						t.Errorf("%v gives from %v to %v", value, slices.Min(y), slices.Max(y))
					}
				}
			})
		}
	}
}

func TestAGroupThatFreezesALayersWeightsFreezesTheLayer(t *testing.T) {
	const job = "model: [{type: dense, units: 2}, {type: batch_norm, name: bn, momentum: 0.5%s}]\nloss: mse\n" + sameRows +
		"train: {steps: 3}\noptimizer: {type: sgd, groups: [%s]}"
	x, y := noise(1, 3, 4, 6, 2), noise(2, 0, 1, 6, 2)
	frozen := try(t, fmt.Sprintf(job, ", trainable: false", ""), x, y)
	grouped := try(t, fmt.Sprintf(job, "", "{variables: [bn/gamma, bn/beta], trainable: false}"), x, y)
	for _, name := range []string{"dense/kernel", "bn/moving_mean", "bn/moving_variance"} {
		near(t, name, grouped.saved(t, name), frozen.saved(t, name), 0)
	}
}

func TestWhichLayersAGroupFreezes(t *testing.T) {
	for _, c := range []struct {
		layer, variables, statistic string
		moves                       bool
	}{
		{batchNorm("fused: true"), "bn/gamma", "bn/moving_mean", true},
		{batchNorm("center: false, scale: false"), "bn", "bn/moving_mean", false},
		{batchNorm("center: false, scale: false"), "dense/bias", "bn/moving_mean", true},
		{"folded", "folded/bn/*", "folded/bn/moving_mean", false},
	} {
		optimizer := fmt.Sprintf("type: sgd, groups: [{variables: [%q], trainable: false}]", c.variables)
		m := prepare(t, config{Job: linearJob("{type: dense, units: 1}, "+c.layer, optimizer, ""), X: floats(2, 1, 2), Y: floats(2, 1, 0)})
		m.Step()
		if mean := m.Value(c.statistic)[0]; (mean != 0) != c.moves {
			t.Errorf("%v: the moving mean is %v", c, mean)
		}
	}
}
