package table

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
	// Separator is the training table's.
	Separator string `json:"separator,omitempty"`
	// Float64 says that float32 would blur the differences within an input, so the rows are held in float64.
	Float64 bool `json:"float64,omitempty"`
}

// Column is a column of the training table.
type Column struct {
	Name string `json:"name"`
	// Position counts from 1. It finds the column where there are no names to go by.
	Position int  `json:"position"`
	Kind     Kind `json:"kind"`
	// Categories lists the values of an input that is text.
	Categories []string `json:"categories,omitempty"`
	// MatchCase says that texts which differ only in letter case are different values.
	MatchCase bool `json:"match_case,omitempty"`
	// Decimal is the decimal mark of a number, if the training table showed it.
	Decimal string `json:"decimal,omitempty"`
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

// Fit decides what each column is.
func Fit(t *Table, options job.Table, inform Inform) (*Schema, error) {
	labels, errLabel := t.find("label", options.Label)
	dropped, errDrop := t.find("drop_columns", options.DropColumns)
	texts, errText := t.find("text_columns", options.TextColumns)
	if err := errors.Join(errLabel, errDrop, errText); err != nil {
		return nil, err
	}
	if len(labels) == 0 {
		labels = t.defaultLabel(dropped, inform)
	}
	s := &Schema{Header: t.header, Width: len(t.columns), Separator: t.separator}
	t.categoryBytes = 0
	evidence := t.evidence()
	for _, i := range labels {
		c := t.describe(i, slices.Contains(texts, i), evidence)
		if c.Kind == Text && len(labels) > 1 {
			return nil, fmt.Errorf("data.label lists several columns, so all must be numbers, and %.60q is text", c.Name)
		}
		if err := t.fitLabel(&c); err != nil {
			return nil, fmt.Errorf("column %.60q: %w", c.Name, err)
		}
		s.Labels = append(s.Labels, c)
	}
	var leftOut []string
	for i := range t.columns {
		if slices.Contains(labels, i) || slices.Contains(dropped, i) {
			continue
		}
		wanted := slices.Contains(texts, i)
		c := t.describe(i, wanted, evidence)
		why, err := t.fitInput(&c, wanted)
		if err != nil {
			return nil, err
		}
		if why != "" {
			leftOut = append(leftOut, fmt.Sprintf("column %.60q is left out, since %s", c.Name, why))
			continue
		}
		s.Inputs = append(s.Inputs, c)
		s.Float64 = s.Float64 || (c.Kind == Number && t.columns[i].needsFloat64())
	}
	switch {
	case len(s.Inputs) == 0 && len(leftOut) > 0:
		return nil, fmt.Errorf("the table has no column to learn from: %s", leftOut[len(leftOut)-1])
	case len(dropped) > 0 && (len(s.Inputs) == 0 || len(s.Labels) == 0):
		return nil, errors.New("the table needs a label and at least one other column to learn from; list fewer in data.drop_columns")
	case len(s.Inputs) == 0 && len(labels) > 1:
		return nil, errors.New("the table has no column to learn from, since data.label lists them all")
	case len(s.Inputs) == 0:
		return nil, fmt.Errorf("the table needs a label and at least one other column to learn from; split at %q, it has %d columns; "+
			"set data.separator if that is wrong", t.separator, len(t.columns))
	}
	for _, notice := range leftOut {
		inform("%s", notice)
	}
	return s, nil
}

// describe finds a column's kind, and the decimal mark of numbers.
func (t *Table) describe(i int, isText bool, evidence marks) Column {
	c := t.columns[i]
	described := Column{Name: c.name, Position: i + 1, Kind: Text}
	if isText || (c.words > 0 && !c.isNumeric()) || t.hasLongCodes(c) {
		return described
	}
	described.Kind = Number
	if t.options.Decimal != "" || c.needs != 0 || c.ambiguous {
		mark, _ := t.decimalMark(c, evidence, usualMark{}) // reading the column reports it
		described.Decimal = decimalNames[mark]
	} else {
		described.Decimal = decimalNames[evidence]
	}
	return described
}

// hasLongCodes reports whether a column has whole numbers with so many digits that even float64 merges them.
// They are then names. Among many different numbers, such as times in nanoseconds, a few that merge do not count.
func (t *Table) hasLongCodes(c column) bool {
	const exactUpTo, mostRows = 1 << 53, 10 * mostCategories
	if c.magnitude() < exactUpTo || c.needs != 0 {
		return false
	}
	spellings, values := map[string]bool{}, map[float64]bool{}
	for row := range min(t.Rows(), mostRows) {
		cell := t.cell(row, c.field)
		if value := parseNumber(cell).likelyValue(); !math.IsNaN(value) && !strings.ContainsAny(cell, "eE") {
			spellings[cell] = true
			values[value] = true
		}
	}
	return 10*len(values) < 9*len(spellings)
}

func (t *Table) fitLabel(c *Column) error {
	if c.Kind != Text {
		return nil
	}
	spellings, err := t.spellings(c.Position-1, false, math.MaxInt)
	if err != nil {
		return err
	}
	t.categoryBytes += namesBytes(spellings)
	c.MatchCase, err = vocabulary.MatchCase(spellings, t.options.MatchCase)
	return err
}

// fitInput finds the categories of a text, and says why a column is left out, if it is. One that the user wants stays.
func (t *Table) fitInput(c *Column, wanted bool) (whyLeftOut string, err error) {
	i := c.Position - 1
	if !wanted && t.isIndex(i) {
		return "it only numbers the rows", nil
	}
	if c.Kind != Text {
		return "", nil
	}
	most := 10 * mostCategories // spellings, of which several may be one category
	if wanted {
		most = math.MaxInt
	}
	spellings, err := t.spellings(i, wanted, most)
	// In doubt the spellings stay apart, since a model can learn that they mean the same.
	c.MatchCase, _ = vocabulary.MatchCase(spellings, t.options.MatchCase)
	if err != nil {
		return "", fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	c.Categories = vocabulary.Fit(spellings, c.MatchCase)
	switch n := len(c.Categories); {
	case wanted:
	case n > fewCategories && areQuantities(c.Categories):
		return "", fmt.Errorf("column %.60q has numbers with units, such as %.40q; remove the units, "+
			"or list it in data.text_columns or data.drop_columns", c.Name, c.Categories[0])
	case n > mostCategories || len(spellings) == most || (n > fewCategories && 2*n > t.Rows()):
		return fmt.Sprintf("its many different texts, such as %.40q, look like ids, dates or notes; "+
			"list it in data.text_columns to use them as categories", c.Categories[0]), nil
	}
	t.categoryBytes += namesBytes(spellings)
	return "", nil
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

// find returns the columns that an option names, or counts from 1.
func (t *Table) find(option string, wanted []string) (found []int, err error) {
	index := vocabulary.NewIndex(t.names(), false)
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
	if i, ok := vocabulary.NewIndex(t.names(), false).Find("label"); ok && !slices.Contains(dropped, i) {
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
		return t.header && i == 0 && t.namesRows(c)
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

// namesRows reports whether a column has whole numbers, or texts of which most occur once.
func (t *Table) namesRows(c column) bool {
	if c.isNumeric() {
		return c.needs == 0 && !c.ambiguous
	}
	rows, seen := min(t.Rows(), sampleRecords), map[string]bool{}
	for row := range rows {
		seen[t.cell(row, c.field)] = true
	}
	return 2*len(seen) > rows
}

// spellings returns a column's different cells, or the first most. It leaves out words such as NA,
// which then count as missing, unless the user said that the column is text.
func (t *Table) spellings(i int, literal bool, most int) (spellings []string, err error) {
	seen := map[string]bool{}
	var bytes int64
	for row := 0; row < t.Rows() && len(spellings) < most; row++ {
		cell := t.cell(row, t.columns[i].field)
		if seen[cell] || cell == "" || (!literal && isAmong(missingWords, cell)) {
			continue
		}
		bytes += vocabulary.Bytes(cell)
		if err := t.admit(bytes); err != nil {
			return nil, err
		}
		seen[cell] = true
		spellings = append(spellings, strings.Clone(cell))
	}
	return spellings, nil
}

func namesBytes(names []string) (bytes int64) {
	for _, name := range names {
		bytes += vocabulary.Bytes(name)
	}
	return bytes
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
	if utf8.RuneCountInString(s.Separator) > 1 {
		return errors.New("the table's separator is not one character")
	}
	for _, c := range slices.Concat(s.Inputs, s.Labels) {
		if c.Position < 1 || c.Position > s.Width || (c.Kind != Number && c.Kind != Text) {
			return fmt.Errorf("column %.60q has no valid position or kind", c.Name)
		}
	}
	return nil
}

// keySet holds names by their vocabulary.Key.
type keySet map[string]bool

func (k keySet) has(name string) bool { return len(k) > 0 && k[vocabulary.Key(name)] }

func (s *Schema) categoryKeys() keySet {
	keys := keySet{}
	for _, c := range s.Inputs {
		for _, category := range c.Categories {
			keys[vocabulary.Key(category)] = true
		}
	}
	return keys
}

// uses reports whether there is a schema, with an input or a label at that position.
func (s *Schema) uses(position int) bool {
	return s != nil && slices.ContainsFunc(slices.Concat(s.Inputs, s.Labels), func(c Column) bool { return c.Position == position })
}

func (s *Schema) hasNumbersAsNames() bool {
	return s.Header && slices.ContainsFunc(s.Inputs, func(c Column) bool { return parseNumber(c.Name).valid != 0 })
}

// Numbers returns the schema in which every column of t is an input that is a number.
func Numbers(t *Table) *Schema {
	s := &Schema{Width: len(t.columns), Float64: true}
	for i, c := range t.columns {
		s.Inputs = append(s.Inputs, Column{Name: c.name, Position: i + 1, Kind: Number})
	}
	return s
}
