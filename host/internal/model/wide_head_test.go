package model_test

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// On one replica the logits are in blocks, on two only the first one's, and on three none.
func TestAWideHeadIsComputedInBlocks(t *testing.T) {
	const rows, time, classes = 3, 100, 50_000
	x, y := tensor.New(tensor.Int32, tensor.Shape{rows, time}), tensor.New(tensor.Int32, tensor.Shape{rows, time})
	for i := range rows * time {
		x.Set(i, float64(i%7))
		y.Set(i, float64(i%7*8000))
		if i%3 == 0 {
			y.Set(i, modeltest.Padding)
		}
	}
	var want []float64
	for _, replicas := range []int{3, 2, 1} {
		m := modeltest.New(t, modeltest.Config{
			Job: "model: [{type: embedding, name: in, input_dim: 7, output_dim: 2}, {type: dense, name: head, units: 50000}]\n" +
				"loss: softmax_cross_entropy\noptimizer: " + plainSGD,
			X: x, Y: y, Labels: data.ClassNumbers, Padded: true, Device: "cpu", Replicas: replicas,
		})
		loss := m.Step().Loss
		scores := m.Score(x, y)
		got := slices.Concat([]float64{loss, scores["loss"], scores["accuracy"]}, m.Value("in/embeddings"), m.Value("head/kernel")[:9])
		if want == nil {
			want = got
		}
		modeltest.Near(t, "the results", got, want, rounding)
		if scores["accuracy"] == 0 {
			t.Error("no prediction is right, so the accuracy shows nothing")
		}
		if replicas > 1 {
			continue
		}
		p, err := m.TrainingProgram(t.Context(), m.Batch(x, y).Signature())
		tooltest.Check(t, err)
		if bytes, logits := p.Plan().ActivationBytes, rows*time*classes*tensor.Float32.Size(); bytes > logits*2/3 {
			t.Errorf("a step holds %d bytes, and the logits take %d", bytes, logits)
		}
		if !slices.ContainsFunc(p.Plan().Kernels, func(k devices.Kernel) bool { return slices.Contains(k.Ops, "sort_order") }) {
			t.Error("masked positions are not skipped")
		}
	}
}
