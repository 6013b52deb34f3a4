package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/suggest"
)

// locate finds a column by its name if both tables have names, and otherwise by its position.
func (s *Schema) locate(t *Table, index vocabulary.Index, c Column) (int, error) {
	if s.Header && t.header {
		i, ok := findColumn(index, c.Name)
		if ok && (t.columns[i].name == c.Name || !s.hasColumn(t.columns[i].name)) {
			return i, nil
		}
		i = c.Position - 1
		if i < len(t.columns) && !t.columns[i].named && c.Name == strconv.Itoa(c.Position) {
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
	width := len(t.columns)
	switch {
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
		position, found = index.Find(spelling)
		if found && spelling != "" {
			return position, true
		}
	}
	return 0, false
}

func (s *Schema) hasColumn(name string) bool {
	isNamed := func(c Column) bool { return c.Name == name }
	return slices.ContainsFunc(s.Inputs, isNamed) || slices.ContainsFunc(s.Labels, isNamed)
}

// index finds the columns by name.
func (t *Table) index() vocabulary.Index {
	if t.nameIndex == nil {
		t.nameIndex = new(vocabulary.NewIndex(t.names(), false))
	}
	return *t.nameIndex
}

// find returns the columns that an option names, or counts from 1.
func (t *Table) find(option string, wanted []string) (found []int, err error) {
	for _, name := range wanted {
		i, ok := t.findOne(name)
		switch {
		case ok:
			found = append(found, i)
		case t.header:
			return nil, fmt.Errorf("data.%s: the table has no column %.60q%s", option, name, suggest.Hint(name, t.names()))
		default:
			return nil, fmt.Errorf("data.%s: %w", option, t.noHeaderError(name))
		}
	}
	return found, nil
}

// findOne returns the column that has a name, or else the one that it counts to.
func (t *Table) findOne(name string) (int, bool) {
	if i, ok := t.findNamed(name); ok {
		return i, true
	}
	position, err := strconv.Atoi(name)
	return position - 1, err == nil && position >= 1 && position <= len(t.columns)
}

func (t *Table) findNamed(name string) (int, bool) {
	return t.index().Find(name)
}

func (t *Table) noHeaderError(name string) error {
	return fmt.Errorf("the table has no header, so count its columns from 1 to %d in place of %.60q, or set data.header: true",
		len(t.columns), name)
}
