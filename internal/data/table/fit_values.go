package table

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/trainhost/trainhost/internal/data/quantile"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Training says which rows an input is fitted to, and how a model takes it.
type Training struct {
	// Rows lists in order the used rows that are trained on. Nil stands for all.
	Rows []int
	// Integer says that numbers are ids, whose median would be some other row's id.
	Integer bool
	// IsKept says that a model has learned the columns as they are. They only gain a Fill, if they lack one.
	IsKept bool
}

// FitValues completes inputs, which were fitted to t, with what only the training rows may decide: the categories that occur,
// what a gap becomes, and the scale and the cycles of a date.
func (s *Schema) FitValues(t *Table, inputs []Column, training Training) error {
	readers, err := s.readers(t, inputs)
	if err != nil {
		return err
	}
	const bytesPerValue = 8
	if err := t.admit(int64(t.UsedRows()) * bytesPerValue * int64(min(runtime.GOMAXPROCS(0), len(inputs)))); err != nil {
		return err
	}
	return inParallel(len(inputs), t.UsedRows(), func(i int, buffer []float64) error {
		c, r := &inputs[i], readers[i]
		r.numberCategories()
		switch {
		case c.Kind == Text && training.IsKept:
			return r.checkCategories(training.Rows)
		case c.Fill != nil, c.Kind == Number && training.Integer:
			return nil
		}
		values, hasGaps, err := r.trainingValues(training.Rows, buffer)
		if err != nil {
			return err
		}
		if c.Kind == Text {
			c.keepCategories(values, hasGaps)
			return nil
		}
		c.Flagged = hasGaps && !training.IsKept
		if len(values) == 0 {
			values = []float64{0}
		}
		if c.IsDate() {
			c.fitDate(values)
		} else {
			c.Fill = &quantile.Quantiles(values, 0.5)[0]
		}
		return nil
	})
}

// trainingValues returns in buffer those of the rows, without the gaps.
func (r *reader) trainingValues(rows []int, buffer []float64) (values []float64, hasGaps bool, err error) {
	if err := r.read(0, buffer); err != nil {
		return nil, false, err
	}
	if rows != nil {
		for i, row := range rows {
			buffer[i] = buffer[row]
		}
		buffer = buffer[:len(rows)]
	}
	values = slices.DeleteFunc(buffer, math.IsNaN)
	return values, len(values) < len(buffer), nil
}

// keepCategories takes the number of each training row's category. It removes those that none has, since training would leave
// their weights random. A pooled column loses the rare ones too, which thus teach the slot that new ones will get.
func (c *Column) keepCategories(numbers []float64, hasGaps bool) {
	counts := make([]int, c.unknownCategory()+1)
	for _, number := range numbers {
		counts[int(number)]++
	}
	counts = counts[:len(c.Categories)]
	fewest := 1
	if c.Pooled {
		fewest = fewestInPool
	}
	if c.Pooled && len(counts) > mostEmbedded {
		descending := slices.SortedFunc(slices.Values(counts), func(a, b int) int { return cmp.Compare(b, a) })
		fewest = max(fewest, descending[mostEmbedded]+1)
	}
	var kept []string
	for i, category := range c.Categories {
		if counts[i] >= fewest {
			kept = append(kept, category)
		}
	}
	if hasGaps {
		kept = append(kept, gapCategory)
	}
	c.Categories = kept
}

// checkCategories refuses a training row with a category that a model has no weights for. A pooled column takes any.
func (r *reader) checkCategories(rows []int) error {
	t, c := r.table, r.fitted
	for row := range t.UsedRows() {
		fileRow := t.fileRow(row)
		if c.Pooled || r.textValues[r.texts.codes[fileRow]] != float64(c.unknownCategory()) {
			continue
		}
		if _, isTrainedOn := slices.BinarySearch(rows, row); isTrainedOn || rows == nil {
			return fmt.Errorf("row %d of the data has a category in column %.60q that is none of the model's%s",
				fileRow+1, c.Name, suggest.Choices(t.cell(fileRow, r.field), c.Categories))
		}
	}
	return nil
}
