package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Rewind forgets the memory of the values that were read, before they are read anew.
func (t *Table) Rewind() { t.valueBytes = 0 }

// reserve counts the memory of that many values for each used row.
func (t *Table) reserve(values, bytesEach int) error {
	t.valueBytes += int64(t.UsedRows()) * int64(values*bytesEach)
	return t.admit(0)
}

// ReadInputs returns for each used row the values of the columns that a name stands for, as their Spans describe them.
// A category that training did not see gets the number after the last.
func (s *Schema) ReadInputs(t *Table, name string, columns []Column, dtype tensor.DType, inform Inform) (Values, error) {
	readers, err := s.readers(t, columns)
	if err != nil {
		return Values{}, err
	}
	for _, r := range readers {
		r.numberCategories()
	}
	e := encoder{table: t, name: name, readers: readers, width: len(Spans(columns)), fills: t.options.Missing != job.RefuseMissing}
	values, err := e.encode(dtype)
	if err != nil {
		return Values{}, err
	}
	reportGaps(readers, inform)
	for _, r := range readers {
		r.reportUnseen(inform)
	}
	return values, nil
}

func (r *reader) reportUnseen(inform Inform) {
	t, unknown := r.table, float64(r.fitted.UnknownCategory())
	if !slices.Contains(r.textValues, unknown) {
		return
	}
	rows, first := 0, 0
	_ = r.eachValue(func(row int, category float64) { // a text has no errors
		if category == unknown {
			if rows == 0 {
				first = t.fileRow(row)
			}
			rows++
		}
	})
	// A pooled column is expected to have some.
	if rows == 0 || (r.fitted.Pooled && (t.options.Known == nil || 2*rows < t.UsedRows())) {
		return
	}
	place := fmt.Sprintf("line %d", t.lineOf(first))
	if t.lineOf(first) == 0 {
		place = t.place(first)
	}
	inform("column %.60q has a category that training did not see in %s, such as %.40q on %s; those count as none of the known ones",
		r.name, english.Plural(rows, "row", ""), t.cell(first, r.field), place)
}

// ReadNumbers returns the values of each of some columns of numbers in the used rows. A gap is NaN.
// The caller bounds their count, since they are not charged to the table's memory.
func (s *Schema) ReadNumbers(t *Table, columns []Column) ([][]float64, error) {
	readers, err := s.readers(t, columns)
	if err != nil {
		return nil, err
	}
	values := make([][]float64, len(readers))
	for i, r := range readers {
		values[i] = make([]float64, t.UsedRows())
		if err := r.read(0, values[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// ReadLabels returns a value for each used row and each column that a name stands for. For text, that is an index into spellings.
func (s *Schema) ReadLabels(t *Table, name string, columns []Column) (values Values, spellings []string, err error) {
	readers, err := s.readers(t, columns)
	if err != nil {
		return Values{}, nil, err
	}
	if columns[0].Kind == Text {
		if spellings, err = readers[0].collectSpellings(); err != nil {
			return Values{}, nil, err
		}
	}
	e := encoder{table: t, name: name, readers: readers, width: len(readers)}
	values, err = e.encode(tensor.Float64)
	return values, spellings, err
}

// collectSpellings returns those of the used rows as they come, and has each text read as its index among them.
func (r *reader) collectSpellings() (spellings []string, err error) {
	t := r.table
	isCollected := make([]bool, len(r.textValues))
	var bytes int64
	for row := range t.UsedRows() {
		code := r.texts.code(t.fileRow(row))
		if isCollected[code] || math.IsNaN(r.textValues[code]) {
			continue
		}
		bytes += vocabulary.Bytes(r.texts.spellings[code])
		if err := t.admit(max(bytes-t.categoryBytes, 0)); err != nil {
			return nil, t.errorAt(t.fileRow(row), r.column, err)
		}
		isCollected[code] = true
		r.textValues[code] = float64(len(spellings))
		spellings = append(spellings, strings.Clone(r.texts.spellings[code]))
	}
	return spellings, nil
}

// AtRow adds to an error which of a column's cells it is about.
type AtRow = func(row int, err error) error

// ReadPaths returns a column's cells in the used rows, of which only those of skipped rows are empty.
func (s *Schema) ReadPaths(t *Table, c Column) (cells []string, atRow AtRow, err error) {
	i, err := s.locate(t, t.index(), c)
	if err != nil {
		return nil, nil, err
	}
	const bytesPerPath = 256 // itself in full, and its image's header
	if err := t.reserve(1, bytesPerPath); err != nil {
		return nil, nil, err
	}
	atRow = func(row int, err error) error { return t.errorAt(t.fileRow(row), t.columns[i], err) }
	cells = make([]string, t.UsedRows())
	for row := range cells {
		if t.isSkipped(row) {
			continue
		}
		cells[row] = t.cell(t.fileRow(row), t.columns[i].field)
		if cells[row] == "" {
			return nil, nil, atRow(row, errors.New("the image's path is missing; fill it in, or remove the row"))
		}
	}
	if len(t.Skipped()) == len(cells) {
		return nil, nil, errNoRows
	}
	return cells, atRow, nil
}

func (t *Table) isSkipped(row int) bool {
	_, found := slices.BinarySearch(t.used.skipped, row)
	return found
}
