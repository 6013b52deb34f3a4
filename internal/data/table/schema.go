package table

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// Layout is how a training table was written.
type Layout struct {
	// Header says whether it had one, and Width how many columns it had.
	Header    bool   `json:"header"`
	Width     int    `json:"width"`
	Separator string `json:"separator,omitempty"`
}

// Schema is all the columns that a model was trained on. It finds them in any other table.
type Schema struct {
	Layout
	// Inputs are those that prediction may need, and Labels the others: targets and weights. Each is listed once.
	Inputs, Labels []Column
}

// NewSchema takes lists in which a column may occur several times.
func NewSchema(layout Layout, inputs, labels []Column) *Schema {
	listed := map[int]bool{}
	unlisted := func(columns []Column) (fresh []Column) {
		for _, c := range columns {
			if !listed[c.Position] {
				listed[c.Position] = true
				fresh = append(fresh, c)
			}
		}
		return fresh
	}
	s := &Schema{Layout: layout, Inputs: unlisted(inputs)}
	s.Labels = unlisted(labels)
	return s
}

// Column is a column of the training table.
type Column struct {
	Name string `json:"name"`
	// Position counts from 1. It finds the column where there are no names to go by.
	Position int  `json:"position"`
	Kind     Kind `json:"kind"`
	// Categories lists the values of an input that is text. If training had gaps, the last is theirs, and is empty.
	Categories []string `json:"categories,omitempty"`
	// Pooled says that Categories lacks the rare ones, which share the number after the last with those that are new.
	Pooled bool `json:"pooled,omitempty"`
	// Literal says that only an empty cell is a gap in a text, and not a word such as NA.
	Literal bool `json:"literal,omitempty"`
	// MatchCase says that texts which differ only in letter case are different values.
	MatchCase bool `json:"match_case,omitempty"`
	// Decimal is the decimal mark of a number, if the training table showed it.
	Decimal string `json:"decimal,omitempty"`
	// Float64 says that float32 would blur the differences within an input.
	Float64 bool `json:"float64,omitempty"`
	// Fill is the training median of an input that is a number or a date, which a gap takes. Without it, a gap is an error.
	Fill *float64 `json:"fill,omitempty"`
	// Flagged says that training had gaps in such an input, so that a value follows it which is 1 for a gap.
	Flagged bool `json:"flagged,omitempty"`

	// A date is read as t, the seconds since 1970 in UTC, or since midnight if it is only a time of day. It becomes
	// (t - Fill) / Spread, the flag if any, and for each of Cycles the sine and the cosine of 2 pi t / cycle. A gap makes all 0 but the flag.
	Spread float64   `json:"spread,omitempty"`
	Cycles []float64 `json:"cycles,omitempty"`
	// DateOrder is that of day, month and year, if the training table had dates that depend on it.
	DateOrder string `json:"date_order,omitempty"`
	// Layouts are the ways in which the training table wrote its dates, as Go's time package names them.
	Layouts []string `json:"layouts,omitempty"`
}

// Kind is what a column holds.
type Kind string

// The kinds of columns. The cells of an Image are the paths of files.
const (
	Number Kind = "number"
	Text   Kind = "text"
	Image  Kind = "image"
	Date   Kind = "date"
	// Time is a time of day, which is otherwise treated as a Date.
	Time Kind = "time"
)

// IsDate reports whether the column holds dates, or times of day.
func (c Column) IsDate() bool { return c.Kind == Date || c.Kind == Time }

// HasGapCategory reports whether the last category is that of the gaps.
func (c Column) HasGapCategory() bool {
	return len(c.Categories) > 0 && c.Categories[len(c.Categories)-1] == gapCategory
}

// UnknownCategory is the number of a text that is none of the categories.
func (c Column) UnknownCategory() int { return max(len(c.Categories), 1) }

// Check refuses a stored schema that Fit could not have made.
func (s *Schema) Check() error {
	if len(s.Inputs) == 0 {
		return errors.New("the table lacks inputs")
	}
	if s.Width > mostFields {
		return errors.New("the table is wider than any can be")
	}
	if utf8.RuneCountInString(s.Separator) > 1 {
		return errors.New("the table's separator is not one character")
	}
	for _, c := range slices.Concat(s.Inputs, s.Labels) {
		if c.Position < 1 || c.Position > s.Width || !slices.Contains([]Kind{Number, Text, Image, Date, Time}, c.Kind) {
			return fmt.Errorf("column %.60q has no valid position or kind", c.Name)
		}
		if !c.hasValidValues() {
			return fmt.Errorf("column %.60q has no valid fill, spread or cycles", c.Name)
		}
	}
	return nil
}

func (c Column) hasValidValues() bool {
	if c.IsDate() {
		return c.Fill != nil && c.Spread > 0 && !slices.ContainsFunc(c.Cycles, func(cycle float64) bool { return cycle < 1 })
	}
	return len(c.Cycles) == 0 && (c.Fill == nil || c.Kind == Number) && (c.Fill != nil || !c.Flagged)
}

// RestoreLiteral is for a column of version 1, which showed that it was literal only by having a category such as NA.
func (c *Column) RestoreLiteral() {
	c.Literal = slices.ContainsFunc(c.Categories, func(category string) bool { return isAmong(missingWords, category) })
}

// keySet holds names by their vocabulary.Key.
type keySet map[string]bool

func (k keySet) has(name string) bool { return len(k) > 0 && k[vocabulary.Key(name)] }

func (s *Schema) categoryKeys() keySet {
	keys := keySet{}
	for _, c := range s.Inputs {
		for _, category := range c.Categories {
			keys[vocabulary.Key(category)] = category != gapCategory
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
	s := &Schema{Layout: Layout{Width: len(t.columns)}}
	for i, c := range t.columns {
		s.Inputs = append(s.Inputs, Column{Name: c.name, Position: i + 1, Kind: Number, Float64: true})
	}
	return s
}
