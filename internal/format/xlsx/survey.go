package xlsx

// A sheet is <sheetData>, with a <row> of <c> cells for each row, and then the merged ranges. A cell has a type and a
// style, and holds a formula <f>, a value <v> or a text <is>. Rows and cells may leave out their positions.

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// kind is what a cell holds.
type kind uint8

const (
	kindNumber kind = iota
	kindDate
	kindTime
	kindBool
	kindText
	kindUncalculated
)

// note describes a cell that has a value or a formula. Rows and columns count from 1.
type note struct {
	row       int32
	column    uint16
	kind      kind
	isFormula bool
}

// merge is cells of one column that show the value of the first.
type merge struct{ column, top, bottom int }

// survey is the pass over a sheet that comes before the library's.
type survey struct {
	book   *Workbook
	shared []textSize

	// notes are in the order of the sheet.
	notes  []note
	merges []merge
	// hasTimes lists the columns that have a date with a time of day.
	hasTimes map[int]bool
	// hasResults says that some formula has another value than 0.
	hasResults bool
	// widths is the sum of the last filled column of each row, and longestRow the most bytes of text in one.
	widths, longestRow int

	// The rest is about the place that the pass has reached.
	isPastData        bool
	row, column       int
	lastFilled, bytes int
	cell              *cell
}

// cell is one that has not ended yet.
type cell struct {
	cellType             string
	style                int
	isFormula, hasResult bool
	// inside is the name of its child that is open.
	inside string
	value  []byte
	size   textSize
}

func (w *Workbook) survey(ctx context.Context, sheet Sheet) (*survey, error) {
	shared, err := w.loadSharedTexts(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{book: w, shared: shared, hasTimes: map[int]bool{}}
	if err := w.archive.walk(ctx, sheet.part, s.visit); err != nil {
		return nil, err
	}
	if !s.isPastData {
		return nil, damaged("%s is no sheet", sheet.part)
	}
	const rowsHeld = 4 // by the library, and by whoever looks for the header
	return s, w.archive.hold(rowsHeld * int64(s.longestRow))
}

// The depths of a sheet's elements.
const (
	dataDepth = 2
	rowDepth  = 3
	cellDepth = 4
)

func (s *survey) visit(token xml.Token, depth int) error {
	start, starts := token.(xml.StartElement)
	end, ends := token.(xml.EndElement)
	name := start.Name.Local + end.Name.Local
	switch {
	case s.isPastData && starts && name == "mergeCell":
		return s.addMerge(attribute(start, "ref"))
	case s.isPastData:
		return nil
	case (name == "sheetData" && depth != dataDepth) || (name == "row" && depth != rowDepth) || (name == "c" && depth != cellDepth):
		return damaged("a <%s> is out of its place", name)
	case name == "sheetData":
		s.isPastData = ends
	case name == "row" && starts:
		return s.startRow(start)
	case name == "c" && starts:
		return s.startCell(start)
	case name == "c":
		return s.endCell()
	case s.cell != nil:
		return s.cell.add(token, depth)
	}
	return nil
}

func attribute(element xml.StartElement, name string) (value string) {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			value = a.Value
		}
	}
	return value
}

func (s *survey) startRow(element xml.StartElement) (err error) {
	row := s.row + 1
	stated := attribute(element, "r")
	if stated != "" {
		row, err = strconv.Atoi(stated)
	}
	if err != nil || row <= s.row || row > excelize.TotalRows {
		return damaged("the row after row %d is out of order, or past Excel's last", s.row)
	}
	s.row = row
	s.column, s.lastFilled, s.bytes = 0, 0, 0
	return nil
}

func (s *survey) startCell(element xml.StartElement) (err error) {
	column := s.column + 1
	stated := attribute(element, "r")
	if stated != "" {
		column, _, err = excelize.CellNameToCoordinates(stated)
	}
	if err != nil || s.row == 0 || column <= s.column || column > excelize.MaxColumns {
		return damaged("a cell of row %d is out of order, or past Excel's last column", s.row)
	}
	s.column = column
	s.cell = &cell{cellType: attribute(element, "t")}
	for _, a := range element.Attr {
		if a.Name.Local != "s" {
			continue
		}
		if s.cell.style, err = strconv.Atoi(a.Value); err != nil {
			return damaged("cell %s has no valid style", s.place())
		}
	}
	return nil
}

func (s *survey) place() string { return cellName(s.column, s.row) }

func cellName(column, row int) string {
	name, _ := excelize.CoordinatesToCellName(column, row)
	return name
}

func (c *cell) add(token xml.Token, depth int) error {
	switch token := token.(type) {
	case xml.StartElement:
		if depth == cellDepth+1 {
			c.inside = token.Name.Local
			c.isFormula = c.isFormula || c.inside == "f"
			c.hasResult = c.hasResult || c.inside == "v" || c.inside == "is"
		}
	case xml.CharData:
		if depth > cellDepth && (c.inside == "v" || c.inside == "is") {
			c.value = append(c.value, token...)
		}
	}
	return c.size.add(token)
}

func (s *survey) endCell() error {
	c := s.cell
	s.cell = nil
	value := string(bytes.TrimSpace(c.value))
	if len(c.value) == 0 && !c.isFormula {
		return nil
	}
	if c.cellType == "s" && value != "" {
		index, err := strconv.Atoi(value)
		if err != nil || index < 0 || index >= len(s.shared) {
			return damaged("cell %s refers to a text that is not there", s.place())
		}
		c.size = s.shared[index]
	}
	if err := s.count(c.size); err != nil {
		return err
	}
	n := note{row: int32(s.row), column: uint16(s.column), kind: s.kindOf(c, value), isFormula: c.isFormula}
	if n.kind == kindDate && !isMidnight(value) {
		s.hasTimes[s.column] = true
	}
	if c.isFormula && value != "" && value != "0" {
		s.hasResults = true
	}
	return appendHeld(s.book.archive, &s.notes, n, 8)
}

// appendHeld appends to a list whose items have that many bytes, and counts its memory.
func appendHeld[T any](a *archive, list *[]T, item T, bytesEach int64) error {
	*list = append(*list, item)
	const batch, growth = 1024, 3
	if len(*list)%batch != 0 {
		return nil
	}
	return a.hold(batch * growth * bytesEach)
}

// count refuses a cell that would take the library too long, which fills a row with empty cells up to each.
func (s *survey) count(size textSize) error {
	s.widths += s.column - s.lastFilled
	s.lastFilled = s.column
	const fewCells, mostEmptyPerFilled = 1 << 22, 100
	if s.widths > fewCells+mostEmptyPerFilled*len(s.notes) {
		return fmt.Errorf("cells such as %s lie far to the right of the others; clear them, or move the table to column A", s.place())
	}
	s.bytes += size.bytes
	s.longestRow = max(s.longestRow, s.bytes)
	return s.book.archive.allowance.Spend(size.work())
}

func (s *survey) kindOf(c *cell, value string) kind {
	isText := c.cellType != "" && c.cellType != "n" && c.cellType != "b"
	hasResult := value != "" || (isText && c.hasResult) // a text may be empty
	switch {
	case c.isFormula && !hasResult:
		return kindUncalculated
	case isText: // also an error such as #N/A, and a date that is spelled out
		return kindText
	case c.cellType == "b":
		return kindBool
	case c.style >= 0 && c.style < len(s.book.formats):
		return s.book.formats[c.style]
	}
	return kindNumber
}

// addMerge leaves out a range of several columns, which is a title: only its first cell has the value.
func (s *survey) addMerge(reference string) error {
	first, last, _ := strings.Cut(reference, ":")
	left, top, errFirst := excelize.CellNameToCoordinates(first)
	right, bottom, errLast := excelize.CellNameToCoordinates(last)
	if errFirst != nil || errLast != nil || left != right {
		return nil
	}
	return appendHeld(s.book.archive, &s.merges, merge{column: left, top: top, bottom: bottom}, 24)
}

// Filling says how much a sheet holds.
type Filling int

// A table has at least two rows of two values. Fewer values may be notes, or a table of one column.
const (
	Empty Filling = iota
	FewValues
	Table
)

// Filling reads as much of a sheet as it needs to.
func (w *Workbook) Filling(ctx context.Context, sheet Sheet) (Filling, error) {
	filling, values, wideRows := Empty, 0, 0
	err := w.archive.walk(ctx, sheet.part, func(token xml.Token, depth int) error {
		start, _ := token.(xml.StartElement)
		switch start.Name.Local {
		case "row":
			values = 0
		case "v", "is":
			filling = FewValues
			values++
			if values == 2 {
				wideRows++
			}
		}
		if wideRows == 2 {
			return errStop
		}
		return nil
	})
	if errors.Is(err, errStop) {
		return Table, nil
	}
	return filling, err
}
