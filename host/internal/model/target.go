package model

import (
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// target is a column that losses and metrics compare outputs with.
type target struct {
	*data.Column
	// ignored is the job's ignore_label, or NaN. A column that is standardized brings a mask in its place.
	ignored float64
	// groups lists the runs of labels that cannot be left out in part.
	groups []labelGroup
}

// newTargets returns those of a job by name.
func newTargets(j *job.Job, columns []*data.Column) (map[string]*target, error) {
	targets := map[string]*target{}
	for _, c := range columns {
		if c.Target {
			targets[c.Name] = &target{Column: c, ignored: math.NaN()}
		}
	}
	for _, loss := range j.Losses {
		if loss.Weighting.Ignored == "" {
			continue
		}
		y := targets[loss.Target]
		value, err := y.labelValue(loss, "ignore_label", loss.Weighting.Ignored)
		if err != nil {
			return nil, err
		}
		if y.LabelScale == nil {
			y.ignored = y.Type().DType.Convert(value)
		}
	}
	return targets, nil
}

// labelValue returns the number that a label under one of the loss's keys stands for. The name of a class comes first.
func (y *target) labelValue(loss job.Loss, key, label string) (float64, error) {
	class := slices.Index(y.Classes, label)
	if class >= 0 {
		return float64(class), nil
	}
	value, err := strconv.ParseFloat(label, 64)
	isNumber := err == nil && !math.IsNaN(value)
	dtype := y.Type().DType
	switch {
	case !isNumber && len(y.Classes) > 0:
		return 0, loss.HostPos.Errorf("%s: %s: the data has no class %.80q%s", loss.Owner(), key, label, suggest.Hint(label, y.Classes))
	case !isNumber:
		return 0, loss.HostPos.Errorf("%s: %s: the data's labels are numbers, and %.80q is not one", loss.Owner(), key, label)
	case dtype.IsInt() && dtype.Convert(value) != value:
		return 0, loss.HostPos.Errorf("%s: %s: the labels are whole numbers of 32 bits, and %.80s is not one", loss.Owner(), key, label)
	}
	return value, nil
}

// ignoresClass reports whether the labels are the one-hot vectors of named classes, of which ignored is a position.
func (y *target) ignoresClass() bool {
	return !math.IsNaN(y.ignored) && y.Labels == data.OneHot && len(y.Classes) > 0
}

// read returns a shard's labels, masked where the column is or the label is ignored. A masked label is replaced by a harmless one.
func (y *target) read(t *trace.Tracer, c column) column {
	kept := y.notIgnored(t, c.values)
	switch {
	case kept == nil && c.mask == nil:
		return c
	case kept == nil:
		kept = c.mask
	case c.mask != nil:
		kept = t.Op("and", kept, c.mask)
	}
	return column{values: t.Select(kept, c.values, standIn(t, c.values)), mask: kept}
}

// notIgnored returns nil if the job ignores no label.
func (y *target) notIgnored(t *trace.Tracer, labels *graph.Value) *graph.Value {
	switch {
	case math.IsNaN(y.ignored):
		return nil
	case y.ignoresClass():
		class := t.Reshape(t.Op("argmax", labels), labels.Shape.With(len(labels.Shape)-1, 1))
		kept := t.Op("not_equal", t.Cast(class, tensor.Float32), t.Scalar(tensor.Float32, y.ignored))
		return t.BroadcastTo(kept, labels.Shape)
	}
	return t.Op("not_equal", labels, t.Like(labels, y.ignored))
}

// standIn is a label that any loss or metric can take, to put where one is masked.
func standIn(t *trace.Tracer, labels *graph.Value) *graph.Value {
	if labels.DType.IsInt() {
		return t.Fill(labels.Type, 0)
	}
	return t.Fill(labels.Type, 1)
}

// labelGroup is a run of labels that a plugin takes as one, so that they must be left out all together or not at all.
type labelGroup struct {
	length int
	user   string
	pos    job.Position
}

// requireWhole notes that a plugin gives no term for each label, but only for that many positions of a row.
func (c comparison) requireWhole(positions int, user string, pos job.Position) {
	group := labelGroup{length: c.labels.Shape[1:].Size() / positions, user: user, pos: pos}
	if group.length > 1 && !slices.Contains(c.target.groups, group) {
		c.target.groups = append(c.target.groups, group)
	}
}

// NeedsLabelCheck reports whether CheckLabels can fail for a prepared model.
func (m *Model) NeedsLabelCheck() bool {
	for _, y := range m.targets {
		if len(y.groups) > 0 {
			return true
		}
	}
	return false
}

// CheckLabels refuses a batch that leaves out only some of the labels that a loss or a metric takes as one.
func (m *Model) CheckLabels(batch *data.Batch) error {
	for _, c := range batch.Columns {
		y := m.targets[c.Name]
		if y == nil || y.ignoresClass() {
			continue
		}
		if err := y.checkGroups(c); err != nil {
			return err
		}
	}
	return nil
}

func (y *target) checkGroups(c data.BatchColumn) error {
	isMasked := func(i int) bool { return c.Mask != nil && c.Mask.At(i) == 0 }
	isLeftOut := func(i int) bool { return isMasked(i) || c.Values.At(i) == y.ignored }
	for _, group := range y.groups {
		for i := range c.Values.Shape.Size() {
			first := i - i%group.length
			if isLeftOut(i) == isLeftOut(first) {
				continue
			}
			wayOut := "give ignore_label to all of them or to none, or use one that gives a value for each label"
			if y.LabelScale == nil && (isMasked(i) || isMasked(first)) {
				wayOut = "some are padding, as on the border that crop_padding adds or in the last window of a text, " +
					"so use one that gives a value for each label"
			}
			return group.pos.Errorf("%s takes %d labels as one, so it cannot leave out only some of them; %s", group.user, group.length, wayOut)
		}
	}
	return nil
}
