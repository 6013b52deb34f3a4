package stock_test

import (
	"math"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func TestRobustDenseFollowsItsFormula(t *testing.T) {
	const reach, height, scale = 0.05, 0.25, 3.0
	inputs := []float64{-1e30, -3, -0.5, 0, 1.5, 40}
	var want []float64
	for _, x := range inputs {
		z := x / math.Pow(1+math.Pow(x/(2*math.Exp(10*reach)), 4), 0.25)
		curve := height * (min(max(z+1, -1), 1) + min(max(z-1, -1), 1))
		want = append(want, (z+curve)*scale+1)
	}
	onDevices(t, "", func(t *testing.T, device string) {
		layer := "{type: robust_dense, units: 1, limit: 2, bins: 2, reach_initializer: 0.05, curve_initializer: 0.25, " +
			"scale_initializer: 3, kernel_initializer: 1, bias_initializer: 1}"
		x := shaped(tensor.Shape{len(inputs), 1}, inputs...)
		got := pass(t, config{Job: tapped(layer, "float32"), X: x, Y: filled(1, len(inputs), 1), Device: device})
		near(t, "y", got.y, want, 1e-4)
	})
}
