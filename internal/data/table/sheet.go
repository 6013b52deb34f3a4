package table

import (
	"errors"
	"io"
	"math"
	"strings"
)

// besideSheet is the way out of a row that is wider than the table.
const besideSheet = "clear the cells beside the table, or give their column a name"

// ParseSheet finds the table among the rows of a spreadsheet as Parse does among lines, with the same rules for titles,
// the header and totals. next returns a row's number, counted from 1, and its cells, or io.EOF. It may skip empty rows,
// leave out the empty cells at the end of a row, and use their memory again.
func ParseSheet(next func() (line int, cells []string, err error), options Options) (*Table, error) {
	s := &sheet{read: next}
	top := top{options: options, separator: builtSeparator, isSheet: true}
	var fields, bytes int
	for wantsMoreRecords(len(top.records), fields, bytes) {
		r, err := s.readRecord()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(r.cells) == 0 {
			continue
		}
		cells := make([]string, len(r.cells))
		for i, cell := range r.cells {
			cells[i] = strings.Clone(cell)
			bytes += len(cell)
		}
		r.cells = cells
		top.records = append(top.records, r)
		fields += len(cells)
		s.width = max(s.width, len(cells))
	}
	for i := range top.records {
		top.records[i].fields = s.width
	}
	top.describe()
	h, err := top.findHead()
	if err != nil {
		return nil, err
	}
	s.ahead = top.records[h.records:]
	s.line = h.lastLine
	t := newTable(top, h)
	if err := t.readRows(s, top, h); err != nil {
		return nil, err
	}
	return t, nil
}

// sheet gives the records that a spreadsheet would have if it were saved as CSV: one for each row, all of one width.
type sheet struct {
	read  func() (line int, cells []string, err error)
	width int
	// ahead has the records that have been read and not yet given, and line is that of the last one given.
	ahead []record
	line  int
	cells []string
	ended bool
}

func (s *sheet) readRecord() (record, error) {
	if s.ended {
		return record{}, io.EOF
	}
	line, cells, err := s.read()
	if err != nil {
		s.ended = true
		return record{}, err
	}
	s.cells = append(s.cells[:0], cells...)
	r := record{line: line, lastLine: line, cells: trimCells(s.cells)}
	r.fields = max(s.width, len(r.cells))
	return r, nil
}

// nextUntaken has no lines to offer.
func (s *sheet) nextUntaken(func(int, []byte) (bool, error)) (record, error) {
	if len(s.ahead) == 0 {
		r, err := s.readRecord()
		if err != nil {
			return r, err
		}
		s.ahead = []record{r}
	}
	r := s.ahead[0]
	if r.line > s.line+1 {
		s.line++
		return record{line: s.line, lastLine: s.line, fields: s.width}, nil
	}
	s.line = r.line
	s.ahead = s.ahead[1:]
	return r, nil
}

func (s *sheet) mostCells() int { return math.MaxInt }
