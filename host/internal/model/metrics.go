package model

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Ratio is what a metric adds up.
type Ratio struct {
	Sum, Count float64
}

// sumKept adds up values, of which each stands for one label or one vector of them, where that is not ignored, and counts them.
func (s scored) sumKept(t *trace.Tracer, values *graph.Value) (sum, count *graph.Value) {
	if values = t.Cast(values, tensor.Float32); s.kept == nil {
		return t.Sum(values), t.Scalar(tensor.Float32, float64(values.Shape.Size()))
	}
	positions := values.Shape[1:].Size()
	kept := s.keptPositions(t, positions)
	return t.Sum(t.Mask(kept, byPosition(t, values, positions))), t.Sum(t.Cast(kept, tensor.Float32))
}

// metrics returns this replica's sum and count for each of the job's metrics in turn.
func (m *Model) metrics(ctx context.Context, t *trace.Tracer, s scored) ([]*graph.Value, error) {
	var totals []*graph.Value
	for _, metric := range m.config.Job.Metrics {
		metric.Options = m.metricOptions(metric)
		input, allYes := m.inputFor(ctx, t, m.metricUse(metric), s.predictions, m.metricLabels(t, metric, s.labels))
		if allYes {
			input = logitsOf(t, input)
		}
		own := s
		own.predictions = input
		pair, err := m.measureKept(t, metric, own)
		if err != nil {
			return nil, err
		}
		totals = append(totals, pair...)
	}
	return totals, nil
}

// classOption is the option by which a metric is about one class. The host sets it where it has no default and the job leaves it out.
const classOption = "class_id"

func (m *Model) metricOptions(metric job.Metric) job.Options {
	declared := slices.ContainsFunc(m.metricUse(metric).Component.Options, func(o abi.Option) bool {
		return o.Name == classOption && o.Type == abi.TypeInt
	})
	if _, set := metric.Options[classOption]; set || !declared {
		return metric.Options
	}
	options := job.Options{classOption: int64(m.positiveClass())}
	maps.Copy(options, metric.Options)
	return options
}

// positiveClass is the rarest of named classes, whose numbers mean nothing. Among numbers it is 1, as it is at a tie.
func (m *Model) positiveClass() int {
	ignored, _ := m.ignoring() // the loss has reported any error
	counts, rarest := m.config.ClassCounts, 1
	counted := func(class int) bool {
		return class < len(counts) && counts[class] > 0 && float64(class) != ignored.value
	}
	for class, count := range counts {
		if counted(class) && (!counted(rarest) || count < counts[rarest]) {
			rarest = class
		}
	}
	return rarest
}

// MetricClass returns the number of the class that a metric is about, if it is about one.
func (m *Model) MetricClass(metric job.Metric) (class int, found bool) {
	id, found := m.metricOptions(metric)[classOption].(int64)
	isSingle := m.config.Labels == data.Binary && m.config.Y.Shape.Size() == 1
	return int(id), found && (isSingle || m.config.Labels == data.ClassNumbers)
}

// measureKept leaves ignored labels out of any metric: out of its terms if it adds up one for each label.
func (m *Model) measureKept(t *trace.Tracer, metric job.Metric, s scored) ([]*graph.Value, error) {
	first := t.Len()
	totals, err := m.measure(t, metric, s.predictions, s.labels)
	if err != nil || s.kept == nil || t.Rows() == 0 {
		return totals, err
	}
	finder := newTermFinder(t, first, s.predictions, s.labels)
	for i, total := range totals {
		switch terms := finder.termsOf(total); {
		case terms != nil:
			totals[i] = t.Sum(t.Mask(s.kept, terms))
		case !finder.varies[total]: // such as the number of labels
			kept := t.Sum(t.Cast(s.kept, tensor.Float32))
			totals[i] = t.Mul(kept, t.Div(total, t.Like(total, float64(s.kept.Shape.Size()))))
		default:
			return m.measureWholePositions(t, metric, s)
		}
	}
	return totals, nil
}

// measureWholePositions serves a metric that is a sum over the loss's positions. Shapes are fixed and a metric returns only
// totals, so it puts one and the same stand-in at each ignored position, and takes off what that many stand-ins measure.
func (m *Model) measureWholePositions(t *trace.Tracer, metric job.Metric, s scored) ([]*graph.Value, error) {
	positions := s.positions
	if s.predictions.Shape[0] != t.Rows() || s.predictions.Shape[1:].Size()%positions != 0 || s.labels.Shape[1:].Size()%positions != 0 {
		return nil, metric.Pos.Errorf("metric %q: ignored labels need predictions for each label, but the shapes are %v and %v",
			metric.Name, s.predictions.Shape, s.labels.Shape)
	}
	m.requireWhole(positions, fmt.Sprintf("metric %q", metric.Name), metric.Pos)
	kept := s.keptPositions(t, positions)
	mix := func(actual, blank *graph.Value) *graph.Value {
		return t.Reshape(t.Select(kept, byPosition(t, actual, positions), byPosition(t, blank, positions)), actual.Shape)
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
	ignored := t.Sum(t.Cast(t.Op("not", kept), tensor.Float32))
	for i, blank := range blanks {
		totals[i] = t.Sub(totals[i], t.Mul(ignored, t.Div(blank, t.Like(blank, float64(t.Rows()*positions)))))
	}
	return totals, nil
}

func (m *Model) metricUse(metric job.Metric) trace.Use {
	return m.use("test_"+metric.Name, metric.Component)
}

// metricLabels gives floats to a metric that asks for them.
func (m *Model) metricLabels(t *trace.Tracer, metric job.Metric, labels *graph.Value) *graph.Value {
	if inputs := m.metricUse(metric).Component.Inputs; len(inputs) > 1 && inputs[1].DType == "float" {
		return t.Cast(labels, tensor.Float32)
	}
	return labels
}

func (m *Model) measure(t *trace.Tracer, metric job.Metric, predictions, labels *graph.Value) (outputs []*graph.Value, err error) {
	use := m.metricUse(metric)
	labels = m.metricLabels(t, metric, labels)
	switch scale := m.config.LabelScale; {
	case scale == nil:
		outputs, err = t.Forward(use, []*graph.Value{predictions, labels})
	case len(predictions.Shape) == 0 || predictions.Shape[1:].Size()%len(scale.Std) != 0:
		return nil, metric.Pos.Errorf("metric %q: outputs of shape %v have no unit for labels of shape %v; set data.standardize_labels: false",
			metric.Name, predictions.Shape, labels.Shape)
	default:
		outputs, err = m.measureInLabelUnit(t, use, predictions, labels)
	}
	if err != nil {
		return nil, at(metric.Pos, err)
	}
	for i, output := range outputs {
		if output.Shape.Size() != 1 {
			return nil, metric.Pos.Errorf("metric %q: %v returned %v; a metric returns two scalars, a sum and a count",
				metric.Name, use.Component, output.Type)
		}
		outputs[i] = t.Reshape(t.Cast(output, tensor.Float32), nil)
	}
	return outputs, nil
}
