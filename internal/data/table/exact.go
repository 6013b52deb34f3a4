package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// MayBeUnquotedError is about a text with tabs between its fields, which may be well-formed if its quotes mean nothing.
type MayBeUnquotedError struct{ error }

// ExactRows reads a CSV or TSV file of texts, and keeps the spaces around them. Nothing in such a file tells a header
// from a row, so it has one unless the options say otherwise.
type ExactRows struct {
	// Names has one for each field. It is empty for a field that the header does not name.
	Names []string

	scanner       scanner
	separator     string
	ignoresQuotes bool
	hasHeader     bool
}

// NewExactRows reads the header. With ignoresQuotes, every line is a row, and every separator ends a field.
func NewExactRows(text io.Reader, options Options, ignoresQuotes bool) (*ExactRows, error) {
	in, err := newInput(text, options.Admit)
	if err != nil {
		return nil, err
	}
	begin, separator := 0, options.Separator
	if line := separatorLine.FindSubmatch(in.between(0, min(in.end(), 4096))); line != nil {
		begin = len(line[0])
		separator = string(line[1])
	}
	sample := func(separator string) []record {
		records, _ := newScanner(in, begin, separator).sample() // a malformed record is reported when it is reached
		return records
	}
	if separator == "" {
		separator = guessSeparator(false, sample)
	}
	rows := &ExactRows{scanner: newRowScanner(in, begin, separator), separator: separator, ignoresQuotes: ignoresQuotes}
	rows.scanner.keepSpaces()
	width, _ := commonest(sample(separator), cellCount)
	if options.Header != nil && !*options.Header {
		width, _ = commonest(sample(separator), fieldCount)
		for i := range width {
			rows.Names = append(rows.Names, strconv.Itoa(i+1))
		}
		return rows, nil
	}
	return rows, rows.readHeader(sample(separator), width, options.Inform)
}

// readHeader takes the first records, and the number of cells that most of them have.
func (r *ExactRows) readHeader(first []record, width int, inform Inform) error {
	// A title is narrower than the rows, and has one cell or starts as a comment does.
	isHeader := func(header record) bool {
		return len(header.cells) >= width || (len(header.cells) > 1 && !header.isComment())
	}
	const mostTitleRows = 20
	at := slices.IndexFunc(first[:min(len(first), mostTitleRows)], isHeader)
	headerLine := 0
	if at > 0 {
		headerLine = first[at].line
		inform("line %d is the header, and the lines above it are left out", headerLine)
	}
	for {
		cells, line, err := r.next()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("it has no rows")
		case err != nil:
			return err
		case line < headerLine || areBlank(cells):
			continue
		}
		// A space after each separator in the header is the file's layout, and no part of the texts.
		isPadded := len(cells) > 1 && !slices.ContainsFunc(cells[1:], func(cell string) bool { return !strings.HasPrefix(cell, " ") })
		r.scanner.reader.TrimLeadingSpace = (isPadded && r.separator != "\t") || r.separator == " "
		if isPadded && at >= 0 {
			cells = first[at].cells // whose quotes have been read
		}
		r.Names = slices.Clone(trimCells(cells))
		r.hasHeader = true
		return nil
	}
}

func areBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// Next returns a cell for each name and the line of the row, or io.EOF. A row that is blank has no cells.
// The slice is valid until the next call.
func (r *ExactRows) Next() (cells []string, line int, err error) {
	cells, line, err = r.next()
	width := len(r.Names)
	switch {
	case err != nil:
		return nil, 0, err
	case areBlank(cells):
		return nil, line, nil
	case width > 1 && r.hasHeader && slices.Equal(cells, r.Names): // where files were joined
		return nil, 0, fmt.Errorf("line %d repeats the header; remove it", line)
	case len(cells) < width || !areBlank(cells[width:]):
		return nil, 0, r.mayBeUnquoted(fmt.Errorf("line %d has %d fields, and the table has %d; "+
			"put quotes around a text that has a separator or a line break in it, or set data.separator", line, len(cells), width))
	}
	return cells[:width], line, nil
}

func (r *ExactRows) next() (cells []string, line int, err error) {
	start, err := r.scanner.lines.beginRecord()
	if err != nil {
		return nil, 0, err
	}
	if r.ignoresQuotes {
		return strings.Split(string(bytes.TrimSuffix(r.scanner.lines.rest, newline)), r.separator), start.line, nil
	}
	cells, err = r.scanner.fields(&start)
	if errors.Is(err, csv.ErrQuote) {
		err = r.mayBeUnquoted(quoteError(start))
	}
	return cells, start.line, err
}

func (r *ExactRows) mayBeUnquoted(err error) error {
	if r.separator != "\t" {
		return err
	}
	return MayBeUnquotedError{err}
}
