package model_test

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

// expectConfusion evaluates a batch twice through a model that all but passes x on. Want has the totals of its first classes.
func expectConfusion(t *testing.T, loss string, labels data.LabelKind, x, y *tensor.Tensor, classes int, want ...model.ClassTotals) {
	job := "model: [{type: batch_norm}]\noptimizer: sgd\nloss: " + loss
	everywhere(t, modeltest.Config{Job: job, X: x, Y: y, Labels: labels}, func(t *testing.T, m *modeltest.Model) {
		var totals model.Totals
		for range 2 {
			batch, err := m.Evaluate(t.Context(), m.Batch(x, y))
			if err != nil {
				t.Fatal(err)
			}
			totals.Add(batch)
		}
		c := totals.Confusion
		if c.Classes != classes || !slices.Equal(c.Totals()[:len(want)], want) {
			t.Errorf("got %d classes with %v, want %d with %v", c.Classes, c.Totals(), classes, want)
		}
	})
}

func TestConfusionLeavesOutIgnoredLabels(t *testing.T) {
	for _, classes := range []int{3, 200} {
		// Two rows of three positions, so that a third replica has none.
		x := tensor.New(tensor.Float32, tensor.Shape{2, 3, classes})
		for position, predicted := range []int{0, 1, 1, 0, 2, 1} {
			x.Set(position*classes+predicted, 1)
		}
		y := tensor.FromFloat64s(tensor.Int32, tensor.Shape{2, 3}, []float64{0, 0, 1, -1, 2, 2})
		expectConfusion(t, "{type: softmax_cross_entropy, host: {ignore_label: -1}}", data.ClassNumbers, x, y, classes,
			model.ClassTotals{Actual: 4, Predicted: 2, Correct: 2}, model.ClassTotals{Actual: 2, Predicted: 6, Correct: 2},
			model.ClassTotals{Actual: 4, Predicted: 2, Correct: 2})
	}
}

func TestConfusionOfFloatLabels(t *testing.T) {
	want := []model.ClassTotals{{Actual: 4, Predicted: 2, Correct: 2}, {Actual: 2, Predicted: 4, Correct: 2}}
	x, y := floats(3, 2, 1, 1, 2, 0, 3), floats(3, 1, 0, 1, 0, 0, 1)
	expectConfusion(t, "mse", data.OneHot, x, y, 2, want...)
	expectConfusion(t, "mse", data.Values, x, y, 0)
	expectConfusion(t, "sigmoid_cross_entropy", data.Binary, floats(3, -1, 0.2, 2), floats(3, 0, 0, 1), 2, want...)
}
