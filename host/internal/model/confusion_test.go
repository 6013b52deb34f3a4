package model_test

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// expectConfusion evaluates a batch twice through a model that all but passes x on. Want has the totals of its first classes.
func expectConfusion(t *testing.T, loss string, x, y *tensor.Tensor, classes int, want ...model.ClassTotals) {
	job := "model: [{type: batch_norm}]\noptimizer: sgd\nloss: " + loss
	everywhere(t, modeltest.Config{Job: job, X: x, Y: y}, func(t *testing.T, m *modeltest.Model) {
		var totals model.Totals
		for range 2 {
			batch, err := m.Evaluate(t.Context(), x, y)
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
		expectConfusion(t, "{type: softmax_cross_entropy, host: {ignore_label: -1}}", x, y, classes,
			model.ClassTotals{Actual: 4, Predicted: 2, Correct: 2}, model.ClassTotals{Actual: 2, Predicted: 6, Correct: 2},
			model.ClassTotals{Actual: 4, Predicted: 2, Correct: 2})
	}
}

func TestARegressionHasNoConfusion(t *testing.T) {
	x := floats(2, 0.5, 1, 2, 3)
	expectConfusion(t, "mse", x, x, 0)
}
