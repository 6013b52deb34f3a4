package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// fit makes the encoding, the training split and, with a validation_split, the test split.
func fit(ctx context.Context, a *arrays, r request) (_ *Set, err error) {
	if err := a.checkOptions(r.config); err != nil {
		return nil, err
	}
	if a.text != "" {
		return fitText(a, r)
	}
	e := &Encoding{Version: encodingVersion, Scale: r.config.Scale, Resize: r.config.Resize, Reading: a.reading}
	if a.table != nil {
		if a, err = e.fitTable(a.table, r); err != nil {
			return nil, err
		}
	}
	if err := a.check(WithLabels); err != nil {
		return nil, err
	}
	kept, held, err := divide(a.x.Shape[0], r)
	if err != nil {
		return nil, err
	}
	if a.x.DType == tensor.Uint8 {
		if e.ByteUnit = 1; a.pixels {
			e.ByteUnit = 255
		}
	}
	if a.y.Data != nil && a.y.Shape[0] > 1 && distinct(a.y, 1) != nil {
		r.inform("%v: every row has the same label, so there is nothing to learn from it", r.config.Train)
	}
	e.fitClasses(a, r.Options)
	train, err := e.newSplit(r.config.Train.String(), a, WithLabels, r)
	if err != nil {
		return nil, err
	}
	train.index = kept
	sample := *train.y
	sample.stored, err = train.y.sample()
	if err = cmp.Or(err, checkAugment(r.config.Augment, train.X().Shape, train.Y().Shape)); err != nil {
		return nil, err
	}
	e.X, e.Y, e.Labels = rowOf(train.X()), rowOf(train.Y()), e.kindOfKept(&sample, r.Format, r.IgnoredLabel)
	e.ClassCounts = e.countClasses(sample.stored)
	if wanted := r.config.Standardize; wanted != nil {
		if e.Standardize, err = fitStandardization(ctx, *wanted, train); err != nil {
			return nil, err
		}
		train.standardizer = e.Standardize.compile(train.X().Shape)
	}
	if r.config.StandardizeLabels {
		if err := e.fitLabelScale(ctx, train, r.IgnoredLabel); err != nil {
			return nil, err
		}
	}
	return e.newSet(train, held, r), nil
}

// applyToTraining is fit for an encoding that was fitted to these rows before.
func (e *Encoding) applyToTraining(_ context.Context, a *arrays, r request) (*Set, error) {
	if a.text != "" {
		return e.divideText(a.text, r)
	}
	train, err := e.apply(r.config.Train.String(), a, WithLabels, r)
	if err != nil {
		return nil, err
	}
	kept, held, err := divide(train.Rows(), r)
	if err != nil {
		return nil, err
	}
	train.index = kept
	return e.newSet(train, held, r), nil
}

// newSet makes a test split of the held rows of the training split's source.
func (e *Encoding) newSet(train *Split, held []int, r request) *Set {
	set := &Set{Train: train, Encoding: e}
	if held != nil {
		set.Test = new(*train)
		set.Test.index = held
		r.inform("%s: training on %d rows, and holding out %d", train.Name, train.Rows(), len(held))
	}
	return set
}

// apply makes a split of rows that the encoding was not fitted to.
func (e *Encoding) apply(name string, a *arrays, use Use, r request) (_ *Split, err error) {
	switch {
	case a.text != "":
		return e.applyText(name, a.text, use, r)
	case a.table != nil:
		if a, err = e.encodeTable(name, a.table, use, r); err != nil {
			return nil, err
		}
	}
	if err := a.check(use); err != nil {
		return nil, err
	}
	s, err := e.newSplit(name, a, use, r)
	if err != nil {
		return nil, err
	}
	if err := s.x.conform("x", e.X.Shape); err != nil {
		return nil, err
	}
	if e.Standardize != nil {
		s.standardizer = e.Standardize.compile(e.X.Shape)
	}
	if use == WithLabels {
		err = s.y.conform("y", e.Y.Shape)
		s.y.labelScale = e.LabelScale
	}
	return s, err
}

// conform gives a column the training rows' shape, from which its own may differ by axes of length 1.
func (c *column) conform(name string, shape tensor.Shape) error {
	squeeze := func(s tensor.Shape) tensor.Shape {
		return slices.DeleteFunc(slices.Clone(s), func(dim int) bool { return dim == 1 })
	}
	if !squeeze(c.row.Shape).Equal(squeeze(shape)) {
		return fmt.Errorf("a row has %s %v, but a training row has %[1]s %[3]v", name, c.row.Shape, shape)
	}
	c.row.Shape = shape
	return nil
}

// checkOptions refuses the settings of another kind of source, which would otherwise be ignored without a word.
func (a *arrays) checkOptions(config job.Data) error {
	t := config.Table
	switch {
	case a.text == "" && config.Window+config.Stride > 0:
		return errors.New("data.window and data.stride are for a .txt file; remove them")
	case a.table == nil && len(t.Label)+len(t.DropColumns)+len(t.TextColumns) > 0:
		return errors.New("data.label, data.drop_columns and data.text_columns are for a .csv or .tsv file; remove them")
	case (a.table != nil || a.text != "") && (config.Resize != nil || config.Augment != job.Augment{}):
		return errors.New("data.resize and data.augment are for images; remove them")
	}
	return nil
}

func spannedWidth(spans []int) (width int) {
	for _, span := range spans {
		width += max(span, 1)
	}
	return width
}

func (a *arrays) check(use Use) error {
	x := a.x.Shape
	switch {
	case len(x) == 0:
		return errors.New("x is a single value; its first axis must count the rows")
	case x.Size() == 0:
		return fmt.Errorf("it is empty: x has the shape %v", x)
	case use == WithoutLabels:
		return nil
	case a.y == nil:
		return errors.New("it lacks y, the labels, which only predict can do without")
	case len(a.y.Shape) == 0 || a.y.Shape[0] != x[0]:
		return fmt.Errorf("x has the shape %v and y has %v; the first axis of both must count the rows", x, a.y.Shape)
	case a.y.Shape.Size() == 0:
		return fmt.Errorf("it is empty: y has the shape %v", a.y.Shape)
	}
	return nil
}

func (e *Encoding) newSplit(name string, a *arrays, use Use, r request) (*Split, error) {
	scale, pixels := e.Scale, a.pixels
	if e.ByteUnit != 0 && a.x.DType == tensor.Uint8 { // bytes mean what they meant in training, whichever file holds them
		pixels = e.ByteUnit == 255
	}
	switch {
	case r.Format.IntegerInputs && pixels:
		return nil, errors.New("it holds images in [0, 1], but the model takes integers, such as token ids")
	case r.Format.IntegerInputs && scale != 1:
		return nil, errors.New("the model takes integers, which data.scale cannot multiply; remove it")
	case pixels:
		scale /= 255
	}
	s := &Split{Name: name, Files: a.files, Blank: a.blank, x: newColumn(a.x, r.Format.IntegerInputs, scale)}
	s.x.file = a.xFile
	if len(s.x.row.Shape) == 0 {
		s.x.row.Shape = tensor.Shape{1}
	}
	if s.x.spans = a.spans; a.spans != nil {
		s.x.row.Shape = tensor.Shape{spannedWidth(a.spans)}
	}
	err := cmp.Or(s.x.check("x", "the model"), s.x.resizeTo(e.Resize))
	if err == nil && use == WithLabels {
		s.y, err = e.labelColumn(a, r.Format)
	}
	return s, err
}
