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

// mostMeasured is about the most rows that a median is taken of. More would move it by under a hundredth of a deviation.
const mostMeasured = 1 << 17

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
	bufferSize := min(t.UsedRows(), mostMeasured) + 2*blockRows
	if err := t.admit(int64(bufferSize * bytesPerValue * min(runtime.GOMAXPROCS(0), len(inputs)))); err != nil {
		return err
	}
	others := t.otherRows(training.Rows)
	return inParallel(len(inputs), bufferSize, func(i int, buffer []float64) error {
		c, r := &inputs[i], readers[i]
		r.numberCategories()
		switch {
		case c.Kind == Text && training.IsKept:
			return r.checkCategories(training.Rows)
		case c.Kind == Text:
			c.keepCategories(r.countCategories(others))
			return nil
		case c.Fill != nil, c.Kind == Number && training.Integer:
			return nil
		}
		values, hasGaps, err := r.trainingValues(training.Rows, buffer)
		if err != nil {
			return err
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

// otherRows lists in order the file's rows that are not among some used ones. Nil stands for all of those.
func (t *Table) otherRows(rows []int) (others []int32) {
	count := t.UsedRows()
	if rows != nil {
		count = len(rows)
	}
	others = make([]int32, 0, t.Rows()-count)
	next := 0
	for i := 0; i <= count; i++ {
		taken := t.Rows()
		if i < count && rows != nil {
			taken = t.fileRow(rows[i])
		} else if i < count {
			taken = t.fileRow(i)
		}
		for ; next < taken; next++ {
			others = append(others, int32(next))
		}
		next++
	}
	return others
}

// trainingValues returns in buffer those of the rows, without the gaps. Of a long table it takes evenly spaced blocks,
// and reads others only until it has found a gap and a value.
func (r *reader) trainingValues(rows []int, buffer []float64) (values []float64, hasGaps bool, err error) {
	t := r.table
	// The rows without a value do not count, so that a sparse column is measured as well as a full one.
	stride := (min(r.numbers+r.words, t.UsedRows()) + mostMeasured - 1) / mostMeasured
	mayHaveGaps := r.numbers+r.words < t.Rows() || r.dates != nil
	values = buffer[:0]
	for first := 0; first < t.UsedRows(); first += blockRows {
		hasRoom := len(values) <= len(buffer)-2*blockRows
		isMeasured := hasRoom && (first/blockRows%max(stride, 1) == 0 || len(values) == 0)
		if !isMeasured && (hasGaps || !mayHaveGaps) {
			continue
		}
		block := buffer[len(values):][:min(blockRows, t.UsedRows()-first)]
		if err := r.read(first, block); err != nil {
			return nil, false, err
		}
		block = pickRows(block, first, rows)
		filled := withoutGaps(block)
		hasGaps = hasGaps || len(filled) < len(block)
		if isMeasured {
			values = values[:len(values)+len(filled)]
		}
	}
	return values, hasGaps, nil
}

// pickRows keeps in place the values of a block, which starts at the first row, that belong to the rows. Nil stands for all.
func pickRows(block []float64, first int, rows []int) []float64 {
	if rows == nil {
		return block
	}
	begin, _ := slices.BinarySearch(rows, first)
	end, _ := slices.BinarySearch(rows, first+len(block))
	for i, row := range rows[begin:end] {
		block[i] = block[row-first]
	}
	return block[:end-begin]
}

// withoutGaps works in place. Only a count depends on what a value is, so there is no branch to mispredict.
func withoutGaps(values []float64) []float64 {
	filled := 0
	for _, value := range values {
		values[filled] = value
		if !math.IsNaN(value) {
			filled++
		}
	}
	return values[:filled]
}

// countCategories returns the training rows of each category. It takes off the others, which are far fewer.
func (r *reader) countCategories(others []int32) (counts []int, hasGaps bool) {
	ofSpelling := slices.Clone(r.texts.counts)
	for _, row := range others {
		ofSpelling[r.texts.code(int(row))]--
	}
	counts = make([]int, r.fitted.UnknownCategory()+1)
	for code, category := range r.textValues {
		if math.IsNaN(category) {
			hasGaps = hasGaps || ofSpelling[code] > 0
		} else {
			counts[int(category)] += ofSpelling[code]
		}
	}
	return counts[:len(r.fitted.Categories)], hasGaps
}

// keepCategories takes the number of training rows in each category. It removes those that none has, since training would leave
// their weights random. A pooled column loses the rare ones too, which thus teach the slot that new ones will get.
func (c *Column) keepCategories(counts []int, hasGaps bool) {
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
		if c.Pooled || r.textValues[r.texts.code(fileRow)] != float64(c.UnknownCategory()) {
			continue
		}
		_, isTrainedOn := slices.BinarySearch(rows, row)
		if isTrainedOn || rows == nil {
			named := slices.DeleteFunc(slices.Clone(c.Categories), func(category string) bool { return category == gapCategory })
			return fmt.Errorf("row %d of the data has a category in column %.60q that is none of the model's%s",
				fileRow+1, c.Name, suggest.Choices(t.cell(fileRow, r.field), named))
		}
	}
	return nil
}
