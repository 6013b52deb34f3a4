package table

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// blockRows is how many rows are read at once, so that their values stay in the cache.
const blockRows = 1024

// reader turns the cells of one column into numbers: themselves, a date's seconds, or a text's index into its spellings.
// A gap is NaN. Several goroutines may use one.
type reader struct {
	column
	table  *Table
	fitted Column
	// One of these is set, by the column's kind.
	mark  marks
	dates *dateField
	texts dictionary
	// textValues has what each spelling is read as. Whoever wants other numbers for them replaces those that are not NaN.
	textValues []float64
	// gaps counts those that have been filled.
	gaps atomic.Int64
}

func (s *Schema) readers(t *Table, wanted []Column) ([]*reader, error) {
	evidence := t.evidence()
	sameDialect := s.sharesDialect(t, evidence)
	taken := map[int]bool{}
	var readers []*reader
	for _, c := range wanted {
		i, err := s.locate(t, t.index(), c)
		if err == nil && taken[i] {
			err = fmt.Errorf("the table has no column %.60q, which the model was trained with", c.Name)
		}
		if err != nil {
			return nil, err
		}
		taken[i] = true
		var usual usualMark
		if t.options.Known != nil {
			usual = usualMark{mark: markOf(cmp.Or(c.Decimal, t.options.Usual.Decimal)), holds: sameDialect}
		}
		r, err := t.newReader(t.columns[i], c, evidence, usual)
		if err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	return readers, nil
}

func (t *Table) newReader(c column, fitted Column, evidence marks, usual usualMark) (r *reader, err error) {
	if err := t.checkReadable(c.field); err != nil {
		return nil, err
	}
	r = &reader{column: c, table: t, fitted: fitted}
	switch {
	case fitted.Kind == Number:
		r.mark, err = t.decimalMark(c, evidence, usual)
	case fitted.IsDate():
		r.dates, err = t.readDates(c, fitted.Kind, cmp.Or(fitted.DateOrder, t.options.Usual.DateOrder))
	default:
		r.texts, err = t.dictionary(c.field)
		gapWords := fitted.GapWords()
		for i, spelling := range r.texts.spellings {
			r.textValues = append(r.textValues, float64(i))
			if r.texts.counts[i] == 0 || isAmong(gapWords, spelling) {
				r.textValues[i] = math.NaN()
			}
		}
	}
	return r, err
}

// read fills values with those of the used rows from first on.
func (r *reader) read(first int, values []float64) error {
	return r.table.eachRun(first, values, func(first int, values []float64) error {
		switch {
		case r.mark != 0:
			return r.readNumbers(first, values)
		case r.dates != nil:
			copy(values, r.dates.seconds[first:])
		default:
			r.texts.lookUp(r.textValues, first, values)
		}
		return nil
	})
}

// eachValue visits all used rows.
func (r *reader) eachValue(visit func(row int, value float64)) error {
	rows := r.table.UsedRows()
	block := make([]float64, min(blockRows, rows))
	for first := 0; first < rows; first += blockRows {
		values := block[:min(blockRows, rows-first)]
		if err := r.read(first, values); err != nil {
			return err
		}
		for i, value := range values {
			visit(first+i, value)
		}
	}
	return nil
}

func (r *reader) readNumbers(first int, values []float64) error {
	t := r.table
	count := t.numbers(r.field, r.mark, first, values)
	const surelySmall = 1e30 // with either decimal mark
	if r.magnitude() > surelySmall {
		at := slices.IndexFunc(values[:count], func(value float64) bool { return math.Abs(value) > math.MaxFloat32 })
		if at >= 0 {
			return t.errorAt(first+at, r.column, fmt.Errorf("%.40q is too large for float32", t.cell(first+at, r.field)))
		}
	}
	if count == len(values) {
		return nil
	}
	cell := t.cell(first+count, r.field)
	err := t.strayCellError(cell, Number)
	if parseNumber(cell).valid != 0 {
		err = fmt.Errorf("%.40q has another decimal mark than the rest of the column, or than data.decimal; write all numbers one way", cell)
	}
	return t.errorAt(first+count, r.column, err)
}

// strayCellError is for a cell that is not of its column's kind. Once a model is trained, no key can change that kind.
func (t *Table) strayCellError(cell string, kind Kind) error {
	if t.options.Known != nil {
		return fmt.Errorf("%.40q is not a %s, but the model was trained on %[2]ss in that column; correct it, or empty it", cell, kind)
	}
	return fmt.Errorf("%.40q is not a %s, but the column holds %[2]ss; correct it, empty it, "+
		"or list the column in data.text_columns or data.drop_columns", cell, kind)
}

// numberCategories has each text read as the number of its category, or as the number after the last. It does nothing to others.
func (r *reader) numberCategories() {
	index := vocabulary.NewIndex(r.fitted.Categories, r.fitted.MatchCase)
	for i, spelling := range r.texts.spellings {
		if math.IsNaN(r.textValues[i]) {
			continue
		}
		category, found := index.Find(spelling)
		if !found {
			category = r.fitted.UnknownCategory()
		}
		r.textValues[i] = float64(category)
	}
}

// errorAt takes one of the file's rows.
func (t *Table) errorAt(row int, c column, err error) error {
	return fmt.Errorf("%s, column %.60q: %w", t.place(row), c.name, err)
}
