package model

import (
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Ratio is what a metric adds up.
type Ratio struct {
	Sum, Count float64
}

// sumKept adds up values, which have a position for each of s.kept, where the label is not ignored, and counts them.
func (s scored) sumKept(t *trace.Tracer, values *graph.Value) (sum, count *graph.Value) {
	if values = t.Cast(values, tensor.Float32); s.kept == nil {
		return t.Sum(values), t.Scalar(tensor.Float32, float64(values.Shape.Size()))
	}
	values = byPosition(t, values, s.kept.Shape[1])
	return t.Sum(t.Mask(s.kept, values)), t.Scale(t.Sum(t.Cast(s.kept, tensor.Float32)), float64(values.Shape[2]))
}

// metrics returns this replica's sum and count for each of the job's metrics in turn.
func (m *Model) metrics(t *trace.Tracer, s scored) ([]*graph.Value, error) {
	var totals []*graph.Value
	for _, metric := range m.config.Job.Metrics {
		pair, err := m.measureKept(t, metric, s)
		if err != nil {
			return nil, err
		}
		totals = append(totals, pair...)
	}
	return totals, nil
}

// measureKept leaves ignored labels out of any metric. Shapes are fixed and a metric returns only totals, so it
// puts one and the same stand-in at each ignored position, and takes off what that many stand-ins measure.
func (m *Model) measureKept(t *trace.Tracer, metric job.Metric, s scored) ([]*graph.Value, error) {
	if s.kept == nil || t.Rows() == 0 {
		return m.measure(t, metric, s.predictions, s.labels)
	}
	if !leads(s.kept.Shape, s.predictions.Shape) {
		return nil, metric.Pos.Errorf("metric %q: ignore_label needs predictions for each label, but they have the shapes %v and %v",
			metric.Name, s.predictions.Shape, s.labels.Shape)
	}
	positions := s.kept.Shape[1]
	mix := func(actual, blank *graph.Value) *graph.Value {
		return t.Reshape(t.Select(s.kept, byPosition(t, actual, positions), byPosition(t, blank, positions)), actual.Shape)
	}
	predictions, labels := t.Fill(s.predictions.Type, 1), standIn(t, s.labels)
	totals, err := m.measure(t, metric, mix(s.predictions, predictions), mix(s.labels, labels))
	if err != nil {
		return nil, err
	}
	blanks, err := m.measure(t, metric, predictions, labels)
	if err != nil {
		return nil, err
	}
	ignored := t.Sum(t.Cast(t.Op("not", s.kept), tensor.Float32))
	for i, blank := range blanks {
		totals[i] = t.Sub(totals[i], t.Mul(ignored, t.Div(blank, t.Like(blank, float64(t.Rows()*positions)))))
	}
	return totals, nil
}

func (m *Model) measure(t *trace.Tracer, metric job.Metric, predictions, labels *graph.Value) ([]*graph.Value, error) {
	use := m.use("test_"+metric.Name, metric.Component)
	if inputs := use.Component.Inputs; len(inputs) > 1 && inputs[1].DType == "float" {
		labels = t.Cast(labels, tensor.Float32)
	}
	outputs, err := t.Forward(use, []*graph.Value{predictions, labels})
	if err != nil {
		return nil, at(metric.Pos, err)
	}
	for i, output := range outputs {
		if output.Shape.Size() != 1 {
			return nil, metric.Pos.Errorf("metric %q: %v returned %v; a metric returns two scalars, a sum and a count", metric.Name, use.Component, output.Type)
		}
		outputs[i] = t.Reshape(t.Cast(output, tensor.Float32), nil)
	}
	return outputs, nil
}
