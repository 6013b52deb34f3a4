package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
)

// fit makes the encoding, the training split and, with a validation_split, the test split.
func fit(ctx context.Context, a *arrays, r request) (*Set, error) {
	if a.text != "" {
		return fitText(a, r)
	}
	e := &Encoding{Version: encodingVersion, Resize: r.config.Resize, Reading: a.reading}
	if err := e.fitReading(a, r); err != nil {
		return nil, err
	}
	a, rows, err := e.fitRows(ctx, a, r)
	if err != nil {
		return nil, err
	}
	if a.y.Data != nil && a.y.Shape[0] > 1 && distinct(a.y, 1) != nil {
		r.inform("%v: every row has the same label, so there is nothing to learn from it", r.config.Train)
	}
	if old := r.Inherited.labels; old != nil {
		e.Classes = old.Classes
	} else {
		e.fitClasses(a, r.Options)
	}
	train, err := e.newSplit(r.config.Train.String(), a, WithLabels, r)
	if err != nil {
		return nil, err
	}
	train.index = rows.kept
	if e.Table != nil && r.Inherited.keepsColumns() {
		if err := checkCategories(e.Table, train); err != nil {
			return nil, err
		}
	}
	sample := *train.y
	sample.stored, err = train.y.sample()
	if err = cmp.Or(err, checkAugment(r.config.Augment, train.X().Shape, train.Y().Shape)); err != nil {
		return nil, err
	}
	e.X, e.Y, e.Labels = rowOf(train.X()), rowOf(train.Y()), e.kindOfKept(&sample, r.Format, r.IgnoredLabel)
	e.ClassCounts = e.countClasses(sample.stored)
	if err := e.fitStandardization(ctx, train, r); err != nil {
		return nil, err
	}
	if err := e.fitLabelScale(ctx, train, r); err != nil {
		return nil, err
	}
	return e.newSet(train, rows.held, r), nil
}

// fitRows divides the rows, and makes arrays of a table's. Its categories are those of the training rows.
func (e *Encoding) fitRows(ctx context.Context, a *arrays, r request) (_ *arrays, rows division, err error) {
	name := r.config.Train.String()
	if a.table == nil {
		err = a.check(WithLabels)
	} else {
		e.Table, err = r.Inherited.fitSchema(a.table, r.config.Table, r.about(name))
	}
	if err == nil {
		e.fitHeldOut(a, r)
		rows, err = e.divide(ctx, a, r)
	}
	if err != nil || a.table == nil {
		return a, rows, err
	}
	if !r.Inherited.keepsColumns() {
		e.Table.KeepCategoriesOf(a.table, rows.kept)
	}
	a, err = e.encodeTable(name, a.table, WithLabels, r)
	return a, rows, err
}

// fitReading settles what the source's values mean. A reader does that itself only if it has no encoding to follow.
func (e *Encoding) fitReading(a *arrays, r request) (err error) {
	e.Scale, e.ByteUnit = r.config.Scale, a.byteUnit()
	if old := r.Inherited.inputs; old != nil {
		e.Scale, e.ByteUnit, e.Reading = old.Scale, cmp.Or(old.ByteUnit, e.ByteUnit), old.Reading
		if e.Reading.Range == nil {
			if e.Reading.Range, err = a.trainingRange(); err != nil {
				return err
			}
		}
	}
	if old := r.Inherited.labels; old != nil {
		e.Reading.MatchCase = old.matchesCase()
	} else if r.Inherited.inputs != nil {
		if e.Reading.MatchCase, err = vocabulary.MatchCase(a.classes, r.config.MatchCase); err != nil {
			return fmt.Errorf("the classes %w", err)
		}
	}
	return nil
}

// fitStandardization measures the training rows, unless the job states the values or the model has its own.
func (e *Encoding) fitStandardization(ctx context.Context, train *Split, r request) (err error) {
	wanted, old := r.config.Standardize, r.Inherited.inputs
	switch {
	case wanted != nil && (old == nil || wanted.Mean != nil):
		e.Standardize, err = newStandardization(ctx, *wanted, train)
	case old != nil && old.Standardize != nil:
		e.Standardize = old.Standardize
		if train.X().Shape.Size() == old.X.Type().Shape.Size() {
			e.Standardize = e.Standardize.on(train.X().Shape)
		}
		if e.Standardize.check(train.X()) != nil {
			return fmt.Errorf("a row has x %v, but the model's means are for rows of %v", train.X().Shape, old.X.Type().Shape)
		}
	case wanted != nil:
		r.inform("%s: x is not standardized, since the model of train.init was trained without that", train.Name)
	}
	if err != nil {
		return err
	}
	if e.Standardize == nil {
		return e.checkNarrowing(ctx, train)
	}
	train.standardizer = e.Standardize.compile(train.X().Shape)
	return nil
}

// fitLabelScale measures the training labels if the job asks for that, unless the model has its own scale.
func (e *Encoding) fitLabelScale(ctx context.Context, train *Split, r request) (err error) {
	old := r.Inherited.labels
	switch {
	case old != nil && old.LabelScale != nil && e.Labels == Values:
		if !old.LabelScale.fits(e.Y.Shape) {
			return fmt.Errorf("a row has y %v, but the model was trained on %v", train.Y().Shape, old.Y.Type().Shape)
		}
		e.LabelScale = &LabelScale{Mean: slices.Clone(old.LabelScale.Mean), Std: slices.Clone(old.LabelScale.Std)}
		e.LabelScale.ignore(r.IgnoredLabel)
	case !r.config.StandardizeLabels:
	case e.Labels != Values:
		return errors.New("data.standardize_labels is for the labels of a regression; remove it")
	default:
		e.LabelScale, err = newLabelScale(ctx, train, r.IgnoredLabel)
	}
	train.y.labelScale = e.LabelScale
	return err
}

// applyToTraining is fit for an encoding that was fitted to these rows before.
func (e *Encoding) applyToTraining(ctx context.Context, a *arrays, r request) (*Set, error) {
	if a.text != "" {
		return e.divideText(a.text, r)
	}
	if (a.table == nil) != (e.Table == nil) {
		return nil, errors.New("the run was trained on another kind of source")
	}
	train, err := e.apply(r.config.Train.String(), a, WithLabels, r)
	if err != nil {
		return nil, err
	}
	rows, err := e.divide(ctx, a, r)
	if err != nil {
		return nil, err
	}
	train.index = rows.kept
	return e.newSet(train, rows.held, r), nil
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

// checkOptions refuses the settings of another kind of source, which would otherwise be ignored without a word.
func (a *arrays) checkOptions(config job.Data) error {
	t := config.Table
	switch {
	case a.text == "" && config.Window+config.Stride > 0:
		return errors.New("data.window and data.stride are for a text; remove them")
	case a.table == nil && len(t.Label)+len(t.DropColumns)+len(t.TextColumns) > 0:
		return errors.New("data.label, data.drop_columns and data.text_columns are for a table; remove them")
	case (a.table != nil || a.text != "") && (config.Resize != nil || config.Augment != job.Augment{}):
		return errors.New("data.resize and data.augment are for images; remove them")
	}
	return nil
}
