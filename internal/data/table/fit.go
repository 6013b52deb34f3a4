package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Schema says which columns a model was trained on, and how each becomes numbers.
type Schema struct {
	// Header says whether the training table had one, and Width how many columns it had.
	Header bool     `json:"header"`
	Width  int      `json:"width"`
	Inputs []Column `json:"inputs"`
	Labels []Column `json:"labels"`
}

// Column is a column of the training table.
type Column struct {
	Name string `json:"name"`
	// Position counts from 1. It finds the column where there are no names to go by.
	Position int  `json:"position"`
	Kind     Kind `json:"kind"`
	// Categories lists the values of an input that is text.
	Categories []string `json:"categories,omitempty"`
}

// Kind is what a column holds.
type Kind string

// The kinds of columns.
const (
	Number Kind = "number"
	Text   Kind = "text"
)

// A text column with more categories than mostCategories is left out, unless text_columns lists it.
// So is one with more than fewCategories whose values hardly repeat.
const (
	mostCategories = 1000
	fewCategories  = 10
)

// Fit decides what each column is. Categories come from the given rows, or from all if that is nil.
func Fit(t *Table, options job.Table, rows []int, inform Inform) (*Schema, error) {
	labels, errLabel := t.find("label", options.Label)
	dropped, errDrop := t.find("drop_columns", options.DropColumns)
	texts, errText := t.find("text_columns", options.TextColumns)
	if err := errors.Join(errLabel, errDrop, errText); err != nil {
		return nil, err
	}
	if len(labels) == 0 {
		labels = t.defaultLabel(dropped, inform)
	}
	s := &Schema{Header: t.header, Width: len(t.columns)}
	describe := func(i int) Column {
		if c := t.columns[i]; slices.Contains(texts, i) || (c.words > 0 && !c.isNumeric()) {
			return Column{Name: c.name, Position: i + 1, Kind: Text}
		}
		return Column{Name: t.columns[i].name, Position: i + 1, Kind: Number}
	}
	for _, i := range labels {
		if s.Labels = append(s.Labels, describe(i)); len(labels) > 1 && describe(i).Kind == Text {
			return nil, fmt.Errorf("data.label lists several columns, so all must be numbers, and %.60q is text", t.columns[i].name)
		}
	}
	for i := range t.columns {
		if slices.Contains(labels, i) || slices.Contains(dropped, i) {
			continue
		}
		c, wanted := describe(i), slices.Contains(texts, i)
		if c.Kind == Text {
			c.Categories = t.categories(i, rows, wanted)
		}
		switch n := len(c.Categories); {
		case wanted:
		case t.isIndex(i):
			inform("column %.60q is left out, since it only numbers the rows", c.Name)
			continue
		case n > fewCategories && areQuantities(c.Categories):
			return nil, fmt.Errorf("column %.60q has numbers with units, such as %.40q; remove the units, or list it in data.text_columns or data.drop_columns",
				c.Name, c.Categories[0])
		case n > mostCategories || (n > fewCategories && 2*n > t.count(rows)):
			inform("column %.60q is left out, since its %d different texts, such as %.40q, look like ids, dates or notes; "+
				"list it in data.text_columns to use them as categories", c.Name, n, c.Categories[0])
			continue
		}
		s.Inputs = append(s.Inputs, c)
	}
	if len(s.Inputs) == 0 || len(s.Labels) == 0 {
		return nil, fmt.Errorf("the table needs a label and at least one other column to learn from; split at %q, it has %d columns; "+
			"set data.separator if that is wrong", t.separator, len(t.columns))
	}
	return s, nil
}

var quantity = regexp.MustCompile(`^[-+]?\d[\d.,]* ?[\pL°][\pL/²³]*$`)

func areQuantities(texts []string) bool {
	count := 0
	for _, text := range texts {
		if quantity.MatchString(text) {
			count++
		}
	}
	return 2*count > len(texts)
}

func (t *Table) count(rows []int) int {
	if rows == nil {
		return t.Rows()
	}
	return len(rows)
}

// find returns the columns that an option names, or counts from 1.
func (t *Table) find(option string, wanted []string) (found []int, err error) {
	index := vocabulary.NewIndex(t.names())
	for _, name := range wanted {
		i, ok := index.Find(name)
		if position, err := strconv.Atoi(name); !ok && err == nil && position >= 1 && position <= len(t.columns) {
			i, ok = position-1, true
		}
		switch {
		case ok:
			found = append(found, i)
		case t.header:
			return nil, fmt.Errorf("data.%s: the table has no column %.60q%s", option, name, suggest.Hint(name, t.names()))
		default:
			return nil, fmt.Errorf("data.%s: the table has no header, so count its columns from 1 to %d in place of %.60q, or set data.header: true",
				option, len(t.columns), name)
		}
	}
	return found, nil
}

func (t *Table) defaultLabel(dropped []int, inform Inform) []int {
	if i, ok := vocabulary.NewIndex(t.names()).Find("label"); ok && !slices.Contains(dropped, i) {
		return []int{i}
	}
	for i, c := range slices.Backward(t.columns) {
		if !slices.Contains(dropped, i) {
			inform("the label is the last column, %.60q; data.label chooses another", c.name)
			return []int{i}
		}
	}
	return nil
}

var indexName = regexp.MustCompile(`^(?i:#|nr?o?\.?|index|row|id|.*[ _.]id)$|[a-z]I[dD]$`)

// isIndex reports whether a column is the unnamed first one that pandas and R write, or an id that counts up.
func (t *Table) isIndex(i int) bool {
	c := t.columns[i]
	if !c.named {
		return t.header && i == 0
	}
	if !indexName.MatchString(c.name) || c.numbers < max(t.Rows(), 3) {
		return false
	}
	first := parseNumber(t.cell(0, c.field)).withPoint
	for row := range t.Rows() {
		if parseNumber(t.cell(row, c.field)).withPoint != first+float64(row) {
			return false
		}
	}
	return true
}

// categories leaves out words such as NA, which then count as missing, unless the user said that the column is text.
func (t *Table) categories(i int, rows []int, literal bool) []string {
	var spellings []string
	seen := map[string]bool{}
	for n := range t.count(rows) {
		row := n
		if rows != nil {
			row = rows[n]
		}
		if cell := t.cell(row, t.columns[i].field); !seen[cell] && cell != "" && (literal || !isAmong(missingWords, cell)) {
			seen[cell], spellings = true, append(spellings, cell)
		}
	}
	return vocabulary.Fit(spellings)
}

// Spans returns for each input the number of its categories, or 0 if it is a number.
func (s *Schema) Spans() []int {
	spans := make([]int, len(s.Inputs))
	for i, c := range s.Inputs {
		if c.Kind == Text {
			spans[i] = max(len(c.Categories), 1)
		}
	}
	return spans
}

// Check refuses a stored schema that Fit could not have made.
func (s *Schema) Check() error {
	if len(s.Inputs) == 0 || len(s.Labels) == 0 {
		return errors.New("the table lacks inputs or labels")
	}
	for _, c := range slices.Concat(s.Inputs, s.Labels) {
		if c.Position < 1 || c.Position > s.Width || (c.Kind != Number && c.Kind != Text) {
			return fmt.Errorf("column %.60q has no valid position or kind", c.Name)
		}
	}
	return nil
}

func (s *Schema) hasCategory(cell string) bool {
	key := vocabulary.Key(cell)
	return s != nil && slices.ContainsFunc(s.Inputs, func(c Column) bool {
		return slices.ContainsFunc(c.Categories, func(category string) bool { return vocabulary.Key(category) == key })
	})
}

// Numbers returns the schema in which every column of t is an input that is a number.
func Numbers(t *Table) *Schema {
	s := &Schema{Width: len(t.columns)}
	for i, c := range t.columns {
		s.Inputs = append(s.Inputs, Column{Name: c.name, Position: i + 1, Kind: Number})
	}
	return s
}
