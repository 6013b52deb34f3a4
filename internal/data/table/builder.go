package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// Builder makes a table of named columns that come from another source than a text.
//
// Each call adds one cell to the end of a column, so a table can be fed by rows or by columns. Once the memory limit is
// reached, cells are dropped, and Err and Table say so. A Builder is not safe for concurrent use.
type Builder struct {
	table *Table
	names []string
	cells [][]string
	err   error
}

// NewBuilder starts a table with those columns. The options that say how a text is written have no effect.
func NewBuilder(names []string, options Options) *Builder {
	b := &Builder{table: &Table{options: options, separator: ",", header: true}}
	for _, name := range names {
		b.AddColumn(name)
	}
	return b
}

// AddColumn adds a column that has no cells yet, and returns its index.
func (b *Builder) AddColumn(name string) int {
	b.names = append(b.names, name)
	b.cells = append(b.cells, nil)
	b.table.rowBytes += bytesPerColumn
	return len(b.names) - 1
}

// Len returns the number of cells in a column.
func (b *Builder) Len(column int) int { return len(b.cells[column]) }

// Text adds a copy of a cell, which means what it would in a CSV file.
func (b *Builder) Text(column int, cell string) {
	b.table.rowBytes += int64(len(cell) + bytesPerCell)
	if b.err == nil {
		b.err = b.table.admit(0)
	}
	if b.err == nil {
		b.cells[column] = append(b.cells[column], strings.Clone(strings.TrimSpace(cell)))
	}
}

// Gap adds a cell without a value.
func (b *Builder) Gap(column int) { b.Text(column, "") }

// Integer adds a whole number, with all its digits.
func (b *Builder) Integer(column int, value int64) { b.Text(column, strconv.FormatInt(value, 10)) }

// Number adds a number. NaN is a gap.
func (b *Builder) Number(column int, value float64) {
	if math.IsNaN(value) {
		b.Gap(column)
		return
	}
	b.Text(column, strconv.FormatFloat(value, 'f', -1, 64))
}

// Float32 adds the number that a CSV file would have for a float32: 0.1, and not 0.10000000149.
func (b *Builder) Float32(column int, value float32) {
	shortest, _ := strconv.ParseFloat(strconv.FormatFloat(float64(value), 'g', -1, 32), 64)
	b.Number(column, shortest)
}

// Line says on which line of the file the next row is. Call it for every row or for none: errors then speak of rows only.
func (b *Builder) Line(line int) { b.table.lines = append(b.table.lines, uint32(line)) }

// Err returns the error that Table will, if the memory limit has been reached. A caller asks now and then, to stop early.
func (b *Builder) Err() error { return b.err }

// Table ends the building. Columns that are shorter than the longest end in gaps. As in a CSV file, rows without
// values are left out, unless Options.KeepsBlankRows is set.
func (b *Builder) Table() (*Table, error) {
	if b.err != nil {
		return nil, b.err
	}
	t, rows := b.table, 0
	for _, cells := range b.cells {
		rows = max(rows, len(cells))
	}
	lines := t.lines
	t.lines, t.width, t.starts = nil, len(b.names), []uint32{0}
	for row := range rows {
		r := record{cells: make([]string, t.width), fields: t.width}
		if lines != nil {
			r.line = int(lines[row])
		}
		for i, cells := range b.cells {
			if row < len(cells) {
				r.cells[i] = cells[row]
			}
		}
		if strings.Join(r.cells, "") == "" {
			if !t.options.KeepsBlankRows {
				continue
			}
			t.blank = append(t.blank, t.Rows())
		}
		t.add(r)
	}
	if t.Rows() == 0 {
		return nil, errNoRows
	}
	t.describeColumns(b.names)
	return t, nil
}

// ParseSheet finds the table among the rows of a spreadsheet as Parse does among lines, with the same rules for titles,
// the header and totals. next returns a row's number, counted from 1, and its cells, or io.EOF. It may skip empty rows,
// leave out the empty cells at the end of a row, and use the slice again.
func ParseSheet(next func() (line int, cells []string, err error), options Options) (*Table, error) {
	var text bytes.Buffer
	w := csv.NewWriter(&text)
	for {
		_, cells, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		_ = w.Write(append(cells[:len(cells):len(cells)], make([]string, max(256-len(cells), 0))...))
	}
	w.Flush()
	options.Separator = ","
	return Parse(text.Bytes(), options)
}

// place names a row in a message.
func (t *Table) place(row int) string {
	if t.lineOf(row) == 0 {
		return fmt.Sprintf("row %d", row+1)
	}
	return fmt.Sprintf("line %d (row %d of the data)", t.lineOf(row), row+1)
}
