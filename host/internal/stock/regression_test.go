package stock_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

// descend takes a step at rate 1 on the given predictions, and returns the loss and its gradient.
func descend(t *testing.T, device, loss string, predictions, labels *tensor.Tensor) (value float64, gradient []float64) {
	t.Helper()
	job := "{model: [{type: tap, name: in}], loss: " + loss + ", optimizer: {type: sgd, learning_rate: 1}}"
	m := prepare(t, config{Job: job, X: predictions, Y: labels, Device: device})
	value = m.Step().Loss
	for _, moved := range m.Value("in/offset")[:predictions.Shape.Size()] {
		gradient = append(gradient, -moved)
	}
	return value, gradient
}

func TestHuberAndMAE(t *testing.T) {
	// The errors are 0, 0.5, -1, 1, 2 and -4, so they include the points where the formulas change.
	predictions := floats(2, 1, 1.5, 0, 3, 2, -1)
	labels := floats(2, 1, 1, 1, 2, 0, 3)
	for loss, want := range map[string]struct {
		sum    float64
		slopes []float64
	}{
		"mae":                     {0 + 0.5 + 1 + 1 + 2 + 4, []float64{0, 1, -1, 1, 1, -1}},
		"huber":                   {0 + 0.125 + 0.5 + 0.5 + 1.5 + 3.5, []float64{0, 0.5, -1, 1, 1, -1}},
		"{type: huber, delta: 2}": {0 + 0.125 + 0.5 + 0.5 + 2 + 6, []float64{0, 0.5, -1, 1, 2, -2}},
	} {
		onDevices(t, loss, func(t *testing.T, device string) {
			value, gradient := descend(t, device, loss, predictions, labels)
			for i := range gradient {
				gradient[i] *= 6
			}
			near(t, "the loss", []float64{value}, []float64{want.sum / 6}, 1e-6)
			near(t, "6 times the gradient", gradient, want.slopes, 1e-6)
		})
	}
}

func TestHuberAndMAELeaveOutIgnoredLabels(t *testing.T) {
	// The errors that count are 0.5, -3, 0 and 2.
	predictions := floats(2, 1.5, 7, 0, 2, 2, 9)
	labels := floats(2, 1, -1, 3, 2, 0, -1)
	for loss, want := range map[string]struct {
		value    float64
		gradient []float64
	}{
		"mae":   {5.5 / 4, []float64{0.25, 0, -0.25, 0, 0.25, 0}},
		"huber": {(0.125 + 2.5 + 0 + 1.5) / 4, []float64{0.125, 0, -0.25, 0, 0.25, 0}},
	} {
		onDevices(t, loss, func(t *testing.T, device string) {
			value, gradient := descend(t, device, "{type: "+loss+", host: {ignore_label: -1}}", predictions, labels)
			near(t, "the loss", []float64{value}, []float64{want.value}, 1e-6)
			near(t, "the gradient", gradient, want.gradient, 1e-6)
		})
	}
}

func TestHuberOfAnErrorWhoseSquareOverflows(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		value, gradient := descend(t, device, "huber", floats(1, -3e38), floats(1, 0))
		near(t, "the loss", []float64{value}, []float64{3e38}, 1e-6)
		near(t, "the gradient", gradient, []float64{-1}, 0)
	})
}

func TestHuberAndMAERefusals(t *testing.T) {
	const model = "{model: [{type: dense, units: 3}], optimizer: sgd, loss: "
	x, y := filled(1, 2, 6), filled(1, 2)
	for _, loss := range []string{"huber", "mae"} {
		refused(t, config{Job: model + loss + "}", X: x, Y: y}, "so the labels must have that shape, not [2]")
	}
	refused(t, config{Job: model + "{type: huber, delta: 0}}", X: x, Y: y}, "delta must be above 0, not 0")
}
