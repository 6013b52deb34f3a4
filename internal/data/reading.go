package data

import (
	"cmp"
	"os"

	"github.com/trainhost/trainhost/internal/job"
)

// Reading holds what was decided while the training source's files were read, so that later files are read alike.
type Reading struct {
	// MatchCase says that classes whose names differ only in letter case are different classes.
	MatchCase bool `json:"match_case,omitempty"`
	// Version1 says that the training files were read as version 1 of the encoding read them. Its checkpoints
	// identify their rows by a checksum, so the run's own files must still give the same bytes.
	Version1 bool `json:"version_1,omitempty"`
}

// migrateReading records how an encoding of version 1 had its files read.
func (e *Encoding) migrateReading() { e.Reading.Version1 = true }

// Dialect says how a text file or a table is written, as the keys of data with these names do. What is zero is not stated.
type Dialect struct {
	Encoding, Separator, Decimal string
	Header                       *bool
}

// forNewRows returns the request for a source that is not the job's. What the job says of its own files may not
// hold for this one, so it only settles doubts. The stated dialect is binding.
func (r request) forNewRows(use Use, stated Dialect) request {
	r.predicts = use == WithoutLabels
	r.usual = r.config.Table
	r.config.Encoding = cmp.Or(stated.Encoding, r.config.Encoding)
	r.config.Table.Separator = stated.Separator
	r.config.Table.Decimal = stated.Decimal
	r.config.Table.Header = stated.Header
	return r
}

// isVersion1 reports whether the rows are for a model that was trained on files as version 1 read them.
func (r request) isVersion1() bool { return r.trained != nil && r.trained.Reading.Version1 }

// namesFile reports whether source is the file at path.
func namesFile(source job.Source, path string) bool {
	named, errNamed := os.Stat(source.Path)
	given, errGiven := os.Stat(path)
	return errNamed == nil && errGiven == nil && os.SameFile(named, given)
}
