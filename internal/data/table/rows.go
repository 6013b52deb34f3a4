package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// The memory of a table besides its text. A row's includes the lists of rows that splits and streams make,
// and a column's its name, profile, reader and entry in the stored encoding.
const (
	bytesPerCell   = 4
	bytesPerRow    = 48
	bytesPerColumn = 1024
)

// readRows stores the records from the first row on. It writes their cells over the text that has been read,
// which is longer by the separators, so a table takes its text's memory only once.
func (t *Table) readRows(text []byte, top top, header, first record) error {
	begin, lastLine := first.start, first.line-1
	if t.header {
		begin, lastLine = header.start+len(header.raw), header.lastLine
	}
	if err := t.allocate(text, begin); err != nil {
		return err
	}
	// A header of numbers may equal a row.
	skipsHeader := t.header && (t.options.Version1 || top.isWordy(header) || !slices.Contains(top.numeric, true) ||
		hasNumbersUnlike(top, header))
	s := newScanner(text, begin, t.separator, t.admit)
	var odd []record // rows with too few or too many fields, which only a footer may be
	comments, blanks, whole := 0, 0, false
	for len(odd) <= mostFooterRows {
		r, err := s.next()
		if whole = errors.Is(err, io.EOF); whole {
			break
		}
		if err == nil {
			err = top.checkQuotes(r)
		}
		if err != nil {
			return err
		}
		if t.width == 1 { // where an empty line is an empty cell
			blanks += r.line - lastLine - 1
		}
		lastLine = r.lastLine
		misfit := r.fields < t.width || len(r.cells) > t.width
		switch {
		case len(r.cells) == 0:
			if r.fields > 1 || t.width == 1 {
				blanks++
			}
			continue
		case skipsHeader && slices.Equal(r.cells, header.cells): // files that were joined end to end
			continue
		case t.width > 1 && (misfit || len(r.cells) == 1) && top.isComment(r):
			if comments++; comments == 1 {
				t.options.Inform("line %d and any others like it are left out as comments", r.line)
			}
			continue
		case len(r.cells) > t.width || (misfit && (!t.header || len(r.cells) == 1 && top.width > 1)):
			odd = append(odd, record{line: r.line, fields: max(len(r.cells), min(r.fields, t.width-1))})
		}
		if !t.options.KeepsBlankRows {
			blanks = 0
		}
		if t.Rows()+blanks >= cap(t.lines) {
			odd = append(odd, r)
			break
		}
		for ; blanks > 0; blanks-- {
			t.blank = append(t.blank, t.Rows())
			t.add(record{line: r.line})
		}
		t.add(r)
	}
	if t.Rows() == 0 && len(odd) == 0 {
		return errNoRows
	}
	rows := t.Rows()
	if whole {
		rows = t.footerStart(top)
	}
	if len(odd) > 0 && (!whole || odd[0].line <= t.lineOf(rows-1)) {
		return fmt.Errorf("line %d has %d fields, but the table has %d columns; correct it, quote the values that contain %q, "+
			"or set data.separator", odd[0].line, odd[0].fields, t.width, t.separator)
	}
	if rows < t.Rows() {
		t.options.Inform("line %d and what follows it are left out as totals or notes", t.lineOf(rows))
	}
	t.lines = t.lines[:rows]
	t.blank = slices.DeleteFunc(t.blank, func(row int) bool { return row >= rows })
	if len(t.blank) > 0 {
		t.options.Inform("row %d of the data and any others without values get no prediction", t.blank[0]+1)
	}
	return nil
}

// hasNumbersUnlike reports whether a header of numbers could not pass for one of the rows.
func hasNumbersUnlike(t top, header record) bool {
	return len(header.cells) == t.width && (t.standsOut(header, t.records) || slices.ContainsFunc(t.records, hasFraction))
}

// allocate makes room for a row on every line. Rows that lack fields must not multiply the memory, so there are
// no more cells than the text has bytes, but for a footer's.
func (t *Table) allocate(text []byte, begin int) error {
	rows := min(bytes.Count(text[begin:], newline)+1, len(text)/t.width+mostFooterRows)
	more := int64(rows)*int64(t.width*bytesPerCell+bytesPerRow) + int64(t.width)*bytesPerColumn
	t.rowBytes = int64(len(text)) + more
	if err := t.admit(0); err != nil {
		return err
	}
	heap.MakeRoom(int(more))
	t.text = text[:0]
	t.starts = make([]uint32, 1, rows*t.width+1)
	t.lines = make([]uint32, 0, rows)
	t.cutOff = make([]bool, 0, rows)
	return nil
}

func (t *Table) add(r record) {
	for field := range t.width {
		if field < len(r.cells) {
			t.text = append(t.text, r.cells[field]...)
		}
		t.starts = append(t.starts, uint32(len(t.text)))
	}
	t.lines = append(t.lines, uint32(r.line))
	t.cutOff = append(t.cutOff, r.fields < t.width)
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
	return first == "#" || strings.HasPrefix(first, "# ") || (len(r.cells) != t.width && numbers == 0)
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
