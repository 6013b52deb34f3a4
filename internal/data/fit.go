package data

import (
	"cmp"
	"context"
	"errors"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// newEncoding returns an encoding whose entries have only their names, uses and dtypes.
func newEncoding(needs []Need) *Encoding {
	e := &Encoding{Version: encodingVersion}
	for _, need := range needs {
		dtype := tensor.Float32
		if need.Integer {
			dtype = tensor.Int32
		}
		c := &Column{Name: need.Name, Row: Row{DType: dtype.String()}, Input: need.Input, Target: need.Target, Weight: need.Weight}
		e.Columns = append(e.Columns, c)
	}
	return e
}

// fit makes the encoding, the training split and, with a validation_split, the test split.
func fit(ctx context.Context, part *source.Part, r request) (*Set, error) {
	if err := checkSettings(part, r); err != nil {
		return nil, err
	}
	e := newEncoding(r.Needs)
	if part.Text != nil {
		return e.fitText(part.Text, r)
	}
	rows, divided, err := e.fitRows(ctx, part, r)
	if err != nil {
		return nil, err
	}
	if err := e.fitImages(rows, r); err != nil {
		return nil, err
	}
	for _, c := range e.Columns {
		if c.isLabels() {
			err = e.fitClasses(c, rows.arrays[c.Name], r)
		}
		if err != nil {
			return nil, err
		}
	}
	train, err := rows.newBareSplit(e.Columns)
	if err != nil {
		return nil, err
	}
	train.index = divided.kept
	for _, c := range train.columns {
		c.entry.Row = rowOf(c.row)
	}
	if err := cmp.Or(train.checkWeights(), e.checkAugment(r.config.Augment)); err != nil {
		return nil, err
	}
	if err := e.fitColumns(ctx, train, r); err != nil {
		return nil, err
	}
	return e.newSet(train, divided.held, r), nil
}

// fitRows reads the columns, and divides the rows.
func (e *Encoding) fitRows(ctx context.Context, part *source.Part, r request) (*rowSet, division, error) {
	from := r.config.Train
	if part.Table != nil {
		if err := e.fitTable(part.Table, r.forTable(e.Columns, r.about(from))); err != nil {
			return nil, division{}, err
		}
	}
	rows, err := e.newRowSet(from, part, e.Columns, r)
	if err != nil {
		return nil, division{}, err
	}
	// A table's categories and medians are those of the training rows, so its inputs become numbers only once those are known.
	var early, late []*Column
	for _, c := range e.Columns {
		if part.Table != nil && c.Input && !c.isFromFiles() {
			late = append(late, c)
		} else {
			early = append(early, c)
		}
	}
	if err := rows.read(ctx, part, early, r); err != nil {
		return nil, division{}, err
	}
	for _, c := range e.Columns {
		if err := c.fitUnit(rows.arrays[c.Name], r); err != nil {
			return nil, division{}, err
		}
	}
	e.fitHeldOut(rows, r)
	divided, err := e.divide(ctx, rows, r)
	if err != nil {
		return nil, division{}, err
	}
	if err := rows.fitValues(late, divided.kept, r); err != nil {
		return nil, division{}, err
	}
	return rows, divided, rows.read(ctx, part, late, r)
}

// fitColumns fits what is measured on the training rows, once they have their shapes.
func (e *Encoding) fitColumns(ctx context.Context, train *Split, r request) error {
	hasRegression := false
	for _, c := range train.columns {
		var err error
		switch {
		case c.entry.Input:
			err = e.fitInput(ctx, c, train, r)
		case c.entry.Target:
			err = fitTarget(ctx, c, train, r)
		}
		if err != nil {
			return err
		}
		c.standardize()
		c.entry.listHeaders()
		hasRegression = hasRegression || (c.entry.Labels == Values && (c.labelScale != nil || c.standardizer != nil))
	}
	if r.config.StandardizeLabels && !hasRegression {
		return errors.New("data.standardize_labels is for the labels of a regression, and leaves inputs and weights alone; remove it")
	}
	return nil
}

// applyToTraining is fit for an encoding that was fitted to these rows before.
func (e *Encoding) applyToTraining(ctx context.Context, part *source.Part, r request) (*Set, error) {
	if part.Text != nil {
		return e.divideText(part.Text, r)
	}
	if (part.Table == nil) != (e.Table == nil) {
		return nil, errors.New("the run was trained on another kind of source")
	}
	rows, err := e.readRows(ctx, r.config.Train, part, r)
	if err != nil {
		return nil, err
	}
	train, err := e.newSplit(rows, r)
	if err != nil {
		return nil, err
	}
	divided, err := e.divide(ctx, rows, r)
	if err != nil {
		return nil, err
	}
	train.index = divided.kept
	return e.newSet(train, divided.held, r), nil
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

// checkSettings refuses the settings that nothing would use, which would otherwise be ignored without a word.
func checkSettings(part *source.Part, r request) error {
	config, t := r.config, r.config.Table
	switch {
	case part.Text == nil && config.Window+config.Stride > 0:
		return errors.New("data.window and data.stride are for a text; remove them")
	case part.Table == nil && len(t.Label)+len(t.DropColumns)+len(t.TextColumns) > 0:
		return errors.New("data.label, data.drop_columns and data.text_columns are for a table; remove them")
	case part.Table == nil && t.Missing+t.DateOrder != "":
		return errors.New("data.missing and data.date_order are for a table; remove them")
	case part.Text != nil && (config.Resize != nil || config.Augment != job.Augment{}):
		return errNoImages
	}
	x := r.need(job.DefaultInput)
	statesMean := config.Standardize != nil && config.Standardize.Mean != nil
	if !x.Input && (config.Scale != 1 || statesMean) {
		return errors.New("data.scale, and a mean under data.standardize, are for x, which no layer reads; " +
			"state them for an input, as in data.columns: {NAME: {scale: 0.5}}")
	}
	for _, stated := range config.Columns {
		need := r.need(stated.Name)
		changesValues := stated.Scale != 0 || stated.Standardize != nil
		switch {
		case need.Name == "":
			names := namesOf(newEncoding(r.Needs).Columns)
			return stated.Pos.Errorf("data: columns: the job reads no %.80q%s", stated.Name, suggest.Choices(stated.Name, names))
		case changesValues && (need.Weight || need.Integer):
			return stated.Pos.Errorf("data: columns: %.80q is read as integers or as weights, which are never scaled; remove that", stated.Name)
		case !changesValues || need.Input:
		case !need.Unit || stated.Standardize != nil:
			return stated.Pos.Errorf("data: columns: %.80q is only a target, so it takes a scale only under a loss whose labels "+
				"lie from 0 to 1; data.standardize_labels standardizes those of a regression", stated.Name)
		case need.IgnoredLabel != "":
			return stated.Pos.Errorf("data: columns: %.80q is scaled, so ignore_label could not tell its values; remove one of them", stated.Name)
		}
	}
	return nil
}
