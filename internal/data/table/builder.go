package table

import (
	"math"
	"slices"
	"strings"
)

// builtSeparator stands in for that of a table that has none, so that it gives the encoding that a CSV file would.
const builtSeparator = ","

// Builder makes a table of named columns that come from another source than a text.
//
// Each call adds one cell to the end of a column, so a table can be fed by rows or by columns. Once the memory limit is
// reached, cells are dropped, and Err and Table say so. A Builder is not safe for concurrent use.
type Builder struct {
	table *Table
	names []string
	// admitted is the memory that may yet be taken before the limit is asked again.
	admitted int64
	err      error
}

// NewBuilder starts a table with those columns. The options that say how a text is written have no effect.
func NewBuilder(names []string, options Options) *Builder {
	b := &Builder{table: &Table{options: options, separator: builtSeparator, header: true}}
	for _, name := range names {
		b.AddColumn(name)
	}
	return b
}

// AddColumn adds a column that has no cells yet, and returns its index.
func (b *Builder) AddColumn(name string) int {
	t := b.table
	b.names = append(b.names, name)
	t.width++
	if b.spend(bytesPerColumn + len(name)) {
		t.fields = append(t.fields, t.newStore())
	}
	return t.width - 1
}

// spend reports whether there is room for that many more bytes.
func (b *Builder) spend(bytes int) bool {
	b.admitted -= int64(bytes)
	if b.admitted < 0 && b.err == nil {
		b.askForMore(int64(bytes))
	}
	return b.err == nil
}

// askForMore asks for a share of what is held besides, since counting takes time for each column.
func (b *Builder) askForMore(bytes int64) {
	t := b.table
	for _, s := range t.fields {
		t.rows = max(t.rows, s.rows)
	}
	b.admitted = t.rowBytes / 64
	b.err = t.recount(b.admitted + bytes)
}

// Len returns the number of cells in a column.
func (b *Builder) Len(column int) int {
	if column >= len(b.table.fields) { // the limit left no room for it
		return 0
	}
	return b.table.fields[column].rows
}

// bytesPerCell is about the most that a cell takes besides its text.
const bytesPerCell = 16

// Text adds a copy of a cell, which means what it would in a CSV file.
func (b *Builder) Text(column int, cell string) {
	if b.spend(bytesPerCell + len(cell)) {
		b.table.fields[column].add(strings.TrimSpace(cell))
	}
}

// Numeral adds a number that the file stores as such, in its spelling there. Any point in it is a decimal point.
func (b *Builder) Numeral(column int, cell string) {
	b.Text(column, cell)
	if b.err == nil && strings.Contains(cell, ".") {
		b.table.KeepPoint(column)
	}
}

// Gap adds a cell without a value.
func (b *Builder) Gap(column int) { b.Text(column, "") }

// Integer adds a whole number, with all its digits.
func (b *Builder) Integer(column int, value int64) {
	if b.spend(bytesPerCell) {
		b.table.fields[column].addInteger(value)
	}
}

// Number adds a number. NaN is a gap.
func (b *Builder) Number(column int, value float64) {
	switch {
	case math.IsNaN(value):
		b.Gap(column)
	case math.IsInf(value, 1):
		b.Text(column, "inf")
	case math.IsInf(value, -1):
		b.Text(column, "-inf")
	case value == 0 && math.Signbit(value):
		b.Text(column, "-0")
	case value == math.Trunc(value) && math.Abs(value) < exactDigits:
		b.Integer(column, int64(value))
	case b.spend(bytesPerCell):
		b.table.fields[column].push(float, math.Float64bits(value))
	}
}

// Float32 adds the number that a CSV file would have for a float32: 0.1, and not 0.10000000149.
func (b *Builder) Float32(column int, value float32) { b.Number(column, shortestDecimal(value)) }

// Unreadable has the reading of a column fail, as Table.MarkUnreadable does. The column needs no cells.
func (b *Builder) Unreadable(column int, why error) {
	if b.err == nil {
		b.table.fields[column].unreadable = why
	}
}

// Reorder gives the columns new indices: order has the old index of each.
func (b *Builder) Reorder(order []int) {
	if b.err != nil {
		return
	}
	names, fields := slices.Clone(b.names), slices.Clone(b.table.fields)
	for column, old := range order {
		b.names[column] = names[old]
		b.table.fields[column] = fields[old]
	}
}

// LeastBytes returns the memory that a table takes on each of that many ranks, whatever its cells are.
func LeastBytes(rows, columns int64, ranks int) int64 {
	const mostBytes = 1 << 62
	return int64(min(float64(rows)*float64(bytesPerRow+columns/int64(ranks))+float64(columns)*bytesPerColumn, mostBytes))
}

// Line says on which line of the file the next row is. Call it for every row or for none: errors then speak of rows only.
func (b *Builder) Line(line int) {
	if b.spend(bytesPerCell) {
		b.table.lines.addInteger(int64(line))
	}
}

// Err returns the error that Table will, if the memory limit has been reached. A caller asks now and then, to stop early.
func (b *Builder) Err() error { return b.err }

// Table ends the building. Columns that are shorter than the longest end in gaps. As in a CSV file, rows without
// values are left out, unless Options.KeepsBlankRows is set.
func (b *Builder) Table() (*Table, error) {
	t := b.table
	t.rows = t.lines.rows
	for _, s := range t.fields {
		t.rows = max(t.rows, s.rows)
	}
	for column, s := range t.fields {
		for s.rows < t.rows && b.err == nil {
			b.Gap(column)
		}
	}
	if b.err != nil {
		return nil, b.err
	}
	if err := t.seal(); err != nil {
		return nil, err
	}
	t.blank = t.findBlankRows()
	if !t.options.KeepsBlankRows && len(t.blank) > 0 {
		if err := t.removeBlankRows(); err != nil {
			return nil, err
		}
	}
	if t.rows == 0 {
		return nil, errNoRows
	}
	t.describeColumns(b.names)
	return t, nil
}

func (t *Table) findBlankRows() (blank []int) {
	for row := range t.rows {
		isFilled := func(s *store) bool { return s.page(row / pageRows).kinds[row%pageRows] != gap }
		if !slices.ContainsFunc(t.fields, isFilled) {
			blank = append(blank, row)
		}
	}
	return blank
}

// removeBlankRows copies one store at a time.
func (t *Table) removeBlankRows() error {
	for _, s := range append([]*store{&t.lines}, t.fields...) {
		if err := t.admit(s.bytes()); err != nil {
			return err
		}
		kept := t.newStore()
		kept.unreadable, kept.keepsPoint = s.unreadable, s.keepsPoint
		blank := t.blank
		for row := range s.rows {
			if len(blank) > 0 && blank[0] == row {
				blank = blank[1:]
			} else {
				kept.addFrom(s, row)
			}
		}
		*s = *kept
	}
	t.rows -= len(t.blank)
	t.blank = nil
	return t.seal()
}
