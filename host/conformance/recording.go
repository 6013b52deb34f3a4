package conformance

import (
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// recording is the trace of one shard size, with what goes in and what is watched.
type recording struct {
	*trace.Tracer
	step    *strategies.Step
	feeds   map[string]func(batch) *tensor.Tensor
	watched []quantity
	outputs []*graph.Value
	// objective is what a layer's gradients are taken of, and magnitude the sum of its terms' absolute values.
	objective, magnitude *graph.Value
	// returned holds the component's outputs and added losses, as it gave them.
	returned []*graph.Value
	// isCutOff says that the first input and some output hold floats, but no gradient leads from one to the other.
	isCutOff bool
}

// finished returns a watched value in the finished graph, or nil.
func (rec *recording) finished(q quantity) *graph.Value {
	if i := slices.Index(rec.watched, q); i >= 0 {
		return rec.step.Graph().Outputs[i]
	}
	return nil
}

// results returns the watched values of the finished graph, but for the gradients.
func (rec *recording) results() []*graph.Value {
	var results []*graph.Value
	for i, q := range rec.watched {
		if !q.role.isGradient() {
			results = append(results, rec.step.Graph().Outputs[i])
		}
	}
	return results
}

func (rec *recording) watch(role role, name string, value *graph.Value) {
	rec.watched, rec.outputs = append(rec.watched, quantity{role, name}), append(rec.outputs, value)
}

// feedRows adds an input whose first axis is the batch.
func (rec *recording) feedRows(name string, of tensor.Type, value func(b batch) func(u float64) float64) *graph.Value {
	rec.feeds[name] = func(b batch) *tensor.Tensor { return b.draw(name, of, 0, value(b)) }
	return rec.Input(name, of, true)
}

func (rec *recording) feedNoise(name string, shape tensor.Shape) *graph.Value {
	return rec.feedRows(name, tensor.Type{DType: tensor.Float32, Shape: shape}, func(batch) func(float64) float64 { return between(-1, 1) })
}

func (rec *recording) feedScalar(name string, dtype tensor.DType, value func(batch) float64) *graph.Value {
	rec.feeds[name] = func(b batch) *tensor.Tensor { return tensor.Scalar(dtype, value(b)) }
	return rec.ScalarInput(name, dtype, false)
}
