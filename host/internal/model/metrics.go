package model

import (
	"context"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// sumKept adds up values, of which each stands for one label or one vector of them, where that is kept, and counts them.
func (c comparison) sumKept(t *trace.Tracer, values *graph.Value) (sum, count *graph.Value) {
	values = t.Cast(values, tensor.Float32)
	if c.kept == nil {
		return t.Sum(values), t.Scalar(tensor.Float32, float64(values.Shape.Size()))
	}
	positions := values.Shape[1:].Size()
	kept := c.keptPositions(t, positions)
	return t.Sum(t.Mask(kept, byPosition(t, values, positions))), t.Sum(t.Cast(kept, tensor.Float32))
}

// traceMetrics returns this replica's totals for each of the job's metrics in turn, and the rows that they keep.
// The totals of one that does not tally are a sum and a count.
func (m *Model) traceMetrics(
	ctx context.Context, t *trace.Tracer, all scoredBatch, batch shard, mode trace.Mode,
) (totals, rows []*graph.Value, _ error) {
	for _, metric := range m.config.Job.Metrics {
		c, err := all.comparisonFor(t, metric.Output, m.targets[metric.Target], batch)
		if err != nil {
			return nil, nil, metric.HostPos.Errorf("%s: %w", metric.Owner(), err)
		}
		if metric.IsBuiltin {
			pairs := c.classify(t, m.binaryThreshold(metric.Output))
			if pairs.classes == 0 {
				return nil, nil, metric.HostPos.Errorf("%s: accuracy needs classes, but the output %q does not predict any of %.80q",
					metric.Owner(), metric.Output, metric.Target)
			}
			correct, count := c.countCorrect(t, pairs)
			totals = append(totals, correct, count)
			continue
		}
		use := m.use("test_"+metric.Name, metric.Component)
		own := meter{Metric: metric, comparison: c, t: t, use: use, mode: mode, outputScale: m.outputScale(metric.Output)}
		var tally trace.Tally
		if use.Component.Tally {
			tally, err = m.traceTally(ctx, own)
		} else {
			tally.Totals, err = m.traceRatio(ctx, own)
		}
		if err != nil {
			return nil, nil, err
		}
		if err := own.checkUnmasked(slices.Concat(tally.Totals, tally.Rows)); err != nil {
			return nil, nil, err
		}
		totals = append(totals, tally.Totals...)
		rows = append(rows, tally.Rows...)
	}
	return totals, rows, nil
}

// traceRatio returns this replica's sum and count.
func (m *Model) traceRatio(ctx context.Context, own meter) ([]*graph.Value, error) {
	own.use.Options = m.metricOptions(own.Metric)
	inputs := arguments(own.t, own.use, own.predictions, own.labels)
	allYes := m.adaptToLogits(ctx, own.t, own.use, own.Output, inputs)
	own.predictions = inputs[0]
	if allYes {
		own.predictions = logitsOf(own.t, own.predictions)
	}
	return own.measureKept()
}

// comparisonFor takes that of a loss where there is one, since it knows how the loss divides a row.
func (all scoredBatch) comparisonFor(t *trace.Tracer, output job.Ref, target *target, batch shard) (comparison, error) {
	for _, s := range all.losses {
		if s.Output == output && s.target == target && !s.keptIsOfValues {
			return s.comparison, nil
		}
	}
	return all.compare(t, output, target, batch)
}

// classOption is the option by which a metric is about one class. The host sets it where it has no default and the job leaves it out.
const classOption = "class_id"

func (m *Model) metricOptions(metric job.Metric) job.Options {
	y := m.targets[metric.Target]
	_, isSet := metric.Options[classOption]
	if isSet || metric.IsBuiltin || y == nil {
		return metric.Options
	}
	component, _ := m.config.Plugins.Find(metric.Type)
	isClassOption := func(o abi.Option) bool { return o.Name == classOption && o.Type == abi.TypeInt }
	if !slices.ContainsFunc(component.Options, isClassOption) {
		return metric.Options
	}
	options := job.Options{classOption: int64(y.positiveClass())}
	maps.Copy(options, metric.Options)
	return options
}

// positiveClass is the rarest of named classes, whose numbers mean nothing. Among numbers it is 1, as it is at a tie.
func (y *target) positiveClass() int {
	counts := y.ClassCounts
	isCounted := func(class int) bool { return class < len(counts) && counts[class] > 0 && float64(class) != y.ignored }
	rarest := 1
	for class, count := range counts {
		if isCounted(class) && (!isCounted(rarest) || count < counts[rarest]) {
			rarest = class
		}
	}
	return rarest
}

// MetricClass returns the number of the class of its target that a metric is about, if it is about one.
func (m *Model) MetricClass(metric job.Metric) (class int, found bool) {
	y := m.targets[metric.Target]
	if tallier, ok := m.talliers[metric.Name]; ok {
		return tallier.class, y != nil && tallier.class != trace.NoClass
	}
	id, found := m.metricOptions(metric)[classOption].(int64)
	if !found || y == nil {
		return 0, false
	}
	isSingle := y.Labels == data.Binary && y.Type().Shape.Size() == 1
	return int(id), isSingle || y.Labels == data.ClassNumbers
}

// meter runs one metric.
type meter struct {
	job.Metric
	comparison
	t    *trace.Tracer
	use  trace.Use
	mode trace.Mode
	// outputScale restores the unit of the predictions, which need not be that of this metric's target. It may be nil.
	outputScale *data.LabelScale
}

// outputScale returns that of the target that an output is trained on, or nil.
func (m *Model) outputScale(output job.Ref) *data.LabelScale {
	h := m.headOf(output)
	if h == nil {
		return nil
	}
	return h.column.LabelScale
}

// measureKept leaves masked labels out of any metric: out of its terms if it adds up one for each label.
func (m meter) measureKept() ([]*graph.Value, error) {
	t := m.t
	first := t.Len()
	totals, err := m.measure(m.predictions, m.labels)
	if err != nil || m.kept == nil || t.Rows() == 0 {
		return totals, err
	}
	finder := newTermFinder(t, first, m.predictions, m.labels)
	for i, total := range totals {
		terms := finder.termsOf(total)
		switch {
		case terms != nil:
			totals[i] = t.Sum(t.Mask(m.kept, terms))
		case !finder.varies[total]: // such as the number of labels
			kept := t.Sum(t.Cast(m.kept, tensor.Float32))
			totals[i] = t.Mul(kept, t.Div(total, t.Like(total, float64(m.kept.Shape.Size()))))
		default:
			return m.measureWholePositions()
		}
	}
	return totals, nil
}

// measureWholePositions serves a metric that is a sum over the loss's positions. Shapes are fixed and a metric returns only
// totals, so it puts one and the same stand-in at each masked position, and takes off what that many stand-ins measure.
func (m meter) measureWholePositions() ([]*graph.Value, error) {
	t, positions := m.t, m.positions
	divides := func(v *graph.Value) bool { return v.Shape[1:].Size()%positions == 0 }
	if m.predictions.Shape[0] != t.Rows() || !divides(m.predictions) || !divides(m.labels) {
		return nil, m.Pos.Errorf("%s: ignored labels need predictions for each label, but the shapes are %v and %v",
			m.Owner(), m.predictions.Shape, m.labels.Shape)
	}
	if m.cutsAcrossPadding(positions) {
		return nil, m.Pos.Errorf(mixesPadding, m.Owner(), m.Type, m.Output)
	}
	m.requireWhole(positions, m.Owner(), m.Pos)
	kept := m.keptPositions(t, positions)
	mix := func(actual, blank *graph.Value) *graph.Value {
		return t.Reshape(t.Select(kept, byPosition(t, actual, positions), byPosition(t, blank, positions)), actual.Shape)
	}
	blankPredictions := t.Fill(m.predictions.Type, 1)
	blankLabels := standIn(t, m.labels)
	totals, err := m.measure(mix(m.predictions, blankPredictions), mix(m.labels, blankLabels))
	if err != nil {
		return nil, err
	}
	blanks, err := m.measure(blankPredictions, blankLabels)
	if err != nil {
		return nil, err
	}
	masked := t.Sum(t.Cast(t.Op("not", kept), tensor.Float32))
	for i, blank := range blanks {
		each := t.Div(blank, t.Like(blank, float64(t.Rows()*positions)))
		totals[i] = t.Sub(totals[i], t.Mul(masked, each))
	}
	return totals, nil
}

// measure calls the metric, and returns its sum and its count.
func (m meter) measure(predictions, labels *graph.Value) ([]*graph.Value, error) {
	t := m.t
	forward := func(inputs []*graph.Value) ([]*graph.Value, error) { return t.NewPass(m.mode).Forward(m.use, inputs) }
	outputs, err := m.inOwnUnits(predictions, labels, forward)
	if err != nil {
		return nil, err
	}
	for i, output := range outputs {
		if output.Shape.Size() != 1 {
			return nil, m.Pos.Errorf("%s: %v returned %v; a metric returns two scalars, a sum and a count", m.Owner(), m.use.Component, output.Type)
		}
		outputs[i] = t.Reshape(t.Cast(output, tensor.Float32), nil)
	}
	return outputs, nil
}

// inOwnUnits makes a call of the metric, with any standardization of its inputs undone.
func (m meter) inOwnUnits(predictions, labels *graph.Value, call metricCall) (outputs []*graph.Value, err error) {
	t := m.t
	inputs := arguments(t, m.use, predictions, labels)
	scale := m.outputScale
	switch {
	case scale != nil && (len(predictions.Shape) == 0 || predictions.Shape[1:].Size()%len(scale.Std) != 0):
		return nil, m.Pos.Errorf("%s: outputs of shape %v have no unit for labels with %d columns; set data.standardize_labels: false",
			m.Owner(), predictions.Shape, len(scale.Std))
	case scale != nil && m.target != nil && m.target.LabelScale == scale:
		outputs, err = measureInOwnUnit(t, scale, call, inputs[0], inputs[1])
	default:
		inputs[0] = inOwnUnit(t, scale, inputs[0])
		if m.target != nil {
			inputs[1] = inOwnUnit(t, m.target.LabelScale, inputs[1])
		}
		outputs, err = call(inputs)
	}
	if err != nil {
		return nil, at(m.Pos, err)
	}
	return outputs, nil
}
