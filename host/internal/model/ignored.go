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

// labelValue returns the number that a label of the job stands for. The name of a class comes first.
func (m *Model) labelValue(key, label string) (float64, error) {
	if class := slices.Index(m.config.Classes, label); class >= 0 {
		return float64(class), nil
	}
	pos := m.config.Job.Loss.Weighting.Pos
	value, err := strconv.ParseFloat(label, 64)
	switch {
	case (err != nil || math.IsNaN(value)) && len(m.config.Classes) > 0:
		return 0, pos.Errorf("loss: %s: the data has no class %.80q%s", key, label, suggest.Hint(label, m.config.Classes))
	case err != nil || math.IsNaN(value):
		return 0, pos.Errorf("loss: %s: the data's labels are numbers, and %.80q is not one", key, label)
	case m.config.Y.DType.IsInt() && m.config.Y.DType.Convert(value) != value:
		return 0, pos.Errorf("loss: %s: the labels are whole numbers of 32 bits, and %.80s is not one", key, label)
	}
	return value, nil
}

// ignoring says which labels of a batch do not count.
type ignoring struct {
	// padding is set if some labels may be padding. Standardizing turns an ignored label into that too.
	padding bool
	// value is the ignored label, or NaN.
	value float64
	// class is set if the labels are the one-hot vectors of named classes, so that value is a position in them.
	class bool
}

func (m *Model) ignoring() (ignoring, error) {
	ignored := ignoring{padding: m.config.Padded, value: math.NaN()}
	label := m.config.Job.Loss.Weighting.Ignored
	if label == "" {
		return ignored, nil
	}
	value, err := m.labelValue("ignore_label", label)
	if m.config.LabelScale != nil {
		ignored.padding = true
		return ignored, err
	}
	ignored.value = m.config.Y.DType.Convert(value)
	ignored.class = m.config.Labels == data.OneHot && len(m.config.Classes) > 0
	return ignored, err
}

// kept returns whether each label counts, or nil if all do.
func (i ignoring) kept(t *trace.Tracer, labels *graph.Value) *graph.Value {
	var kept *graph.Value
	switch {
	case i.class:
		classes := labels.Shape[len(labels.Shape)-1]
		class := t.Reshape(t.Op("argmax", labels), labels.Shape.With(len(labels.Shape)-1, 1))
		kept = t.Op("not_equal", t.Cast(class, tensor.Float32), t.Scalar(tensor.Float32, i.value))
		kept = t.BroadcastTo(kept, class.Shape.With(len(class.Shape)-1, classes))
	case !math.IsNaN(i.value):
		kept = t.Op("not_equal", labels, t.Like(labels, i.value))
	}
	if !i.padding {
		return kept
	}
	var present *graph.Value
	if labels.DType.IsInt() {
		present = t.Op("not_equal", labels, t.Like(labels, data.PaddingLabel))
	} else {
		present = t.Op("is_finite", labels)
	}
	if kept == nil {
		return present
	}
	return t.Op("and", kept, present)
}

// standIn is a label that any loss or metric can take, to put where one is ignored.
func standIn(t *trace.Tracer, labels *graph.Value) *graph.Value {
	if labels.DType.IsInt() {
		return t.Fill(labels.Type, 0)
	}
	return t.Fill(labels.Type, 1)
}

// keptPositions divides each row's labels into that many positions, and returns as [rows, positions, 1] where all of them count.
func (s scored) keptPositions(t *trace.Tracer, positions int) *graph.Value {
	kept := byPosition(t, s.kept, positions)
	if kept.Shape[2] == 1 {
		return kept
	}
	least := t.Call("min", graph.Attrs{"axes": 2, "keep_dims": true}, t.Cast(kept, tensor.Float32))
	return t.Op("not_equal", least, t.Like(least, 0))
}

// labelGroup is a run of labels that a plugin takes as one, so that they must be ignored all together or not at all.
type labelGroup struct {
	length int
	user   string
	pos    job.Position
}

// requireWhole notes that a plugin gives no term for each label, but only for that many positions of a row.
func (m *Model) requireWhole(positions int, user string, pos job.Position) {
	group := labelGroup{length: m.config.Y.Shape.Size() / positions, user: user, pos: pos}
	if group.length > 1 && !slices.Contains(m.labelGroups, group) {
		m.labelGroups = append(m.labelGroups, group)
	}
}

// NeedsLabelCheck reports whether CheckLabels can fail for a prepared model.
func (m *Model) NeedsLabelCheck() bool { return len(m.labelGroups) > 0 }

// CheckLabels refuses a batch that ignores only some of the labels that the loss or a metric takes as one.
func (m *Model) CheckLabels(y *tensor.Tensor) error {
	if !m.NeedsLabelCheck() {
		return nil
	}
	ignored, err := m.ignoring()
	if err != nil || ignored.class {
		return err
	}
	isIgnored := func(label float64) bool {
		return label == ignored.value || math.IsNaN(label) || y.DType.IsInt() && label == data.PaddingLabel
	}
	for _, group := range m.labelGroups {
		for i := range y.Shape.Size() {
			if isIgnored(y.At(i)) != isIgnored(y.At(i-i%group.length)) {
				return group.pos.Errorf("%s takes %d labels as one, so it cannot leave out only some of them; %s",
					group.user, group.length, m.waysToWholeRows())
			}
		}
	}
	return nil
}

func (m *Model) waysToWholeRows() string {
	const other = "use one that gives a value for each label"
	if m.config.Padded {
		return "some are padding, as on the border that crop_padding adds or in the last window of a text, so " + other
	}
	return "give ignore_label to all of them or to none, or " + other
}
