package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/internal/job"
)

// gapCategory is the category of the rows without a text.
const gapCategory = ""

// missingDates are what pandas and MySQL write for a date that is not there.
var missingDates = []string{"nat", "0000-00-00", "0000-00-00 00:00:00"}

func isMissingDate(cell string) bool { return IsGap(cell) || isAmong(missingDates, cell) }

// GapWords returns in lower case the cells that stand for no value in a column.
func (c Column) GapWords() []string {
	switch {
	case c.Kind == Number:
		return slices.Concat(missingWords, missingNumbers)
	case c.IsDate():
		return slices.Concat(missingWords, missingNumbers, missingDates)
	case c.Literal || c.Kind == Image:
		return []string{""}
	}
	return missingWords
}

// missingError is for a gap in a column that a job reads under that name, and that cannot be filled.
func (t *Table) missingError(name string, r *reader, row int) error {
	cell := t.cell(row, r.field)
	problem := "the value is missing"
	if cell != "" {
		problem = fmt.Sprintf("%q is a missing value", cell)
	}
	otherwise := "or set data.missing to drop"
	switch {
	case t.options.Missing == job.RefuseMissing:
		otherwise = "or train with data.missing set to fill or drop"
	case t.options.Known != nil && name == job.DefaultInput:
		otherwise = "or train the model anew, since it has no value to put there"
	case t.options.Known != nil: // eval and predict do not take the key
		otherwise = "or train with data.missing set to drop"
	}
	return t.errorAt(row, r.column, fmt.Errorf("%s; fill it in, remove the row, %s", problem, otherwise))
}

// describeGap says where a gap is. NA may be a country, so it also says how to keep such a word.
func (r *reader) describeGap(row int) string {
	where := fmt.Sprintf("on %s, column %.60q", r.table.place(row), r.name)
	cell := r.table.cell(row, r.field)
	switch {
	case cell == "":
		return where + " is empty"
	case r.fitted.Kind == Text:
		return fmt.Sprintf("%s has %q, which is a value only if data.text_columns lists the column", where, cell)
	}
	return fmt.Sprintf("%s has %q", where, cell)
}

// reportGaps says which inputs have been filled.
func reportGaps(readers []*reader, inform Inform) {
	const mostNamed = 5
	var named []string
	for _, r := range readers {
		gaps := int(r.gaps.Load())
		if gaps > 0 {
			named = append(named, fmt.Sprintf("%.60q in %s", r.name, english.Plural(gaps, "row", "")))
		}
	}
	if len(named) > mostNamed+1 {
		named = append(named[:mostNamed], fmt.Sprintf("%d more columns", len(named)-mostNamed))
	}
	if named != nil {
		inform("values are missing: %s; a gap takes the training median, or is a category apart (data.missing)", strings.Join(named, ", "))
	}
}
