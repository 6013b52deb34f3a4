package table

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// wayAround returns the way out of a missing value, besides filling it in, in a column that a job reads under that name.
func wayAround(name string) string {
	switch name {
	case job.DefaultInput:
		return "or list the column in data.drop_columns"
	case job.DefaultTarget:
		return "or choose another column with data.label"
	}
	return "or have the job read another column"
}

// Rewind forgets the memory of the values that were read, before they are read anew.
func (t *Table) Rewind() { t.valueBytes = 0 }

// reserve counts the memory of that many values for each row.
func (t *Table) reserve(values, bytesEach int) error {
	t.valueBytes += int64(t.Rows()) * int64(values*bytesEach)
	return t.admit(0)
}

// ReadInputs returns a value for each row and each column that a name stands for: its number, or its category's. A category
// that training did not see gets the number after the last.
func (s *Schema) ReadInputs(t *Table, name string, columns []Column, dtype tensor.DType, inform Inform) (*tensor.Tensor, error) {
	readers, err := s.readers(t, columns, wayAround(name))
	if err != nil {
		return nil, err
	}
	if err := t.reserve(len(readers), dtype.Size()); err != nil {
		return nil, err
	}
	values, err := readAll(t, readers, dtype)
	for _, r := range readers {
		if err == nil && r.unseen > 0 {
			inform("column %.60q has a category that training did not see in %d rows, such as %.40q on line %d; "+
				"those count as none of the known ones", r.name, r.unseen, t.cell(r.firstUnseen, r.field), t.lineOf(r.firstUnseen))
		}
	}
	return values, err
}

// ReadLabels returns a value for each row and each column that a name stands for. For text, that is an index into spellings.
func (s *Schema) ReadLabels(t *Table, name string, columns []Column) (values *tensor.Tensor, spellings []string, err error) {
	readers, err := s.readers(t, columns, wayAround(name))
	if err != nil {
		return nil, nil, err
	}
	if err := t.reserve(len(readers), tensor.Float64.Size()); err != nil {
		return nil, nil, err
	}
	readers[0].collects = true
	readers[0].admit = func(bytes int64) error { return t.admit(max(bytes-t.categoryBytes, 0)) }
	values, err = readAll(t, readers, tensor.Float64)
	return values, readers[0].spellings, err
}

// AtRow adds to an error which of a column's cells it is about.
type AtRow = func(row int, err error) error

// ReadPaths returns a column's cells, of which only those of blank rows are empty. They share the table's memory.
func (s *Schema) ReadPaths(t *Table, c Column) (cells []string, atRow AtRow, err error) {
	i, err := s.locate(t, vocabulary.NewIndex(t.names(), false), c)
	if err != nil {
		return nil, nil, err
	}
	const bytesPerPath = 256 // itself in full, and its image's header
	if err := t.reserve(1, bytesPerPath); err != nil {
		return nil, nil, err
	}
	atRow = func(row int, err error) error { return t.errorAt(row, t.columns[i], err) }
	cells = make([]string, t.Rows())
	for row := range cells {
		cells[row] = t.cell(row, t.columns[i].field)
		_, isBlank := slices.BinarySearch(t.blank, row)
		if cells[row] == "" && !isBlank {
			return nil, nil, atRow(row, errors.New("the image's path is missing; fill it in, or remove the row"))
		}
	}
	if len(t.blank) == len(cells) {
		return nil, nil, errNoRows
	}
	return cells, atRow, nil
}

// readAll leaves zeros in the blank rows.
func readAll(t *Table, readers []*reader, dtype tensor.DType) (*tensor.Tensor, error) {
	values := tensor.New(dtype, tensor.Shape{t.Rows(), len(readers)})
	blank := t.blank
	for row := range t.Rows() {
		if len(blank) > 0 && blank[0] == row {
			blank = blank[1:]
			continue
		}
		for i, r := range readers {
			value, err := r.read(row, t.cell(row, r.field))
			if err != nil {
				return nil, t.errorAt(row, r.column, err)
			}
			values.Set(row*len(readers)+i, value)
		}
	}
	return values, nil
}

func (t *Table) errorAt(row int, c column, err error) error {
	return fmt.Errorf("line %d (row %d of the data), column %.60q: %w", t.lineOf(row), row+1, c.name, err)
}

func (s *Schema) readers(t *Table, wanted []Column, otherwise string) ([]*reader, error) {
	index := vocabulary.NewIndex(t.names(), false)
	evidence := t.evidence()
	sameDialect := s.sharesDialect(t, evidence)
	taken := map[int]bool{}
	var readers []*reader
	for _, c := range wanted {
		i, err := s.locate(t, index, c)
		if err == nil && taken[i] {
			err = fmt.Errorf("the table has no column %.60q, which the model was trained with", c.Name)
		}
		if err != nil {
			return nil, err
		}
		taken[i] = true
		r := &reader{column: t.columns[i], otherwise: otherwise}
		var usual usualMark
		if t.options.Known != nil {
			usual = usualMark{mark: markOf(cmp.Or(c.Decimal, t.options.Usual.Decimal)), holds: sameDialect}
		}
		if c.Kind == Text {
			r.index, r.known, r.beyond = vocabulary.NewIndex(c.Categories, c.MatchCase), map[string]int{}, max(len(c.Categories), 1)
		} else if r.mark, err = t.decimalMark(r.column, evidence, usual); err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	return readers, nil
}

// locate finds a column by its name if both tables have names, and otherwise by its position.
func (s *Schema) locate(t *Table, index vocabulary.Index, c Column) (int, error) {
	if s.Header && t.header {
		if i, ok := findColumn(index, c.Name); ok && (t.columns[i].name == c.Name || !s.hasColumn(t.columns[i].name)) {
			return i, nil
		}
		if i := c.Position - 1; i < len(t.columns) && !t.columns[i].named && c.Name == strconv.Itoa(c.Position) {
			return i, nil
		}
		return 0, fmt.Errorf("the table has no column %.60q, which the model was trained with%s", c.Name, suggest.Choices(c.Name, t.names()))
	}
	before := func(columns []Column) (count int) {
		for _, other := range columns {
			if other.Position < c.Position {
				count++
			}
		}
		return count
	}
	isLabel := slices.ContainsFunc(s.Labels, func(label Column) bool { return label.Position == c.Position })
	i := -1
	switch width := len(t.columns); {
	case width == s.Width:
		i = c.Position - 1
	case isLabel:
	case width == s.Width-len(s.Labels):
		i = c.Position - 1 - before(s.Labels)
	case width == len(s.Inputs):
		i = before(s.Inputs)
	}
	if i < 0 || i >= len(t.columns) {
		return 0, fmt.Errorf("the table has %d columns and the training table had %d, and without a header in both they are matched by position",
			len(t.columns), s.Width)
	}
	return i, nil
}

// findColumn allows for the # that a name loses when it comes first, where it is taken to start a comment.
func findColumn(index vocabulary.Index, name string) (position int, found bool) {
	for _, spelling := range []string{name, "#" + name, "# " + name, strings.TrimPrefix(name, "#")} {
		if position, found = index.Find(spelling); found && spelling != "" {
			return position, true
		}
	}
	return 0, false
}

func (s *Schema) hasColumn(name string) bool {
	isNamed := func(c Column) bool { return c.Name == name }
	return slices.ContainsFunc(s.Inputs, isNamed) || slices.ContainsFunc(s.Labels, isNamed)
}

// reader turns the cells of one column into numbers.
type reader struct {
	column
	otherwise string // the way out of a missing value, besides filling it in
	mark      marks  // 0 for text

	index vocabulary.Index
	known map[string]int // by spelling
	// A reader that collects numbers each new spelling. Another gives beyond to those that index lacks.
	collects                    bool
	spellings                   []string
	beyond, unseen, firstUnseen int
	// admit is asked about the memory of the spellings that are collected, which is bytes.
	admit func(bytes int64) error
	bytes int64
}

func (r *reader) read(row int, cell string) (float64, error) {
	if r.mark == 0 {
		return r.readText(row, cell)
	}
	switch n := parseNumber(cell); {
	case n.valid&r.mark != 0 && math.Abs(n.value(r.mark)) <= math.MaxFloat32:
		return n.value(r.mark), nil
	case n.valid&r.mark != 0:
		return 0, fmt.Errorf("%.40q is too large for float32", cell)
	case n.valid != 0:
		return 0, fmt.Errorf("%.40q has another decimal mark than the rest of the column, or than data.decimal; write all numbers one way", cell)
	case isMissingNumber(cell):
		return 0, r.missing(cell)
	}
	return 0, fmt.Errorf("%.40q is not a number, but the column holds numbers; correct it, or list the column in data.text_columns to treat it as categories", cell)
}

func (r *reader) missing(cell string) error {
	if cell == "" {
		return fmt.Errorf("the value is missing; fill it in, remove the row, %s", r.otherwise)
	}
	if r.mark == 0 && !r.collects {
		return fmt.Errorf("%q is a missing value; fill it in, remove the row, or list the column in data.text_columns to make that a category", cell)
	}
	return fmt.Errorf("%q is a missing value; fill it in, remove the row, %s", cell, r.otherwise)
}

func (r *reader) readText(row int, cell string) (float64, error) {
	code, seen := r.known[cell]
	if !seen {
		var found bool
		switch code, found = r.index.Find(cell); {
		case found:
		case isAmong(missingWords, cell):
			return 0, r.missing(cell)
		case r.collects:
			r.bytes += vocabulary.Bytes(cell)
			if err := r.admit(r.bytes); err != nil {
				return 0, err
			}
			code, r.spellings = len(r.spellings), append(r.spellings, strings.Clone(cell))
		default:
			code = r.beyond
		}
		if r.collects || len(r.known) < 2*r.beyond+fewCategories { // a new table may have any number of spellings
			r.known[cell] = code
		}
	}
	if code == r.beyond && !r.collects {
		if r.unseen++; r.unseen == 1 {
			r.firstUnseen = row
		}
	}
	return float64(code), nil
}
