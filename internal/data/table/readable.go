package table

// A table may have columns that cannot be read, in all rows or in some. That is an error only once such a column is used.

import (
	"fmt"
	"slices"
)

// MarkUnreadable has the reading of a column, counted from 0, fail. why follows the column's name, and ends with a way out.
func (t *Table) MarkUnreadable(column int, why error) {
	t.fields[t.columns[column].field].unreadable = why
}

// MarkColumnsWith calls MarkUnreadable for each column in which some row has that cell, which the error calls what.
func (t *Table) MarkColumnsWith(cell, what, wayOut string) {
	for i, c := range t.columns {
		for row := range t.Rows() {
			if t.cell(row, c.field) == cell {
				t.MarkUnreadable(i, fmt.Errorf("has %s on %s; %s", what, t.place(row), wayOut))
				break
			}
		}
	}
}

// shortRows is what is known of the rows that have fewer fields than the table.
type shortRows struct {
	count int
	// shortest lists each row that is shorter than all above it.
	shortest []shortRow
	// cut is the last row, if it is short and the text ends without a line break.
	cut *shortRow
	// hasEmptyEnd says that some row has all fields, and an empty one last.
	hasEmptyEnd bool
}

type shortRow struct{ row, fields int }

func (s *shortRows) add(row int, r record, width int) {
	if r.fields >= width {
		s.hasEmptyEnd = s.hasEmptyEnd || len(r.cells) < width
		return
	}
	s.count++
	if len(s.shortest) == 0 || r.fields < s.shortest[len(s.shortest)-1].fields {
		s.shortest = append(s.shortest, shortRow{row: row, fields: r.fields})
	}
	if len(r.raw) > 0 && r.raw[len(r.raw)-1] != '\n' {
		s.cut = &shortRow{row: row, fields: r.fields}
	}
}

// suspects returns the short rows that are not explained by a writer which leaves out the empty fields at a row's end.
// Between spaces, a field that is left out could be any.
func (s *shortRows) suspects(separator string) []shortRow {
	const fewestForAHabit = 3
	switch {
	case s.count < fewestForAHabit || s.hasEmptyEnd || separator == " ":
		return s.shortest
	case s.cut != nil:
		return []shortRow{*s.cut}
	}
	return nil
}

// checkReadable refuses a field that some row cannot give.
func (t *Table) checkReadable(field int) error {
	why := t.fields[field].unreadable
	if why != nil {
		return fmt.Errorf("column %.60q %w, or list it in data.drop_columns", t.columnOf(field).name, why)
	}
	for _, short := range t.short.suspects(t.separator) {
		if short.row < t.rows && short.fields <= field {
			return fmt.Errorf("%s, column %.60q: the value is missing, since the row has only %d of %d fields; "+
				"the file is cut short or lacks a separator there, so complete the row or remove it",
				t.place(short.row), t.columnOf(field).name, short.fields, t.width)
		}
	}
	return nil
}

func (t *Table) columnOf(field int) column {
	return t.columns[slices.IndexFunc(t.columns, func(c column) bool { return c.field == field })]
}
