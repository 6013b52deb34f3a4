package data

import (
	"context"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Need is a column that a job reads, and how. One column can have several uses, as an autoencoder's x has.
type Need struct {
	Name string
	// Input says that a layer reads it, Target that a loss or a metric does, and Weight that it is a sample_weight.
	Input, Target, Weight bool
	// Integer says that it is wanted as int32, and not as float32.
	Integer bool
	// Unit says that a loss takes it as floats from 0 to 1.
	Unit bool
	// KeepLabels says that the job refers to its labels by value, so those that are numbers must not be numbered anew.
	KeepLabels bool
	// IgnoredLabel is the ignore_label of its losses, or empty.
	IgnoredLabel string
	// Pos is where the job first names it.
	Pos job.Position
}

// Column is an encoding's entry for one column.
type Column struct {
	Name string
	Row
	Input, Target, Weight bool
	// Labels, Classes and ClassCounts are set for a target.
	Labels      LabelKind
	Classes     []string
	ClassCounts []int
	// LabelScale is set if a target reaches the loss in another unit than its source has.
	LabelScale *LabelScale
	// Headers names the table's columns that a target is made of, or is nil.
	Headers []string
	// Text says that the values are the numbers of characters, which Classes lists.
	Text bool

	encoding *Encoding
}

// Column returns the entry of that name, or nil.
func (e *Encoding) Column(name string) *Column {
	for _, c := range e.Columns {
		if c.Name == name {
			return c
		}
	}
	return nil
}

func (e *Encoding) listColumns() {
	e.Columns = []*Column{
		{Name: "x", Row: e.X, Input: true, encoding: e},
		{
			Name: "y", Row: e.Y, Target: true, Labels: e.Labels, Classes: e.Classes, ClassCounts: e.ClassCounts,
			LabelScale: e.LabelScale, Text: e.Text, encoding: e,
		},
	}
	if e.Table != nil {
		for _, label := range e.Table.Labels {
			e.Columns[1].Headers = append(e.Columns[1].Headers, label.Name)
		}
	}
}

// ClassName returns the name of a class, or for text its character. It is the user's text, and may hold anything.
func (c *Column) ClassName(class int) string { return (&Encoding{Classes: c.Classes}).ClassName(class) }

// Affine returns what is left to do for an input's rows that already have the model's shape.
func (c *Column) Affine() Affine { return c.encoding.Affine() }

// CheckFloat32 refuses an input whose raw values cannot be given as float32.
func (c *Column) CheckFloat32() error { return c.encoding.CheckFloat32() }

// Prepare returns an input's values for whole rows in memory. It does what Affine describes.
func (c *Column) Prepare(values []float32) (*tensor.Tensor, error) { return c.encoding.Prepare(values) }

// OpenInputs is Open for prediction. Its batches have only the named inputs, in that order, and the source needs no others.
func (e *Encoding) OpenInputs(ctx context.Context, source job.Source, _ []string, config job.Data, options Options) (*Split, error) {
	return e.open(ctx, source, WithoutLabels, config, options)
}

// Open prepares any source for evaluation, with all columns.
func (e *Encoding) Open(ctx context.Context, source job.Source, config job.Data, options Options) (*Split, error) {
	return e.open(ctx, source, WithLabels, config, options)
}

func (o Options) withNeeds() Options {
	for _, need := range o.Needs {
		if need.Input {
			o.Format.IntegerInputs = need.Integer
		}
		if need.Target {
			o.Format.IntegerLabels, o.Format.UnitLabels = need.Integer, need.Unit
			o.KeepLabels, o.IgnoredLabel = need.KeepLabels, need.IgnoredLabel
		}
	}
	return o
}

// MatchOutputs takes, by target, the length of the last axis of the output that is trained on it.
func (s *Set) MatchOutputs(widths map[string]int, options Options) error {
	options = options.withNeeds()
	options.KeepLabels = options.KeepLabels || options.Inherited.KeepsLabels() || s.isStored
	defer func() { s.Encoding.Columns[1].Classes = s.Encoding.Classes }()
	return s.matchOutputs(widths["y"], options)
}

func (s *Split) masksLabels(plan Plan) bool {
	scale := s.y.labelScale
	return s.overlap.labels > 0 || (plan.Augment.CropPadding > 0 && isMask(s.X().Shape, s.Y().Shape)) || (scale != nil && scale.Ignored != nil)
}

func (b *Batch) listColumns() {
	b.Columns = []BatchColumn{{Name: "x", Values: b.X}}
	if b.Y != nil {
		b.Columns = append(b.Columns, BatchColumn{Name: "y", Values: b.Y, Mask: b.mask})
	}
}

func (b *Batch) fillMask() {
	if b.mask == nil {
		return
	}
	for i := range b.mask.Data {
		label := b.Y.At(i)
		b.mask.Data[i] = 0
		if label == label && (label != PaddingLabel || b.Y.DType != tensor.Int32) {
			b.mask.Data[i] = 1
		}
	}
}
