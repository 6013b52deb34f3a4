package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// recordSource gives the records below a table's head.
type recordSource interface {
	// nextUntaken returns a record that is valid until the next call, or io.EOF. A text first offers its line.
	nextUntaken(offer func(number int, line []byte) (taken bool, err error)) (record, error)
	// mostCells bounds the cells of the rows so far, so that rows which lack fields cannot multiply the cost of a file.
	mostCells() int
}

// rowFinder tells the rows among the records from blanks, comments and repeated headers.
type rowFinder struct {
	table  *Table
	top    top
	loader *loader
	// repeated has the header's cells, if a record that equals it is no row.
	repeated []string
	// odd lists the rows with too few or too many fields, which only a footer may be.
	odd []record
	// cutOff says which of the last rows have too few fields.
	cutOff lastRows
	// blanks counts the blank rows since the last other one, and lastLine is that of the last record.
	blanks, lastLine int
	hasComments      bool
}

// readRows stores the rows, and describes the columns.
func (t *Table) readRows(records recordSource, top top, h head) error {
	loader, err := newLoader(t)
	if err != nil {
		return err
	}
	defer loader.done.Wait()
	f := &rowFinder{table: t, top: top, loader: loader, lastLine: h.lastLine}
	// A header of numbers may equal a row.
	areWords := top.isWordy(h.header) || !slices.Contains(top.numeric, true)
	if t.header && (t.options.Version1 || areWords || hasNumbersUnlike(top, h.header)) {
		f.repeated = h.header.cells
	}
	if err := f.readAll(records); err != nil {
		return err
	}
	if t.rows == 0 {
		return errNoRows
	}
	if err := loader.finish(); err != nil {
		return err
	}
	rows := t.footerStart(top, f.cutOff)
	if len(f.odd) > 0 && f.odd[0].line <= t.lineOf(rows-1) {
		return f.oddRowError()
	}
	if rows < t.rows {
		t.options.Inform("line %d and what follows it are left out as totals or notes", t.lineOf(rows))
	}
	if f.blanks > 0 && t.options.KeepsBlankRows && t.width > 1 {
		t.options.Inform("the rows at the end that have only separators are left out, as a spreadsheet may add those")
	}
	t.rows = rows
	t.blank = slices.DeleteFunc(t.blank, func(row int) bool { return row >= rows })
	t.describeColumns(h.names)
	return nil
}

func (f *rowFinder) readAll(records recordSource) error {
	t := f.table
	for len(f.odd) <= mostFooterRows {
		r, err := records.nextUntaken(f.takePlain)
		if errors.Is(err, io.EOF) {
			return f.keepOnlyBlanks()
		}
		if err == nil {
			err = f.top.checkQuotes(r)
		}
		if err != nil {
			return err
		}
		if !f.isRow(r) {
			continue
		}
		if !t.options.KeepsBlankRows {
			f.blanks = 0
		}
		if (t.rows+f.blanks-mostFooterRows+1)*t.width > records.mostCells() {
			f.odd = append(f.odd, r)
			break
		}
		for ; f.blanks > 0; f.blanks-- {
			t.blank = append(t.blank, t.rows)
			if err := f.add(record{line: r.line}); err != nil {
				return err
			}
		}
		if len(r.cells) == 0 {
			t.blank = append(t.blank, t.rows)
		}
		t.short.add(t.rows, r, t.width)
		if err := f.add(r); err != nil {
			return err
		}
	}
	return f.oddRowError()
}

// keepOnlyBlanks keeps the rows of only separators in a table that has no others. Those are not a spreadsheet's padding.
func (f *rowFinder) keepOnlyBlanks() error {
	t := f.table
	if t.rows > 0 || t.width == 1 || !t.options.KeepsBlankRows || f.blanks > mostFooterRows {
		return nil
	}
	for ; f.blanks > 0; f.blanks-- {
		t.blank = append(t.blank, t.rows)
		if err := f.add(record{line: f.lastLine - f.blanks + 1}); err != nil {
			return err
		}
	}
	return nil
}

// takePlain adds a plain line that none of the rules of isRow can be about.
func (f *rowFinder) takePlain(number int, line []byte) (bool, error) {
	t := f.table
	followsBlanks := f.blanks > 0 && t.options.KeepsBlankRows
	if t.width == 1 || followsBlanks || !cutsPlainly(t.separator) || !f.loader.addPlain(line, f.isPlainRow) {
		return false, nil
	}
	f.cutOff[t.rows%mostFooterRows] = false
	return true, f.loader.endRow(number)
}

func (f *rowFinder) isPlainRow(b *block, first int) bool {
	t, start := f.table, b.cell(first)
	if strings.HasPrefix(start, "#") || (f.repeated != nil && start == f.repeated[0]) {
		return false
	}
	for field := t.width - 1; field >= 0; field-- {
		if b.cell(first+field) != "" {
			t.short.hasEmptyEnd = t.short.hasEmptyEnd || field < t.width-1
			return true
		}
	}
	return false
}

// isRow also notes the records that are blank or odd.
func (f *rowFinder) isRow(r record) bool {
	t := f.table
	if t.width == 1 { // where an empty line is an empty cell
		f.blanks += r.line - f.lastLine - 1
	}
	f.lastLine = r.lastLine
	misfit := r.fields < t.width || len(r.cells) > t.width
	switch {
	case len(r.cells) == 0 && t.width == 1 && t.options.KeepsBlankRows && bytes.Contains(r.raw, []byte(`""`)):
		return true // pandas writes a lone gap so, to tell it from an empty line
	case len(r.cells) == 0:
		if r.fields > 1 || t.width == 1 {
			f.blanks++
		}
		return false
	case slices.Equal(r.cells, f.repeated): // files that were joined end to end
		return false
	case t.width > 1 && (misfit || len(r.cells) == 1) && f.top.isComment(r):
		if !f.hasComments {
			t.options.Inform("line %d and any others like it are left out as comments", r.line)
		}
		f.hasComments = true
		return false
	case len(r.cells) > t.width || (misfit && (!t.header || len(r.cells) == 1 && f.top.width > 1)):
		f.odd = append(f.odd, record{line: r.line, fields: max(len(r.cells), min(r.fields, t.width-1))})
	}
	return true
}

func (f *rowFinder) add(r record) error {
	f.cutOff[f.table.rows%mostFooterRows] = r.fields < f.table.width
	return f.loader.add(r.line, r.cells)
}

func (f *rowFinder) oddRowError() error {
	if f.top.isSheet {
		return fmt.Errorf("line %d has %d fields, but the table has %d columns; %s", f.odd[0].line, f.odd[0].fields, f.table.width, besideSheet)
	}
	return fmt.Errorf("line %d has %d fields, but the table has %d columns; correct it, quote the values that contain %q, "+
		"or set data.separator", f.odd[0].line, f.odd[0].fields, f.table.width, f.table.separator)
}

// hasNumbersUnlike reports whether a header of numbers could not pass for one of the rows.
func hasNumbersUnlike(t top, header record) bool {
	return len(header.cells) == t.width && (t.standsOut(header, t.records) || slices.ContainsFunc(t.records, hasFraction))
}

// isComment judges a record that does not fill the table's columns. A value such as #ff0000 may start a row.
func (t top) isComment(r record) bool {
	first := r.cells[0]
	switch {
	case !r.isComment() || isAmong(missingWords, first):
		return false
	case t.options.Version1:
		return true
	case t.categories.has(first):
		return false
	}
	_, numbers := t.count(r)
	// A row to predict for, such as "#17,,", may have only its name.
	mayBeName := t.options.KeepsBlankRows && r.fields >= t.width && !t.numeric[0]
	return first == "#" || strings.HasPrefix(first, "# ") || (len(r.cells) != t.width && numbers == 0 && !mayBeName)
}

// checkQuotes refuses a record of several lines that are rows themselves. Two stray quotes have then joined them.
func (t top) checkQuotes(r record) error {
	if r.lastLine == r.line || t.options.Version1 {
		return nil
	}
	lines, rows, hasLoneQuote := 0, 0, false
	for line := range strings.Lines(string(r.raw)) {
		var row record
		if row.cells = strings.Split(line, t.separator); t.separator == " " {
			row.cells = strings.Fields(line)
		}
		for i, cell := range row.cells {
			hasLoneQuote = hasLoneQuote || (lines == 0 && strings.TrimSpace(cell) == `"`)
			row.cells[i] = strings.Trim(cell, "\" \t\n")
		}
		if strings.TrimSpace(line) != "" {
			lines++
		}
		words, _ := t.count(row)
		if words == 0 && len(row.cells) >= t.width && strings.Join(row.cells[t.width:], "") == "" && strings.TrimSpace(line) != "" {
			rows++
		}
	}
	// Without numbers to go by, a few lines of a text may have the right number of separators by chance.
	const beyondChance = 5
	telling := hasLoneQuote || slices.Contains(t.numeric, true) || (t.width > 1 && lines >= beyondChance)
	if !telling || 4*rows <= 3*lines {
		return nil
	}
	return fmt.Errorf(`the quote on line %d and the one on line %d make one value of all the rows between them; `+
		`remove both, or write such a cell in quotes with its own quote doubled, as """"`, r.line, r.lastLine)
}
