package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// top is a file's first records, from which its layout is worked out.
type top struct {
	scanner
	records []record
	// width is the number of cells in most rows, and numeric says which of those are mostly numbers.
	width   int
	numeric []bool
	// known is the schema that the file should fit, or nil.
	known *Schema
}

func newTop(s scanner, records []record, known *Schema) top {
	t := top{scanner: s, records: records, known: known}
	t.width, _ = commonest(records, func(r record) int { return len(r.cells) })
	profiles := make([]profile, t.width)
	for _, r := range records {
		if len(r.cells) == t.width {
			for c, cell := range r.cells {
				profiles[c].add(cell)
			}
		}
	}
	for _, p := range profiles {
		t.numeric = append(t.numeric, p.isNumeric())
	}
	return t
}

// count returns how many of a record's cells in the numeric columns are words, and how many are numbers.
func (t top) count(r record) (words, numbers int) {
	var p profile
	for c, cell := range r.cells[:min(len(r.cells), t.width)] {
		if t.numeric[c] {
			p.add(cell)
		}
	}
	return p.words, p.numbers
}

func (t top) isWordy(r record) bool {
	words, numbers := t.count(r)
	return words > 0 && words >= numbers
}

// findHeader returns the columns' names, or nil, and the index of the first record that is a row.
func (t top) findHeader(given *bool) (names []string, first int, err error) {
	full := slices.IndexFunc(t.records, func(r record) bool { return len(r.cells) == t.width })
	if given != nil && !*given {
		return nil, t.afterTitles(full), nil
	}
	if at := slices.IndexFunc(t.records, t.namesKnownColumns); at >= 0 && (at <= full || t.isWordy(t.records[at])) {
		return t.names(at), at + 1, nil
	}
	// Of the wordy records above the first row, the best is as wide as the rows and no comment.
	best, bestRank := -1, 0
	for at, r := range t.records {
		wordy := t.isWordy(r)
		if !wordy && len(r.cells) == t.width {
			break
		}
		rank := 1
		if len(r.cells) == t.width && !r.isComment() {
			rank = 2
		}
		if wordy && len(r.cells) >= t.width && bestRank < 2 {
			best, bestRank = at, rank
		}
	}
	if best >= 0 {
		return t.names(best), best + 1, nil
	}
	isHeader, err := t.isOddHeader(full)
	if isHeader {
		return t.names(full), full + 1, nil
	}
	if above := full - 1; above >= 0 && t.afterTitles(full) == full && len(t.records[above].cells) > 1 && !t.records[above].isComment() {
		if len(t.records[above].cells) == t.width-1 {
			return t.names(above), full, nil
		}
		return nil, 0, fmt.Errorf("line %d has %d fields, but the rows below have %d; quote the values that contain the separator %q, "+
			"or set data.separator, or data.header: false if that line is a title",
			t.line(t.records[above].start()), len(t.records[above].cells), t.width, t.separator)
	}
	if given != nil {
		return t.names(full), full + 1, nil
	}
	return nil, t.afterTitles(full), err
}

// afterTitles returns the first record that is a row, whole or not, given the first whole one.
func (t top) afterTitles(full int) int {
	for full > 0 {
		if words, numbers := t.count(t.records[full-1]); words > 0 || numbers == 0 {
			break
		}
		full--
	}
	return full
}

func (t top) names(at int) []string {
	r := t.records[at]
	names := slices.Clone(r.cells)
	if r.isComment() && len(names[0]) > 1 { // numpy.savetxt writes the header as a comment
		names[0] = names[0][1:]
	} else if r.isComment() && t.separator == " " && len(names) > t.width {
		names = names[1:]
	}
	if r.fields == t.width-1 { // R leaves out the field above its row names
		names = slices.Insert(names, 0, "")
	}
	return names
}

func (t top) namesKnownColumns(r record) bool {
	if t.known == nil || !t.known.Header {
		return false
	}
	index, found := vocabulary.NewIndex(r.cells), 0
	for _, column := range t.known.Inputs {
		if _, ok := index.Find(column.Name); ok {
			found++
		}
	}
	if len(t.known.Inputs) > 0 && parseNumber(t.known.Inputs[0].Name).valid != 0 { // rows may hold some of those too
		return found == len(t.known.Inputs) && r.start() == t.records[0].start()
	}
	return 2*found > len(t.known.Inputs)
}

// isOddHeader judges a first whole record that does not simply have words above the numbers.
func (t top) isOddHeader(at int) (bool, error) {
	r, below := t.records[at], t.records[at+1:]
	words, numbers := t.count(r)
	counts := countsUp(r.cells)
	switch {
	case words+numbers == 0 && !slices.Contains(t.numeric, true):
		return !t.recurs(r, below), nil
	case counts && (words > 0 || t.width > 5 || slices.ContainsFunc(below, hasFraction)):
		return true, nil
	case counts || words > 0:
		return false, fmt.Errorf("line %d could be the header or a row; set data.header to true or false", t.line(r.start()))
	}
	return false, nil
}

// recurs reports whether at least half of a record's cells appear again in their columns, or are known categories.
func (t top) recurs(r record, below []record) bool {
	count := 0
	for c, cell := range r.cells {
		same := func(other record) bool {
			return c < len(other.cells) && strings.EqualFold(other.cells[c], cell) && !slices.Equal(other.cells, r.cells)
		}
		if slices.ContainsFunc(below, same) || t.known.hasCategory(cell) {
			count++
		}
	}
	return 2*count >= len(r.cells)
}

// countsUp reports whether the numbers among the cells are 0, 1, 2 and so on, as pandas names columns.
func countsUp(cells []string) bool {
	next := 0
	for _, cell := range cells {
		if cell == strconv.Itoa(next) {
			next++
		} else if parseNumber(cell).valid != 0 {
			return false
		}
	}
	return next >= 3
}

func hasFraction(r record) bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool { return strings.ContainsAny(cell, ".,") && parseNumber(cell).valid != 0 })
}
