package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// head is one of the job's losses, with what tracing has shown of it.
type head struct {
	job.Loss
	use trace.Use
	// column is its target, or nil.
	column *target
	// predictsAllYes says that its output cannot be negative, and that the loss takes it for a sigmoid's logits anyway.
	predictsAllYes bool
	// measure is what an evaluation reports of the output besides the loss: accuracyScore, maeScore or nothing.
	measure string
}

func (m *Model) newHeads() error {
	for _, loss := range m.config.Job.Losses {
		h := &head{Loss: loss, use: m.use(loss.Score(lossScore), loss.Component), column: m.targets[loss.Target]}
		first := m.headOf(loss.Output)
		if first != nil && h.column != nil && first.column != h.column && cmp.Or(first.column.LabelScale, h.column.LabelScale) != nil {
			return loss.HostPos.Errorf("%s: the output %q is also trained on %.80q, which is scaled differently from %.80q, "+
				"so its predictions would have no unit; give each target an output of its own",
				loss.Owner(), loss.Output, first.Target, loss.Target)
		}
		m.heads = append(m.heads, h)
	}
	return nil
}

// headOf returns the first loss that compares an output with a target, or nil.
func (m *Model) headOf(output job.Ref) *head {
	for _, h := range m.heads {
		if h.Output == output && h.column != nil {
			return h
		}
	}
	return nil
}

// comparison is one replica's predictions and the labels that a loss or a metric compares them with.
type comparison struct {
	predictions *graph.Value
	// target and labels are nil if it takes none.
	target *target
	labels *graph.Value
	// kind is the target's, unless a loss takes its class numbers for quantities.
	kind data.LabelKind
	// kept is false where a label does not count, and so is replaced in labels. Nil keeps all.
	kept *graph.Value
	// positions is into how many parts a loss's values divide a row's labels.
	positions int
	// maskPositions is how many positions a row has in the predictions' mask, if kept includes that, and else 0.
	maskPositions int
}

// compare is newComparison for one of the result's values, whose padding it leaves out.
func (r *Result) compare(t *trace.Tracer, output job.Ref, target *target, batch shard) (comparison, error) {
	predictions, err := r.Value(output)
	if err != nil {
		return comparison{}, err
	}
	c := newComparison(t, predictions, target, batch)
	err = c.leaveOutPadding(t)
	return c, err
}

// newComparison takes an output of the model and, unless target is nil, that column of the shard.
func newComparison(t *trace.Tracer, predictions *graph.Value, target *target, batch shard) comparison {
	c := comparison{predictions: predictions, target: target}
	if target == nil {
		return c
	}
	labels := target.read(t, batch[target.Name])
	c.labels, c.kept = labels.values, labels.mask
	c.kind = target.Labels
	c.positions = c.labels.Shape[1:].Size()
	if target.Labels == data.OneHot {
		c.positions /= c.labels.Shape[len(c.labels.Shape)-1]
	}
	return c
}

// keptPositions divides each row's labels into that many positions, and returns as [rows, positions, 1] where all of them count.
func (c comparison) keptPositions(t *trace.Tracer, positions int) *graph.Value {
	kept := byPosition(t, c.kept, positions)
	if kept.Shape[2] == 1 {
		return kept
	}
	least := t.Call("min", graph.Attrs{"axes": 2, "keep_dims": true}, t.Cast(kept, tensor.Float32))
	return t.Op("not_equal", least, t.Like(least, 0))
}

// arguments returns the inputs of a loss or a metric. It gives floats to one that asks for them of a column of integers.
func arguments(t *trace.Tracer, use trace.Use, predictions, labels *graph.Value) []*graph.Value {
	if labels == nil {
		return []*graph.Value{predictions}
	}
	if use.Component.Inputs[1].DType == "float" {
		labels = t.Cast(labels, tensor.Float32)
	}
	return []*graph.Value{predictions, labels}
}

// scored is one loss of a batch, on one replica.
type scored struct {
	comparison
	*head
	// sum adds up this replica's weighted loss values, and count is how many of them count on all replicas.
	sum, count *graph.Value
	// keptIsOfValues says that kept masks the loss's own values, as it has no labels by position.
	keptIsOfValues bool
}

// scoredBatch is a call of the model and all the job's losses of it.
type scoredBatch struct {
	*Result
	losses []scored
}

// score traces all the layers and then the losses, whose reports join those of the layers.
func (m *Model) score(ctx context.Context, t *trace.Tracer, batch shard, mode trace.Mode) (scoredBatch, error) {
	result, err := m.applyAll(t, batch, mode)
	if err != nil {
		return scoredBatch{}, err
	}
	return m.scoreResult(ctx, t, result, batch, mode)
}

// scoreResult traces the losses of a call of the model.
func (m *Model) scoreResult(ctx context.Context, t *trace.Tracer, result *Result, batch shard, mode trace.Mode) (scoredBatch, error) {
	all := scoredBatch{Result: result}
	pass := t.NewPass(mode)
	for _, h := range m.heads {
		t.Origin = graph.Origin{Scope: h.use.Name}
		c, err := result.compare(t, h.Output, h.column, batch)
		if err != nil {
			return scoredBatch{}, h.HostPos.Errorf("%s: %w", h.Owner(), err)
		}
		s := scored{head: h, comparison: c}
		if err := m.traceLoss(ctx, t, pass, &s, batch[h.SampleWeight].values); err != nil {
			return scoredBatch{}, err
		}
		all.losses = append(all.losses, s)
	}
	t.Origin = graph.Origin{Scope: lossScore}
	all.Add(pass.Reports)
	return all, nil
}

// traceLoss completes s. rowWeights may be nil.
func (m *Model) traceLoss(ctx context.Context, t *trace.Tracer, pass *trace.Pass, s *scored, rowWeights *graph.Value) error {
	inputs := arguments(t, s.use, s.predictions, s.labels)
	if s.labels != nil && inputs[1].DType != s.labels.DType {
		if len(s.target.Classes) > 2 {
			return s.HostPos.Errorf("%s: %s takes floats, but %.80q is read as class numbers, as another component needs; "+
				"use a loss that takes those", s.Owner(), s.Type, s.Target)
		}
		s.labels, s.kind = inputs[1], data.Values
		if isUnit(s.use.Component.Inputs[1]) {
			s.kind = data.Binary
		}
	}
	s.predictsAllYes = m.adaptToLogits(ctx, t, s.use, s.Output, inputs)
	first := t.Len()
	outputs, err := pass.Forward(s.use, inputs)
	if err != nil {
		return at(s.Pos, err)
	}
	values := outputs[0]
	if !values.DType.IsFloat() || len(values.Shape) == 0 || values.Shape[0] != t.Rows() {
		return s.Pos.Errorf("%s: %v returned %v for %d rows; a loss returns float values per row, and the host reduces them",
			s.Owner(), s.use.Component, values.Type, t.Rows())
	}
	w := weigher{t: t, scored: s, rowWeights: rowWeights, inputTypes: m.function.Inputs}
	if err := w.reduce(values, func() *graph.Value { return newTermFinder(t, first, inputs[0], inputs[1]).termsOf(values) }); err != nil {
		return err
	}
	s.sum = t.WithMask(s.sum, nil) // it has no padding left
	return nil
}

// checkClasses refuses a target whose classes are numbered otherwise than those that its output is trained on.
func (m *Model) checkClasses(owner string, output job.Ref, target string, pos job.Position) error {
	h, y := m.headOf(output), m.targets[target]
	if h == nil || y == nil || slices.Equal(h.column.Classes, y.Classes) {
		return nil
	}
	return pos.Errorf("%s: the output %q is trained on %.80q, whose classes are not those of %.80q; give each an output of its own",
		owner, output, h.Target, target)
}

// OutputWidths returns, by target, the length of the last axis of the first output that is trained on it. The model must be traced.
func (m *Model) OutputWidths() map[string]int {
	widths := map[string]int{}
	for _, h := range slices.Backward(m.heads) {
		if h.column == nil {
			continue
		}
		widths[h.Target] = 1
		shape := m.outputs[h.Output].shape
		if len(shape) > 1 {
			widths[h.Target] = max(shape[len(shape)-1], 1)
		}
	}
	return widths
}
