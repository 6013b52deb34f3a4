package table

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/internal/job"
)

// selection is the rows that a job reads. What this package hands out counts those only, while its messages count the file's.
type selection struct {
	// rows is nil if all are used.
	rows []int32
	// skipped lists the rows that keep their place in a prediction, and get none.
	skipped []int
}

// UsedRows returns the number of rows that Select has left.
func (t *Table) UsedRows() int {
	if t.used.rows == nil {
		return t.Rows()
	}
	return len(t.used.rows)
}

// Skipped lists in order the rows that get no prediction: those without values that cannot be filled, and under
// data.missing: drop those with a gap.
func (t *Table) Skipped() []int { return t.used.skipped }

// FileRows returns the place of each used row among all. It does not hold on to the table.
func (t *Table) FileRows() FileRows { return t.used.rows }

// FileRows lets a message name a row as the file counts it, although rows above it are left out. It is nil if none are.
type FileRows []int32

// Of returns which of all rows a used one is.
func (f FileRows) Of(row int) int {
	if f == nil {
		return row
	}
	return int(f[row])
}

// fileRow returns which of all rows a used one is.
func (t *Table) fileRow(row int) int { return t.FileRows().Of(row) }

// eachRun divides some used rows into runs of neighbours in the file. It gives visit a run's first row there, and its part of values.
func (t *Table) eachRun(first int, values []float64, visit func(fileRow int, values []float64) error) error {
	if t.used.rows == nil {
		return visit(first, values)
	}
	for rows := t.used.rows[first:]; len(values) > 0; {
		length := 1
		for length < len(values) && rows[length] == rows[length-1]+1 {
			length++
		}
		if err := visit(int(rows[0]), values[:length]); err != nil {
			return err
		}
		rows, values = rows[length:], values[length:]
	}
	return nil
}

// Select leaves out the rows that lack a label, and under data.missing: drop also those with a gap in any of the others.
func (s *Schema) Select(t *Table, labels, others []Column, inform Inform) error {
	t.used = selection{}
	if len(t.blank) > 0 && !t.fillsAll(others) {
		t.used.skipped = t.blank
		inform("row %d of the data and any others without values get no prediction", t.blank[0]+1)
	}
	if t.options.Missing == job.RefuseMissing {
		return nil
	}
	lacking := make([]bool, t.Rows())
	for _, row := range t.blank {
		lacking[row] = true
	}
	unlabelled, err := s.markGaps(t, labels, lacking)
	if err != nil {
		return err
	}
	var incomplete gapCount
	if t.options.Missing == job.DropMissing {
		if incomplete, err = s.markGaps(t, others, lacking); err != nil {
			return err
		}
	}
	switch {
	case unlabelled.rows+incomplete.rows == 0:
		return nil
	case t.options.KeepsBlankRows:
		t.used.skipped = rowsWhere[int](lacking, true)
		inform("%s no prediction, since data.missing is drop; %s", english.Plural(incomplete.rows, "row gets", "rows get"), incomplete.example)
		return nil
	case unlabelled.rows == t.Rows() && t.options.Known != nil:
		return fmt.Errorf("no row has a label; %s; fill them in, or give the table to predict, which needs none", unlabelled.example)
	case unlabelled.rows+incomplete.rows == t.Rows() && t.options.Known != nil:
		return fmt.Errorf("every row has a gap; %s; fill them in, or train with data.missing set to fill", incomplete.example)
	case unlabelled.rows == t.Rows():
		return fmt.Errorf("no row has a label; %s; fill them in, or choose another column with data.label", unlabelled.example)
	case unlabelled.rows+incomplete.rows == t.Rows():
		return fmt.Errorf("every row has a gap; %s; set data.missing to fill, or list that column in data.drop_columns", incomplete.example)
	}
	t.used.rows = rowsWhere[int32](lacking, false)
	if unlabelled.rows > 0 {
		inform("%s left out, of %d; %s", english.Plural(unlabelled.rows, "row without a label is", "rows without a label are"),
			t.Rows(), unlabelled.example)
	}
	if incomplete.rows > 0 {
		inform("%s left out, of %d, since data.missing is drop; %s",
			english.Plural(incomplete.rows, "row with a gap is", "rows with a gap are"), t.Rows(), incomplete.example)
	}
	return nil
}

// fillsAll reports whether a gap in any of the inputs is filled.
func (t *Table) fillsAll(inputs []Column) bool {
	cannotFill := func(c Column) bool {
		_, canFill := c.filler()
		return !canFill
	}
	return cmp.Or(t.options.Missing, job.FillMissing) == job.FillMissing && !slices.ContainsFunc(inputs, cannotFill)
}

// gapCount is how many rows were found to have a gap, and a clause about the first.
type gapCount struct {
	rows    int
	example string
}

// markGaps marks the rows with a gap in any of the columns. It counts those that were not marked before.
func (s *Schema) markGaps(t *Table, columns []Column, lacking []bool) (count gapCount, err error) {
	readers, err := s.readers(t, columns)
	if err != nil {
		return count, err
	}
	for _, r := range readers {
		if r.fitted.Kind == Number && r.numbers == t.Rows() {
			continue
		}
		err = r.eachValue(func(row int, value float64) {
			if !math.IsNaN(value) || lacking[row] {
				return
			}
			lacking[row] = true
			count.rows++
			if count.rows == 1 {
				count.example = r.describeGap(row)
			}
		})
		if err != nil {
			return count, err
		}
	}
	return count, nil
}

func rowsWhere[T int | int32](marks []bool, wanted bool) (rows []T) {
	for row, mark := range marks {
		if mark == wanted {
			rows = append(rows, T(row))
		}
	}
	return slices.Clip(rows)
}
