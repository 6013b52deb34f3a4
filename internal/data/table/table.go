// Package table reads CSV and TSV files as people save them. Parse finds the rows and columns,
// Fit decides which of them a job reads and as what, and a Schema turns any such table into numbers.
package table

import (
	"errors"
	"regexp"
	"strconv"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
)

// Inform is told what was guessed or left out.
type Inform = func(format string, args ...any)

// Options say how to read a table.
type Options struct {
	// Table has what the user stated about this file, and Usual what was stated about the training table.
	job.Table
	Usual job.Table
	// MatchCase is data.match_case.
	MatchCase *bool
	// Known is the schema that the table should fit, or nil.
	Known *Schema
	// KeepsBlankRows keeps the rows without values that have others below them.
	KeepsBlankRows bool
	// Version1 finds the rows that version 1 of the stored encoding found, which left out more and refused less.
	Version1 bool
	// Admit is asked before an allocation, about all the memory that is then in use.
	Admit  func(bytes int64) error
	Inform Inform
}

// Table is the rows of a file.
type Table struct {
	options   Options
	separator string
	// text has the cells end to end. starts has width offsets into it for each row, and then its length.
	text   []byte
	starts []uint32
	width  int
	// lines has the line of the file on which each row starts, and cutOff whether it has too few fields.
	lines  []uint32
	cutOff []bool
	blank  []int
	// used is the rows that the job reads, and dates the fields that have been read as dates.
	used  selection
	dates map[int]*dateField
	// columns lacks those that have neither a name nor a value.
	columns []column
	header  bool
	// nameIndex is made when a column is first looked for.
	nameIndex *vocabulary.Index
	// These are the memory of the rows, of the categories that were fitted to them, and of the values that were read.
	rowBytes, categoryBytes, valueBytes int64
}

type column struct {
	// name is the position, counted from 1, if the header gives none.
	name  string
	named bool
	field int
	profile
}

// Rows returns the number of rows, which is at least 1.
func (t *Table) Rows() int { return len(t.lines) }

// Columns returns the number of columns.
func (t *Table) Columns() int { return len(t.columns) }

// Blank lists in order the rows that have no values. See Options.KeepsBlankRows.
func (t *Table) Blank() []int { return t.blank }

// Bytes returns the memory that the table takes, with what has been made of it.
func (t *Table) Bytes() int64 { return t.rowBytes + t.categoryBytes + t.valueBytes }

func (t *Table) admit(more int64) error { return t.options.Admit(t.Bytes() + more) }

// cell shares the memory of the whole text, so a string that outlives the table must be cloned.
func (t *Table) cell(row, field int) string {
	at := row*t.width + field
	cell := t.text[t.starts[at]:t.starts[at+1]]
	return unsafe.String(unsafe.SliceData(cell), len(cell))
}

func (t *Table) lineOf(row int) int { return int(t.lines[row]) }

// Parse reads text whose lines end in \n. It keeps the text's memory, and overwrites it.
func Parse(text []byte, options Options) (*Table, error) {
	top, err := readTop(text, options)
	if err != nil {
		return nil, err
	}
	if len(top.records) == 0 {
		return nil, errNoRows
	}
	at, first, err := top.findHeader()
	if err != nil {
		return nil, err
	}
	for _, r := range top.records[:first] {
		if err := top.checkQuotes(r); err != nil {
			return nil, err
		}
	}
	if first == len(top.records) {
		return nil, errNoRows
	}
	t := &Table{options: options, separator: top.separator, header: at >= 0}
	var names []string
	var header record
	titles := first
	if t.header {
		titles, header = at, top.records[at]
		if names, err = top.names(at); err != nil {
			return nil, err
		}
	} else {
		options.Inform("there is no header, so the columns are called 1, 2 and so on")
	}
	if titles > 0 {
		options.Inform("the table starts on line %d; what is above it is left out", top.records[titles].line)
	}
	t.width = max(top.width, len(names))
	if err := t.readRows(text, top, header, top.records[first]); err != nil {
		return nil, err
	}
	t.describeColumns(names)
	return t, nil
}

var errNoRows = errors.New("the table has no rows")

// pandasIndex is what pandas calls a column that it read without a name.
var pandasIndex = regexp.MustCompile(`^(?i)unnamed: \d+(\.\d+)*$`)

func (t *Table) describeColumns(names []string) {
	profiles, filled := make([]profile, t.width), make([]bool, t.width)
	for row := range t.Rows() {
		for field := range profiles {
			if cell := t.cell(row, field); cell != "" {
				profiles[field].add(cell)
				filled[field] = true
			}
		}
	}
	// Columns that are matched by position must not close up over an empty one.
	known := t.options.Known
	keepsEmpty := known != nil && !t.header && t.width == known.Width
	seen := map[string]int{}
	for field, p := range profiles {
		c := column{field: field, profile: p}
		if field < len(names) && !pandasIndex.MatchString(names[field]) {
			c.name = vocabulary.Tidy(names[field])
		}
		if c.named = c.name != ""; !c.named && !filled[field] && !keepsEmpty {
			continue
		}
		if !c.named {
			c.name = strconv.Itoa(len(t.columns) + 1)
		} else if seen[c.name]++; seen[c.name] > 1 {
			c.name += "." + strconv.Itoa(seen[c.name]-1)
		}
		t.columns = append(t.columns, c)
	}
}

// names returns each column's name. Among named columns, one without a name must not pass for a column called 1.
func (t *Table) names() []string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		if c.named {
			names[i] = c.name
		}
	}
	return names
}
