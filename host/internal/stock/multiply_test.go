package stock_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func TestMultiplyOfThreeInputs(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		job := tapped("{type: multiply, inputs: [in, in, in]}", "float32")
		got := pass(t, config{Job: job, X: floats(2, 1, -2, 0, 3), Y: filled(1, 2, 2), Device: device})
		near(t, "x^3", got.y, []float64{1, -8, 0, 27}, 0)
		near(t, "3 x^2", got.dx, []float64{3, 12, 0, 27}, 0)
	})
}

// The batch is as long as the images are wide, so lining up the last axes would also fit, and mix the rows.
func TestMultiplyKeepsRowsApart(t *testing.T) {
	images := shaped(tensor.Shape{2, 1, 2, 2}, 1, 2, 3, 4, 5, 6, 7, 8) // The channels' means are [2, 3] and [6, 7].
	for _, inputs := range []string{"[in, means]", "[means, in]"} {
		onDevices(t, inputs, func(t *testing.T, device string) {
			job := tapped("{type: global_avg_pool2d, name: means}, {type: multiply, inputs: "+inputs+"}", "float32")
			got := pass(t, config{Job: job, X: images, Y: filled(1, images.Shape...), Device: device})
			near(t, "y", got.y, []float64{2, 6, 6, 12, 30, 42, 42, 56}, 0)
			near(t, "dx", got.dx, []float64{4, 6, 4, 6, 12, 14, 12, 14}, 0)
		})
	}
}

func TestMultiplyRefusals(t *testing.T) {
	x := filled(1, 2, 6)
	for layers, want := range map[string]string{
		"{type: dense, units: 2}, {type: multiply, inputs: [input, dense]}": "shapes [2, 6] and [2, 2] do not broadcast",
		"multiply": "needs 2 inputs and has 1; name them, as in `inputs: [a, b]`",
	} {
		refused(t, config{Job: linearJob(layers, "type: sgd", ""), X: x, Y: x}, want)
	}
}
