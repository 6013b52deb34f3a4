package table

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/suggest"
)

// Written is a column's cells as the file has them, but for quotes and the spaces around them.
type Written struct {
	Name string
	// At returns the cell of a row, which is empty if it has no value.
	At func(row int) string
}

// Written returns the column that has a name, or else the one that it counts to from 1.
func (t *Table) Written(name string) (Written, error) {
	i, found := t.findOne(name)
	switch {
	case !found && t.header:
		return Written{}, fmt.Errorf("the table has no column %.60q%s", name, suggest.Choices(name, t.shownNames()))
	case !found:
		return Written{}, t.noHeaderError(name)
	}
	c := t.columns[i]
	why := t.fields[c.field].unreadable
	if why != nil {
		return Written{}, fmt.Errorf("column %.60q %w", c.name, why)
	}
	return Written{Name: c.name, At: t.fields[c.field].cell}, nil
}
