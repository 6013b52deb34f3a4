package table

import (
	"math"
	"regexp"
	"slices"
	"strings"
)

// mostFooterRows is how many totals and notes may follow the rows.
const mostFooterRows = 20

var totalWord = regexp.MustCompile(`^(?i:(grand |sub-?)?total(s|e|es|t)?|totaal|sum(me|ma|a)?|gesamt(summe)?|average|mean)( \(.*\))? ?:?$`)

// lastRows has a flag for each row that could be part of a footer, at its index modulo their number.
type lastRows [mostFooterRows]bool

// footerStart returns the number of rows above the totals and notes at the table's end.
func (t *Table) footerStart(top top, cutOff lastRows) int {
	data := t.Rows()
	for data > max(1, t.Rows()-mostFooterRows) && t.soundsLikeFooter(data-1, cutOff[(data-1)%mostFooterRows]) {
		data--
	}
	if t.options.Version1 {
		return data
	}
	for row := t.Rows() - 1; row >= data; row-- {
		if t.isData(row, data, top, cutOff[row%mostFooterRows]) {
			return row + 1
		}
	}
	if t.isBareTotal(data - 1) {
		return data - 1
	}
	return data
}

// isBareTotal reports whether a row has no word for a total, but a gap and otherwise only the sums of the rows above.
func (t *Table) isBareTotal(row int) bool {
	if row < fewestForASum || !t.hasGap(row, row) {
		return false
	}
	standsOut := false
	for _, field := range t.filledFields(row) {
		value, above := t.fields[field].number(row).likelyValue(), t.addUp(field, row)
		if !isNear(value, above.sum) {
			return false
		}
		standsOut = standsOut || math.Abs(value) > 2*above.largest
	}
	return standsOut
}

func (t *Table) filledFields(row int) (filled []int) {
	for field := range t.width {
		if t.cell(row, field) != "" {
			filled = append(filled, field)
		}
	}
	return filled
}

// occursAbove reports whether a cell's column has the same value in an earlier row.
func (t *Table) occursAbove(row, field int) bool {
	cell := t.cell(row, field)
	for above := range row {
		if strings.EqualFold(t.cell(above, field), cell) {
			return true
		}
	}
	return false
}

// soundsLikeFooter reports whether a row is blank, starts with a word for a total, or is a note on a line of its own.
func (t *Table) soundsLikeFooter(row int, isCutOff bool) bool {
	filled := t.filledFields(row)
	if len(filled) == 0 {
		return true
	}
	first := t.cell(row, filled[0])
	// The words of a note may hold the separator, but a row with a gap is no note.
	isNumber := func(field int) bool { return t.fields[field].number(row).valid != 0 }
	isNote := !slices.ContainsFunc(filled, isNumber) && strings.ContainsAny(first, " :`") && (len(filled) == 1 || isCutOff)
	return t.width > 1 && (isNote || totalWord.MatchString(first)) && !t.occursAbove(row, filled[0])
}

// isData reports whether a row that sounds like a footer is one of the data all the same. The first rows are.
func (t *Table) isData(row, rows int, top top, isCutOff bool) bool {
	filled := t.filledFields(row)
	isNumeric := func(field int) bool { return field < top.width && top.numeric[field] }
	switch {
	case len(filled) == 0:
		return t.width == 1 || len(t.blank) == t.Rows()
	case top.categories.has(t.cell(row, filled[0])):
		return true
	case t.options.KeepsBlankRows && len(filled) == 1 && !isCutOff && t.isLoneValue(row, rows, filled[0]):
		return true // a row to predict for may have only its name or its time
	case isNumeric(filled[0]) || t.hasGap(row, rows):
		return false
	}
	numbers, summaries := 0, 0
	for _, field := range filled[1:] {
		if !isNumeric(field) && t.occursAbove(row, field) {
			return true
		}
		if isNumeric(field) {
			numbers++
			if t.summarizes(t.cell(row, field), field, rows) {
				summaries++
			}
		}
	}
	return numbers == 0 || 2*summaries < numbers
}

// isLoneValue reports whether a row's only cell is no note. A note starts in the table's first column, and is unlike the cells
// above it in its spaces or colons.
func (t *Table) isLoneValue(row, rows, field int) bool {
	cell := t.cell(row, field)
	if totalWord.MatchString(cell) {
		return false
	}
	for above := range min(rows, sampleRecords) {
		other := t.cell(above, field)
		isAlike := strings.Count(other, " ") == strings.Count(cell, " ") && strings.Count(other, ":") == strings.Count(cell, ":")
		if isAlike || (field > 0 && t.cell(above, field-1) != "" && !strings.Contains(cell, ":")) {
			return true
		}
	}
	return false
}

// hasGap reports whether a row lacks a value that most of the first rows have.
func (t *Table) hasGap(row, rows int) bool {
	rows = min(rows, sampleRecords)
	for field := range t.width {
		if t.cell(row, field) != "" {
			continue
		}
		filled := 0
		for above := range rows {
			if t.cell(above, field) != "" {
				filled++
			}
		}
		if 2*filled > rows {
			return true
		}
	}
	return false
}

// summarizes reports whether a cell is no number, the sum or the mean of a column's first rows, or as large as only a sum is.
func (t *Table) summarizes(cell string, field, rows int) bool {
	value, above := parseNumber(cell).likelyValue(), t.addUp(field, rows)
	isSummary := above.count > 1 && (isNear(value, above.sum) || isNear(value, above.sum/above.count))
	return math.IsNaN(value) || isSummary || (above.count >= fewestForASum && math.Abs(value) > 2*above.largest)
}

// fewestForASum is how many numbers it takes for their sum to be told from one of them.
const fewestForASum = 10

type columnTotal struct {
	sum, largest, count float64
}

// addUp takes the numbers in a field's first rows.
func (t *Table) addUp(field, rows int) (total columnTotal) {
	for row := range rows {
		value := t.fields[field].number(row).likelyValue()
		if !math.IsNaN(value) {
			total.sum += value
			total.largest = max(total.largest, math.Abs(value))
			total.count++
		}
	}
	return total
}

func isNear(value, target float64) bool {
	const rounding = 0.005
	return math.Abs(value-target) <= rounding*math.Abs(target)
}
