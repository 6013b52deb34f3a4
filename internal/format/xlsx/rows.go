package xlsx

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// Uncalculated is the cell of a formula whose result the workbook does not have.
const Uncalculated = "#UNCALCULATED"

// Rows reads one sheet.
type Rows struct {
	// HasUncalculated says that one of the cells so far was Uncalculated.
	HasUncalculated bool
	// HasFraction says for each column, counted from 0, that one of its cells so far was a stored number with a point.
	HasFraction [excelize.MaxColumns]bool

	*survey
	iterator *excelize.Rows
	// at is the row that the iterator is on, and merged has by its column each merge that reaches it.
	at     int
	merged map[int]mergedValue
}

type mergedValue struct {
	value  string
	bottom int
}

// Rows checks a sheet, and starts to read it. Call it once for a workbook.
func (w *Workbook) Rows(ctx context.Context, sheet Sheet) (*Rows, error) {
	found, err := w.survey(ctx, sheet)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found.merges, func(a, b merge) int { return cmp.Compare(a.top, b.top) })
	content, err := w.archive.load(sheet.part)
	if err != nil {
		return nil, err
	}
	w.library.Pkg.Store(sheet.part, content)
	iterator, err := w.library.Rows(sheet.Name)
	if err != nil {
		return nil, fmt.Errorf("%.200w; rename the sheet", err)
	}
	return &Rows{survey: found, iterator: iterator, merged: map[int]mergedValue{}}, nil
}

// Next returns the next row that has a value, and its number from 1, or io.EOF. The cells are spelled as in a CSV file.
func (r *Rows) Next(ctx context.Context) (row int, cells []string, err error) {
	if err := ctx.Err(); err != nil {
		return 0, nil, err
	}
	if len(r.notes) == 0 {
		return 0, nil, io.EOF
	}
	row = int(r.notes[0].row)
	for ; r.at < row; r.at++ {
		if !r.iterator.Next() {
			return 0, nil, damaged("row %d cannot be read", row)
		}
		// The iterator loses its count unless the cells of each row are taken.
		if cells, err = r.iterator.Columns(); err != nil {
			return 0, nil, damaged("%v", err)
		}
	}
	for ; len(r.notes) > 0 && int(r.notes[0].row) == row; r.notes = r.notes[1:] {
		n := r.notes[0]
		if int(n.column) <= len(cells) { // the library leaves out empty texts at the end
			cells[n.column-1] = r.spell(n, cells[n.column-1])
		}
	}
	cells, err = r.fillMerged(cells)
	return row, cells, err
}

// spell turns a stored value into a cell.
func (r *Rows) spell(n note, stored string) string {
	// XlsxWriter gives every formula the result 0, and leaves it to Excel to replace that.
	isPlaceholder := n.isFormula && stored == "0" && r.book.recalculates && !r.hasResults
	if n.kind == kindUncalculated || isPlaceholder {
		r.HasUncalculated = true
		return Uncalculated
	}
	if n.kind == kindText {
		return stored
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(stored), 64)
	switch {
	case err != nil:
		return stored
	case n.kind == kindBool && number == 0:
		return "False"
	case n.kind == kindBool:
		return "True"
	case n.kind != kindNumber:
		if date, ok := r.book.spellDate(number, n.kind, r.hasTimes[int(n.column)]); ok {
			return date
		}
	}
	cell := spellNumber(stored, number)
	if strings.Contains(cell, ".") {
		r.HasFraction[n.column-1] = true
	}
	return cell
}

// spellNumber gives 0.1 for the 0.10000000000000001 that Excel stores. A whole number keeps all its digits.
func spellNumber(stored string, number float64) string {
	switch {
	case !strings.ContainsAny(stored, ".eE"):
		return stored
	case math.Abs(number) >= 1e-4 && math.Abs(number) < 1e21:
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return strconv.FormatFloat(number, 'g', -1, 64)
}

// fillMerged gives each cell of a merge the value of the first, which is the only one that stores it.
func (r *Rows) fillMerged(cells []string) ([]string, error) {
	for ; len(r.merges) > 0 && r.merges[0].top <= r.at; r.merges = r.merges[1:] {
		m := r.merges[0]
		if m.top == r.at && m.column <= len(cells) && cells[m.column-1] != "" {
			r.merged[m.column] = mergedValue{value: cells[m.column-1], bottom: m.bottom}
		}
	}
	for column, m := range r.merged {
		if m.bottom < r.at {
			delete(r.merged, column)
			continue
		}
		added := max(column-len(cells), 0)
		const workPerCell = 64
		if err := r.book.archive.allowance.Spend(len(m.value) + workPerCell*(1+added)); err != nil {
			return nil, err
		}
		cells = append(cells, make([]string, added)...)
		cells[column-1] = m.value
	}
	return cells, nil
}
