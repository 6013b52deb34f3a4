// Package table reads CSV and TSV files as people save them. Parse finds the rows and columns,
// Fit decides what each column is, and the Schema that it returns turns any such table into numbers.
package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
)

// Inform is told what was guessed or left out.
type Inform = func(format string, args ...any)

// Table is the rows of a file. It holds the text, and where each cell starts in it.
type Table struct {
	scanner
	// starts has width offsets for each row. A field that a row lacks starts at the end of the text.
	starts []uint32
	width  int
	// columns lacks those that have neither a name nor a value.
	columns []column
	header  bool
	decimal string
}

type column struct {
	// name is the position, counted from 1, if the header gives none.
	name  string
	named bool
	field int
	profile
}

// Rows returns the number of rows, which is at least 1.
func (t *Table) Rows() int { return len(t.starts) / t.width }

// Columns returns the number of columns.
func (t *Table) Columns() int { return len(t.columns) }

func (t *Table) cell(row, field int) string {
	value, _, _ := t.field(int(t.starts[row*t.width+field])) // Parse has seen that it is well-formed
	return value
}

func (t *Table) lineOf(row int) int { return t.line(int(t.starts[row*t.width])) }

// Parse reads text whose lines end in \n. If the table is to fit a schema, known helps to tell its header.
func Parse(text string, options job.Table, known *Schema, inform Inform) (*Table, error) {
	s, begin := newScanner(text, options.Separator)
	records, malformed := s.sample(begin)
	if len(records) == 0 {
		return nil, errors.Join(malformed, errNoRows)
	}
	top := newTop(s, records, known)
	names, first, err := top.findHeader(options.Header)
	switch {
	case malformed != nil:
		return nil, malformed
	case err != nil:
		return nil, err
	case first == len(records):
		return nil, errNoRows
	}
	t := &Table{scanner: s, width: max(top.width, len(names)), header: names != nil, decimal: options.Decimal}
	var header record
	titles := first
	if t.header {
		titles, header = first-1, records[first-1]
	} else {
		inform("there is no header, so the columns are called 1, 2 and so on")
	}
	if titles > 0 {
		inform("the table starts on line %d; what is above it is left out", s.line(records[titles].start()))
	}
	if err := t.readRows(records[first].start(), header, inform); err != nil {
		return nil, err
	}
	t.describeColumns(names)
	return t, nil
}

var errNoRows = errors.New("the table has no rows")

// mostFooterRows is how many totals and notes may follow the rows.
const mostFooterRows = 20

func (t *Table) readRows(at int, header record, inform Inform) (err error) {
	var r record
	var odd []record // rows with too few or too many fields, which only a footer may be
	for comments := 0; len(odd) <= mostFooterRows; {
		if at, err = t.next(at, &r); err != nil {
			return err
		}
		if len(r.cells) == 0 {
			break
		}
		misfit := r.fields < t.width || len(r.cells) > t.width
		switch {
		case slices.Equal(r.cells, header.cells): // files that were joined end to end
			continue
		case r.isComment() && (misfit || len(r.cells) == 1) && t.width > 1 && !isAmong(missingWords, r.cells[0]):
			if comments++; comments == 1 {
				inform("line %d and any others like it are left out as comments", t.line(r.start()))
			}
			continue
		case len(r.cells) > t.width || (misfit && (header.fields == 0 || len(r.cells) == 1)):
			odd = append(odd, record{starts: []uint32{r.starts[0]}, fields: max(len(r.cells), min(r.fields, t.width-1))})
		}
		t.starts = append(t.starts, r.starts[:min(r.fields, t.width)]...)
		for range t.width - r.fields {
			t.starts = append(t.starts, uint32(len(t.text)))
		}
		if len(t.starts) > len(t.text)+mostFooterRows*t.width { // short rows must not multiply the memory
			odd = append(odd, record{starts: r.starts, fields: r.fields})
			break
		}
	}
	if len(t.starts) == 0 {
		return errNoRows
	}
	rows := t.Rows()
	for rows > max(1, t.Rows()-mostFooterRows) && len(r.cells) == 0 && t.isFooter(rows-1) {
		rows--
	}
	if len(odd) > 0 && odd[0].starts[0] <= t.starts[(rows-1)*t.width] {
		return fmt.Errorf("line %d has %d fields, but the table has %d columns; correct it, quote the values that contain %q, or set data.separator",
			t.line(odd[0].start()), odd[0].fields, t.width, t.separator)
	}
	if rows < t.Rows() {
		inform("line %d and what follows it are left out as totals or notes", t.lineOf(rows))
	}
	t.starts = t.starts[:rows*t.width]
	return nil
}

var totalWord = regexp.MustCompile(`^(?i:(grand |sub-?)?total(s|e|es|t)?|totaal|sum(me|ma|a)?|gesamt(summe)?|average|mean)( \(.*\))? ?:?$`)

// isFooter reports whether a row is a total, or a note on a line of its own, rather than data.
func (t *Table) isFooter(row int) bool {
	var filled []int
	for field := range t.width {
		if t.cell(row, field) != "" {
			filled = append(filled, field)
		}
	}
	if len(filled) == 0 || t.width == 1 {
		return false
	}
	first := t.cell(row, filled[0])
	for above := range row {
		if strings.EqualFold(t.cell(above, filled[0]), first) {
			return false
		}
	}
	if totalWord.MatchString(first) {
		return true
	}
	// The words of a note may hold the separator, but a row with a gap is no note.
	isNumber := func(field int) bool { return parseNumber(t.cell(row, field)).valid != 0 }
	cutOff := int(t.starts[(row+1)*t.width-1]) == len(t.text)
	return !slices.ContainsFunc(filled, isNumber) && strings.ContainsAny(first, " :`") && (len(filled) == 1 || cutOff)
}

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
	seen := map[string]int{}
	for field, p := range profiles {
		c := column{field: field, profile: p}
		if field < len(names) && !pandasIndex.MatchString(names[field]) {
			c.name = vocabulary.Tidy(names[field])
		}
		if c.named = c.name != ""; !c.named && !filled[field] {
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
