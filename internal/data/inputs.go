package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// isScalable reports whether the column's values may be changed. Ids and weights would lose their meaning.
func (c *Column) isScalable() bool { return c.Input && !c.Weight && !c.isInteger() }

// statedScale returns what the job multiplies an input by.
func statedScale(config job.Data, name string) float64 {
	scale := config.Column(name).Scale
	switch {
	case scale != 0:
		return scale
	case name == job.DefaultInput:
		return config.Scale
	}
	return 1
}

// fitUnit settles what a column's values mean. The array of a table's numbers is nil for an input.
func (c *Column) fitUnit(a *array, r request) (err error) {
	switch {
	case c.Input:
		c.Scale = statedScale(r.config, c.Name)
	case !c.isFromFiles():
		c.Scale = r.config.Column(c.Name).Scale
		if c.Scale != 0 && a.Texts != nil {
			return fmt.Errorf("%s holds the names of classes, which have no scale; remove it", c.shown())
		}
		return nil
	case r.config.Column(c.Name).Scale != 0:
		return fmt.Errorf("the images of %s are in [0, 1] already; remove their scale", c.shown())
	case a.Values.DType == tensor.Uint8 && isMask(a):
		r.inform("%v: the images of %s hold only 0 and 1, so they are masks, and 1 is not divided by 255", r.config.Train, c.shown())
		c.ByteUnit = 1
	}
	if old := r.Inherited.input(c.Name); old != nil && c.Input {
		c.Scale, c.ByteUnit, c.Range, c.OnWhite = old.Scale, old.ByteUnit, old.Range, old.OnWhite
	}
	if c.Weight && c.Scale != 1 {
		return fmt.Errorf("%s is a weight too, so it cannot be scaled; give the weights an array or a column of their own", c.shown())
	}
	if a == nil {
		return nil
	}
	if !source.IsNoise(r.config.Train) {
		if err := c.matchRange(a); err != nil {
			return err
		}
	}
	c.ByteUnit = cmp.Or(c.ByteUnit, a.byteUnit())
	if c.isScalable() && c.ByteUnit == 1 && c.Scale == 1 && r.config.Scale != 1 && r.config.Column(c.Name).Scale == 0 {
		r.inform("%v: data.scale is for x alone, so the bytes of %s stay as they are; data.columns can scale them", r.config.Train, c.shown())
	}
	if c.Range == nil {
		c.Range, err = a.trainingRange()
	}
	return err
}

// isMask reports whether the largest of an array's bytes is 1.
func isMask(a *array) bool {
	if a.Divided == nil {
		return slices.Max(a.Values.Data) == 1
	}
	bytes, largest := a.Elements(), 0.0
	for i, size := 0, bytes.Shape.Size(); i < size && largest <= 1; i++ {
		largest = max(largest, bytes.At(i))
	}
	return largest == 1
}

var errNoImages = errors.New("data.resize and data.augment are for images; remove them")

// fitImages decides which columns are images, and the size that each gets. They are image files, inputs with channels
// as images have them, and the leading image with all inputs of its height and width.
func (e *Encoding) fitImages(rows *rowSet, r request) error {
	shapeOf := func(c *Column) tensor.Shape { return rows.arrays[c.Name].Values.Shape[1:] }
	leader := e.leadingImage(shapeOf)
	_, err := source.AsImage(shapeOf(leader))
	switch {
	case err == nil || (r.config.Resize == nil && r.config.Augment == job.Augment{}):
	case rows.table != nil:
		return errNoImages
	case r.config.Resize != nil:
		return fmt.Errorf("data.resize %w", err)
	default:
		return fmt.Errorf("data.augment %w", err)
	}
	for _, c := range e.Columns {
		isLikeOne := hasChannels(shapeOf(c)) || haveSamePixels(shapeOf(c), shapeOf(leader))
		c.Image = c.isFromFiles() || (c == leader && len(shapeOf(c)) >= 2) || (c.isScalable() && isLikeOne)
		c.Resize = r.config.Column(c.Name).Resize
		if c.Image {
			c.Resize = firstSet(c.Resize, r.config.Resize)
		}
		if old := r.Inherited.input(c.Name); old != nil && c.Input {
			c.Resize = firstSet(c.Resize, old.Resize)
		}
	}
	return nil
}

// leadingImage returns the input that is most plainly an image, and among equals x or else the first.
func (e *Encoding) leadingImage(shapeOf func(*Column) tensor.Shape) *Column {
	const fewestOnASide = 8
	evidence := func(c *Column) (points int) {
		row := shapeOf(c)
		switch {
		case hasChannels(row) || (len(row) == 2 && min(row[0], row[1]) >= fewestOnASide):
			points = 4
		case len(row) >= 2:
			points = 2
		}
		if c.Name == job.DefaultInput {
			points++
		}
		return points
	}
	return slices.MaxFunc(e.inputs(), func(a, b *Column) int { return cmp.Compare(evidence(a), evidence(b)) })
}

// hasChannels reports whether a row is height x width x the few channels of an image.
func hasChannels(row tensor.Shape) bool { return len(row) == 3 && row[2] <= 4 }

// haveSamePixels reports whether two rows have the same height and width.
func haveSamePixels(a, b []int) bool {
	return len(a) >= 2 && len(b) >= 2 && a[0] == b[0] && a[1] == b[1]
}

// fitInput completes the entry of an input.
func (e *Encoding) fitInput(ctx context.Context, c *splitColumn, train *Split, r request) error {
	if err := fitStandardization(ctx, c, train, e.statedStandardization(c.entry, r.config), r); err != nil {
		return err
	}
	if c.entry.Standardize == nil {
		if err := checkNarrowing(ctx, c, train); err != nil {
			return err
		}
	}
	if !c.entry.Target {
		return nil
	}
	if err := c.entry.fitAsOwnTarget(r.need(c.entry.Name)); err != nil || c.entry.Labels != Probabilities {
		return err
	}
	return checkUnitRange(ctx, c, train)
}

// checkUnitRange refuses an input that a loss takes as labels from 0 to 1, if it leaves that range. The loss would fall without end.
func checkUnitRange(ctx context.Context, c *splitColumn, train *Split) error {
	row := 0
	return c.eachWide(train.sourceRows, func(values []float64) error {
		at := slices.IndexFunc(values, func(value float64) bool { return !isInUnitRange(value) })
		if at >= 0 {
			return fmt.Errorf("row %d (counted from 0) has %.8g in %s, and its loss takes labels from 0 to 1; "+
				"scale it into that range, as data.scale: 0.00392 does bytes, or use a loss such as mse",
				train.FileRow(train.sourceRow(row)), values[at], c.entry.shown())
		}
		row++
		return ctx.Err()
	})
}

// statedStandardization returns what the job asks for an input, or nil. A mean or an axis under data.standardize is x's.
func (e *Encoding) statedStandardization(c *Column, config job.Data) *job.Standardize {
	stated, general := config.Column(c.Name), config.Standardize
	switch {
	case stated.StatesStandardize:
		return stated.Standardize
	case general == nil:
		return nil
	case c.Name == job.DefaultInput && general.Mean != nil:
		return general
	case !c.isScalable() && slices.ContainsFunc(e.Columns, (*Column).isScalable): // with none, the key is refused
		return nil
	case c.Name == job.DefaultInput || e.Column(job.DefaultInput) == nil:
		return general
	case general.Mean == nil:
		return &job.Standardize{Axis: -1, Robust: general.Robust}
	}
	return nil
}

// fitStandardization measures the training rows, unless the job states the values or the model has its own.
func fitStandardization(ctx context.Context, c *splitColumn, train *Split, wanted *job.Standardize, r request) (err error) {
	entry, old := c.entry, r.Inherited.input(c.entry.Name)
	switch {
	case wanted != nil && entry.Weight:
		return fmt.Errorf("%s is a weight too, so it cannot be standardized; give the weights an array or a column of their own", entry.shown())
	case wanted != nil && (old == nil || wanted.Mean != nil):
		entry.Standardize, err = newStandardization(ctx, *wanted, c, train)
		if err != nil && entry.Name != job.DefaultInput {
			err = fmt.Errorf("%s: %w", entry.shown(), err)
		}
	case old != nil && old.Standardize != nil:
		entry.Standardize = old.Standardize
		if c.row.Shape.Size() == old.Type().Shape.Size() {
			entry.Standardize = entry.Standardize.on(c.row.Shape)
		}
		if entry.Standardize.check(c.row) != nil {
			return fmt.Errorf("a row has %s %v, but the model's means are for rows of %v", entry.shown(), c.row.Shape, old.Type().Shape)
		}
	case wanted != nil:
		r.inform("%s: %s is not standardized, since the model of train.init was trained without that", train.Name, entry.shown())
	}
	return err
}

// fitAsOwnTarget describes an input as the loss sees it, which is as the model does.
func (c *Column) fitAsOwnTarget(need Need) error {
	isCategories := len(c.Fields) == 1 && c.Fields[0].Kind == table.Text
	if isCategories {
		c.Classes, c.MatchCase = c.Fields[0].Categories, c.Fields[0].MatchCase
	}
	switch {
	case c.isInteger():
		c.Labels = ClassNumbers
	case isCategories:
		c.Labels = OneHot
	case need.Unit && c.Standardize != nil:
		return &job.ColumnError{Column: c.Name, Err: fmt.Errorf("%s is standardized, and its loss takes labels from 0 to 1; "+
			"stop standardizing it, or use a loss such as mse", c.shown())}
	case need.Unit: // its outputs may be logits, which have no unit to restore
		c.Labels = Probabilities
	case c.Scale <= 0:
		return fmt.Errorf("%s is a target too, so its scale must be above 0", c.shown())
	default:
		c.Labels = Values
		c.LabelScale = c.inverse()
	}
	if c.LabelScale != nil && need.IgnoredLabel != "" {
		return &job.ColumnError{Column: c.Name, Err: fmt.Errorf("%s is scaled or standardized as an input, "+
			"so ignore_label could not tell its values; remove one of them", c.shown())}
	}
	return nil
}
