package table

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/suggest"
)

// FromRows makes a table of rows that a program holds, each with the wanted columns by name. A value is nil, a number,
// a bool, a time, or a text that means what it would in a file. Pointers and the nullable types of database/sql are followed.
//
// Unlike the rows of a file, these may each come from another writer. So a text such as 1.250 or 03/04/2021 is read as the
// training table's would be, whatever the other rows have.
func (s *Schema) FromRows(rows []map[string]any, wanted []Column, options Options) (*Table, error) {
	// The table has the training table's width, so that its columns are found by position too.
	names := make([]string, s.Width)
	for i := range names {
		names[i] = fmt.Sprintf("unused column %d", i+1)
	}
	isWanted := make([]bool, s.Width)
	for _, c := range wanted {
		if c.Kind == Image {
			return nil, fmt.Errorf("column %.60q holds the paths of images, which are read only for a table in a file", c.Name)
		}
		names[c.Position-1] = c.Name
		isWanted[c.Position-1] = true
	}
	b := NewBuilder(names, options)
	spare := slices.Index(isWanted, false)
	for i, row := range rows {
		for _, c := range wanted {
			value, ok := row[c.Name]
			if !ok {
				return nil, fmt.Errorf("row %d has no column %.60q, which is nil for a gap%s", i+1, c.Name,
					suggest.Choices(c.Name, slices.Sorted(maps.Keys(row))))
			}
			if err := b.addValue(c, value); err != nil {
				return nil, fmt.Errorf("row %d, column %.60q: %w", i+1, c.Name, err)
			}
		}
		if spare >= 0 { // a row of only gaps must not pass for a blank line
			b.Integer(spare, 0)
		}
	}
	t, err := b.Table()
	if err != nil {
		return nil, err
	}
	return t, s.readDatesAsTrained(t, wanted)
}

// readDatesAsTrained reads each column of dates as if data.date_order stated its own order. The table keeps the result.
func (s *Schema) readDatesAsTrained(t *Table, wanted []Column) error {
	stated := t.options.DateOrder
	defer func() { t.options.DateOrder = stated }()
	for _, c := range wanted {
		if c.Kind != Date {
			continue
		}
		t.options.DateOrder = cmp.Or(stated, c.DateOrder, t.options.Usual.DateOrder)
		if _, err := s.readers(t, []Column{c}); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) addValue(c Column, value any) error {
	column := c.Position - 1
	if short, ok := value.(float32); ok {
		b.Float32(column, short)
		return nil
	}
	value, err := driver.DefaultParameterConverter.ConvertValue(value)
	if err != nil {
		return err
	}
	switch value := value.(type) {
	case nil:
		b.Gap(column)
	case int64:
		b.Integer(column, value)
	case float64:
		b.Number(column, value)
	case bool:
		b.Text(column, spellBool(c, value))
	case time.Time:
		b.Text(column, spellTime(c, value))
	default: // a string, or its bytes
		b.addText(c, fmt.Sprintf("%s", value))
	}
	return nil
}

// addText settles a number's decimal mark for its cell alone. A text that leaves it open is judged as in a file.
func (b *Builder) addText(c Column, cell string) {
	column, options := c.Position-1, b.table.options
	n := parseNumber(strings.TrimSpace(cell))
	mark := markOf(cmp.Or(options.Decimal, c.Decimal, options.Usual.Decimal))
	switch {
	case c.Kind != Number || n.valid == 0 || (n.isAmbiguous() && mark == 0):
		b.Text(column, cell)
	case n.isAmbiguous():
		b.Number(column, n.value(mark))
	default:
		b.Number(column, n.likelyValue())
	}
}

func spellBool(c Column, value bool) string {
	switch {
	case c.Kind != Number:
		return strconv.FormatBool(value)
	case value:
		return "1"
	}
	return "0"
}

func spellTime(c Column, value time.Time) string {
	switch {
	case value.IsZero():
		return ""
	case c.Kind == Time:
		return value.Format("15:04:05.999999999")
	}
	return value.Format(time.RFC3339Nano)
}
