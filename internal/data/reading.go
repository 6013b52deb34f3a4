package data

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
)

// Reading holds what was decided while the training source's files were read, so that later files are read alike.
type Reading struct {
	// MatchCase keeps classes apart whose names differ only in letter case. A table has its own.
	MatchCase bool `json:"match_case,omitempty"`
	// Range is that of the training rows, if they are arrays that could be images.
	Range *Range `json:"range,omitempty"`
	// BytesOnWhite says that image files get 8 bits a channel, and white for all that is transparent.
	BytesOnWhite bool `json:"bytes_on_white,omitempty"`
}

// migrateReading records what a model of version 1 has learned to expect of images.
func (e *Encoding) migrateReading() {
	e.Reading.BytesOnWhite = e.Table == nil && !e.Text
	// Version 1 stored no range. That of floats shows only in what was done to bring them near 1.
	level := 1 / e.Scale
	if s := e.Standardize; s != nil {
		level *= slices.Max(s.Mean) + slices.Max(s.Std)
	}
	switch {
	case e.ByteUnit == whiteByte:
		e.Reading.Range = &Range{High: 1}
	case e.ByteUnit == 1:
		e.Reading.Range = &Range{High: whiteByte, Whole: true}
	case len(e.X.Shape) > 1 && level >= beyondUnit && level <= 1.5*whiteByte:
		e.Reading.Range = &Range{High: whiteByte}
	}
}

// matchesCase reports whether classes whose names differ only in letter case are different classes.
func (e *Encoding) matchesCase() bool {
	if e.Table != nil {
		return e.Table.Labels[0].MatchCase
	}
	return e.Reading.MatchCase
}

// settle records what later sources must agree with, and makes the source's other splits agree with it.
func (c contents) settle(r request) (err error) {
	if r.trained != nil {
		return matchRanges(c.each(), r.trained.Reading.Range, r.trained.ByteUnit, r)
	}
	a := c.train
	if a == nil || a.x == nil {
		return nil
	}
	if err := checkLongLabels(a.y); err != nil {
		return err
	}
	if a.reading.MatchCase, err = vocabulary.MatchCase(a.classes, r.config.MatchCase); err != nil {
		return fmt.Errorf("the classes %w", err)
	}
	if a.reading.Range, err = a.trainingRange(); err != nil {
		return err
	}
	return matchRanges(c.each()[1:], a.reading.Range, a.byteUnit(), r)
}

// Dialect says how a text file or a table is written, as the keys of data with these names do. What is zero is not stated.
type Dialect struct {
	Encoding, Separator, Decimal string
	Header                       *bool
}

// forNewRows returns the request for a source that is not the job's. What the job says of its own files may not
// hold for this one, so it only settles doubts. The stated dialect is binding.
func (r request) forNewRows(use Use, stated Dialect) request {
	r.newRows = true
	r.predicts = use == WithoutLabels
	r.usual = r.config.Table
	r.config.Encoding = cmp.Or(stated.Encoding, r.config.Encoding)
	r.config.Table.Separator = stated.Separator
	r.config.Table.Decimal = stated.Decimal
	r.config.Table.Header = stated.Header
	return r
}

// readsAsVersion1 reports whether path is the data of a run that began with version 1 of the encoding. Its checkpoints
// know their rows by a checksum, so those files must give the same bytes as they did then.
func (r request) readsAsVersion1(path string) bool {
	if r.trained == nil || !r.trained.BeganWithVersion1() {
		return false
	}
	source := job.Source{Path: path}
	return r.own || (r.newRows && (source.IsSame(r.config.Train) || source.IsSame(r.config.Test)))
}
