// Package table reads tables as people save them. Parse finds the rows and columns of a CSV or TSV file, and a Builder takes
// those of other formats. Fit decides which columns a job reads and as what, and a Schema turns any such table into numbers.
//
// A text goes through input.go and scan.go, which cut it into records; separator.go, header.go, rows.go and footer.go, which
// find the table among those; and loader.go, which puts the cells into a store.go for each field. cells.go reads them in bulk.
package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/share"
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
	Admit func(bytes int64) error
	// Ranks, unless it is nil, divide the values that are read, and park the cells on disk until then.
	Ranks  *share.Group
	Inform Inform
}

// The memory of a table besides its cells. A row's includes the lists of rows that splits and streams make,
// and a column's its name, profile, reader and entry in the stored encoding.
const (
	bytesPerRow    = 48
	bytesPerColumn = 2048
)

// mostRows keeps a row's index within an int32.
const mostRows = math.MaxInt32

// Table is the rows of a file.
type Table struct {
	options   Options
	separator string
	// fields has a store for each of a row's fields. Those may go on below the rows, with a footer.
	fields      []*store
	rows, width int
	// lines has the line of the file on which each row starts, or nothing if the file has no lines.
	lines store
	// blank lists in order the rows that have no values. See Options.KeepsBlankRows.
	blank []int
	short shortRows
	// used is the rows that the job reads, and dates the fields that have been read as dates.
	used  selection
	dates map[int]*dateField
	// dictionaries has the fields that have been read as text, and textKinds those that dateKind has judged.
	dictionaries map[int]dictionary
	textKinds    map[int]Kind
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
func (t *Table) Rows() int { return t.rows }

// Columns returns the number of columns.
func (t *Table) Columns() int { return len(t.columns) }

// Bytes returns the memory that the table takes, with what has been made of it.
func (t *Table) Bytes() int64 { return t.rowBytes + t.categoryBytes + t.valueBytes }

func (t *Table) admit(more int64) error { return t.options.Admit(t.Bytes() + more) }

// recount measures the rows, which no goroutine may be storing, and asks for that much more memory.
func (t *Table) recount(more int64) error {
	if t.rows > mostRows {
		return fmt.Errorf("the table has over %d rows; split it", mostRows)
	}
	t.rowBytes = int64(t.rows)*bytesPerRow + int64(t.width)*bytesPerColumn + t.lines.bytes()
	for _, s := range t.fields {
		t.rowBytes += s.bytes()
	}
	return cmp.Or(t.options.Ranks.Scratch().Err(), t.admit(more))
}

// seal ends the filling of the stores.
func (t *Table) seal() error {
	t.lines.seal()
	for _, s := range t.fields {
		s.seal()
	}
	return t.recount(0)
}

// cell spells a number anew with each call, so it is for messages and samples. See cells.go for all rows.
func (t *Table) cell(row, field int) string { return t.fields[field].cell(row) }

// lineOf returns 0 if the file has no lines.
func (t *Table) lineOf(row int) int {
	if row >= t.lines.rows {
		return 0
	}
	return int(t.lines.number(row).withPoint)
}

// place names a row in a message.
func (t *Table) place(row int) string {
	if t.lineOf(row) == 0 {
		return fmt.Sprintf("row %d", row+1)
	}
	return fmt.Sprintf("line %d (row %d of the data)", t.lineOf(row), row+1)
}

// Parse reads a text whose lines end in \n, in one pass and without holding it.
func Parse(text io.Reader, options Options) (*Table, error) {
	in, err := newInput(text, options.Admit)
	if err != nil {
		return nil, err
	}
	top, err := readTop(in, options)
	if err != nil {
		return nil, err
	}
	h, err := top.findHead()
	if err != nil {
		return nil, err
	}
	t := newTable(top, h)
	in.admit = t.admit
	if err := t.readRows(newRowScanner(in, h.end, t.separator), top, h); err != nil {
		return nil, err
	}
	return t, nil
}

func newTable(top top, h head) *Table {
	return &Table{
		options: top.options, separator: top.separator,
		header: h.hasHeader, width: max(top.width, len(h.names)),
	}
}

var errNoRows = errors.New("the table has no rows")

// pandasIndex is what pandas calls a column that it read without a name.
var pandasIndex = regexp.MustCompile(`^(?i)unnamed: \d+(\.\d+)*$`)

func (t *Table) describeColumns(names []string) {
	profiles, filled := make([]profile, t.width), make([]bool, t.width)
	_ = inParallel(t.width, 0, func(field int, _ []float64) error {
		profiles[field], filled[field] = t.fields[field].profile(t.rows)
		return nil
	})
	// Columns that are matched by position must not close up over an empty one.
	known := t.options.Known
	keepsEmpty := known != nil && !t.header && t.width == known.Width
	for field, p := range profiles {
		c := column{field: field, profile: p}
		if field < len(names) && !pandasIndex.MatchString(names[field]) {
			c.name = vocabulary.Tidy(names[field])
		}
		c.named = c.name != ""
		if !c.named && !filled[field] && !keepsEmpty && t.fields[field].unreadable == nil {
			continue
		}
		if !c.named {
			c.name = strconv.Itoa(len(t.columns) + 1)
		}
		t.columns = append(t.columns, c)
	}
	t.numberRepeatedNames()
}

// numberRepeatedNames turns a second a into a.1, as pandas does, or into a.2 if the header has an a.1 of its own.
func (t *Table) numberRepeatedNames() {
	isTaken := map[string]bool{}
	for _, c := range t.columns {
		isTaken[c.name] = true
	}
	nextNumber := map[string]int{}
	for i, c := range t.columns {
		if !c.named {
			continue
		}
		number := nextNumber[c.name]
		if number > 0 {
			for isTaken[fmt.Sprint(c.name, ".", number)] {
				number++
			}
			t.columns[i].name = fmt.Sprint(c.name, ".", number)
		}
		nextNumber[c.name] = number + 1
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
