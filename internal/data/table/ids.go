package table

import (
	"math"
	"regexp"
	"slices"
)

// idSampleRows show that a long column holds ids, before a list of them all is made.
const idSampleRows = 1 << 16

// startsWithIDs reports whether a long column has next to no repeats in its first rows.
func (t *Table) startsWithIDs(c Column) bool {
	if t.Rows() <= idSampleRows {
		return false
	}
	field, gapWords := t.columns[c.Position-1].field, c.GapWords()
	seen, repeats := map[string]bool{}, 0
	for row := 0; row < idSampleRows && 100*repeats < idSampleRows; row++ {
		cell := t.cell(row, field)
		if seen[cell] && !isAmong(gapWords, cell) {
			repeats++
		}
		seen[cell] = true
	}
	return 100*repeats < len(seen) && len(seen) > mostOneHot
}

var (
	indexName = regexp.MustCompile(`^(?i:#|nr?o?\.?|index|row|s[lr]?[ _.]*no\.?)$`)
	idName    = regexp.MustCompile(`^(?i:id|.*[ _.-]id)$|[a-z]I[dD]$`)
	// Other words before such an ending may well be quantities, as in "paid" and "passenger number".
	keyName = regexp.MustCompile(`^(?i:(row|serial|record|account|invoice|order|client|customer|employee)[ _.-]?(id|number|num|no\.?)|` +
		`(user|member|patient|passenger|student|transaction|loan)id)$`)
)

// namesRows reports whether a column is the unnamed first one that pandas and R write, has no name or that of an index and
// counts up, or has that of an id and whole numbers that never repeat.
func (t *Table) namesRows(i int) bool {
	const fewestToCount, fewestToDiffer = 3, 20
	c := t.columns[i]
	if !c.named && (!t.header || i == 0) {
		return t.header && t.hasRowNames(c)
	}
	isID := idName.MatchString(c.name) || keyName.MatchString(c.name)
	isIndex := !c.named || indexName.MatchString(c.name) // each time that pandas saves its index, the last one moves right
	if (!isID && !isIndex) || c.numbers < max(t.Rows(), fewestToCount) {
		return false
	}
	values := make([]float64, min(t.Rows(), idSampleRows))
	if t.numbers(c.field, point, 0, values) < len(values) {
		return false
	}
	countsUp, areWhole := true, true
	for row, value := range values {
		countsUp = countsUp && value == values[0]+float64(row)
		areWhole = areWhole && value == math.Trunc(value)
	}
	if countsUp || !isID || !areWhole || len(values) < fewestToDiffer {
		return countsUp
	}
	slices.Sort(values)
	return 100*len(slices.Compact(values)) >= 99*len(values) // a few rows may be there twice
}

// hasRowNames reports whether a column has whole numbers, or texts of which most occur once.
func (t *Table) hasRowNames(c column) bool {
	if c.isNumeric() {
		return c.needs == 0 && !c.ambiguous
	}
	rows, seen := min(t.Rows(), sampleRecords), map[string]bool{}
	for row := range rows {
		seen[t.cell(row, c.field)] = true
	}
	return 2*len(seen) > rows
}
