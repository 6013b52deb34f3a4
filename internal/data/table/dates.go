package table

// A column of dates is read in each order of day, month and year. An order counts if every cell is a date in it. If two
// count and disagree, as they do on 03/04/2021, nothing in the file can tell which is meant, and the user is asked.

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// dateField is a field that has been read as dates.
type dateField struct {
	// seconds has a value for each row, and NaN for a gap.
	seconds []float64
	layouts []string
	// order is empty if it makes no difference.
	order string
}

// dateKind returns Date or Time if a field's first cells are such, and else Text. A few may be neither, to be reported when they
// are read. That is not so for times, since durations and scores look like them.
func (t *Table) dateKind(field int) Kind {
	if t.textKinds == nil {
		t.textKinds = map[int]Kind{}
	}
	if t.textKinds[field] == "" {
		t.textKinds[field] = t.judgeText(field)
	}
	return t.textKinds[field]
}

// firstDates returns a field's first cells that are no gaps.
func (t *Table) firstDates(field int) (sample []string) {
	const sampleSize = 200
	for row := 0; row < t.Rows() && len(sample) < sampleSize; row++ {
		cell := t.cell(row, field)
		if !isMissingDate(cell) {
			sample = append(sample, cell)
		}
	}
	return sample
}

func (t *Table) judgeText(field int) Kind {
	sample := t.firstDates(field)
	fits := func(mostStrays int, parsers ...*dateParser) bool {
		const tries = 3 // a failure is slow, and most texts are no dates
		strays := 0
		for i, cell := range sample {
			isDate := slices.ContainsFunc(parsers, func(p *dateParser) bool { _, ok := p.parse(cell); return ok })
			if !isDate {
				strays++
			}
			if strays > mostStrays || (strays == tries && i+1 == tries) {
				return false
			}
		}
		return len(sample) > 0
	}
	switch {
	case !slices.ContainsFunc(sample, mayBeDate):
	case !slices.ContainsFunc(sample, func(cell string) bool { return !isSeason(cell) }):
	case fits(len(sample)/10, newDateParser(Date, dayFirst), newDateParser(Date, monthFirst), newDateParser(Date, yearFirst)):
		return Date
	case fits(0, newDateParser(Time, "")):
		return Time
	}
	return Text
}

// readDates reads a column of that kind, once. usualOrder, which may be empty, settles what the column leaves open.
func (t *Table) readDates(c column, kind Kind, usualOrder string) (*dateField, error) {
	if read := t.dates[c.field]; read != nil {
		return read, nil
	}
	const bytesPerRow, readings = 8, 3
	if err := t.admit(int64(t.Rows()) * bytesPerRow * readings); err != nil {
		return nil, err
	}
	valid, err := t.readInEachOrder(c, kind)
	if err != nil {
		return nil, err
	}
	read, err := t.chooseReading(c, valid, usualOrder)
	if err == nil && t.options.DateOrder == "" {
		err = t.checkFoundOrder(c, read.order, usualOrder)
	}
	if err != nil {
		return nil, err
	}
	if t.dates == nil {
		t.dates = map[int]*dateField{}
	}
	t.dates[c.field] = read
	t.rowBytes += int64(t.Rows()) * bytesPerRow
	return read, nil
}

// readInEachOrder returns the readings in which every cell is a date. There is at least one.
func (t *Table) readInEachOrder(c column, kind Kind) (valid []*dateField, err error) {
	orders := dateOrders
	if t.options.DateOrder != "" {
		orders = []string{t.options.DateOrder}
	}
	furthest := 0
	for _, order := range orders {
		read, rows := t.readInOrder(c.field, kind, order)
		switch {
		case rows < t.Rows():
			furthest = max(furthest, rows)
		case read.order == "":
			return []*dateField{read}, nil
		default:
			valid = append(valid, read)
		}
	}
	if valid == nil {
		return nil, t.errorAt(furthest, c, t.strayDateError(t.cell(furthest, c.field), kind))
	}
	return valid, nil
}

// readInOrder stops at the first cell that is no date, and returns how many rows it has read.
func (t *Table) readInOrder(field int, kind Kind, order string) (_ *dateField, rows int) {
	const taskRows = 1 << 17
	read := &dateField{seconds: make([]float64, t.Rows())}
	parts := slices.Collect(slices.Chunk(read.seconds, taskRows))
	parsers, counts := make([]*dateParser, len(parts)), make([]int, len(parts))
	_ = inParallel(len(parts), 0, func(i int, _ []float64) error {
		parsers[i] = newDateParser(kind, order)
		counts[i] = parsers[i].parseRows(t.fields[field], i*taskRows, parts[i])
		return nil
	})
	for i, parser := range parsers {
		if counts[i] < len(parts[i]) {
			return nil, i*taskRows + counts[i]
		}
		for _, layout := range parser.seen {
			if !slices.Contains(read.layouts, layout) {
				read.layouts = append(read.layouts, layout)
			}
		}
		if parser.usedOrder {
			read.order = order
		}
	}
	return read, t.Rows()
}

// parseRows fills values with a store's dates from a row on. It stops at a cell that is none, and returns how many it has filled.
func (p *dateParser) parseRows(s *store, first int, values []float64) int {
	// Days repeat, and are entries of the store. Each is parsed once.
	ofEntry, isParsed := make([]float64, len(s.entries)), make([]bool, len(s.entries))
	for i := range values {
		page, stored, payload := s.locate(first + i)
		if stored == entry && isParsed[payload] {
			values[i] = ofEntry[payload]
			continue
		}
		cell := s.spelling(page, stored, payload)
		seconds, ok := p.parse(cell)
		if !ok && !isMissingDate(cell) {
			return i
		}
		if !ok {
			seconds = math.NaN()
		}
		if stored == entry {
			ofEntry[payload], isParsed[payload] = seconds, true
		}
		values[i] = seconds
	}
	return len(values)
}

func (t *Table) strayDateError(cell string, kind Kind) error {
	for _, order := range dateOrders {
		if _, ok := newDateParser(kind, order).parse(cell); !ok {
			continue
		}
		if t.options.DateOrder != "" {
			return fmt.Errorf("%.40q is no date in the order %s; correct it, or data.date_order", cell, t.options.DateOrder)
		}
		return fmt.Errorf("%.40q has its day and month in another order than the dates above it; write them all one way", cell)
	}
	return t.strayCellError(cell, kind)
}

func (t *Table) chooseReading(c column, valid []*dateField, usualOrder string) (*dateField, error) {
	if at := slices.IndexFunc(valid, func(read *dateField) bool { return read.order == usualOrder }); at >= 0 {
		return valid[at], nil
	}
	first := valid[0]
	for _, other := range valid[1:] {
		// Most dates such as 15/03/21 are valid with the year first too, but are then scattered over three decades.
		if other.order == yearFirst && extent(other.seconds) > 2*extent(first.seconds) {
			continue
		}
		for row, seconds := range first.seconds {
			if seconds != other.seconds[row] && !math.IsNaN(seconds) {
				return nil, t.errorAt(row, c, fmt.Errorf("%.40q could be %s or %s; set data.date_order to %s or %s",
					t.cell(row, c.field), spellDay(seconds), spellDay(other.seconds[row]), first.order, other.order))
			}
		}
		first.order = "" // so that a later table is not read by a guess
	}
	return first, nil
}

// checkFoundOrder looks twice at an order that only the cells have chosen, since one faulty cell can rule out the right one.
// Above all, a date that does not exist, such as 31/04/21, does with the year first, and so do nearly all the others.
func (t *Table) checkFoundOrder(c column, found, usualOrder string) error {
	if found == "" || found == usualOrder {
		return nil
	}
	if found == yearFirst {
		likely := cmp.Or(usualOrder, t.likelierThanYearFirst(c.field))
		if likely == "" {
			return nil
		}
		_, row := t.readInOrder(c.field, Date, likely)
		return t.errorAt(row, c, fmt.Errorf("%.40q is no date in the order %s, which the column seems to have; "+
			"correct it, or set data.date_order to %s", t.cell(row, c.field), likely, yearFirst))
	}
	if usualOrder != "" {
		_, row := t.readInOrder(c.field, Date, usualOrder)
		t.options.Inform("column %.60q is read in the order %s, and not %s as in training, since %s has %.40q",
			c.name, found, usualOrder, t.place(row), t.cell(row, c.field))
	}
	return nil
}

// likelierThanYearFirst returns an order in which most of a field's first cells are dates, and far less scattered, or else nothing.
func (t *Table) likelierThanYearFirst(field int) string {
	sample := t.firstDates(field)
	datesIn := func(order string) (dates []float64) {
		parser := newDateParser(Date, order)
		for _, cell := range sample {
			seconds, ok := parser.parse(cell)
			if ok {
				dates = append(dates, seconds)
			}
		}
		return dates
	}
	scatter := extent(datesIn(yearFirst))
	for _, order := range []string{dayFirst, monthFirst} {
		dates := datesIn(order)
		if 10*len(dates) >= 9*len(sample) && 2*extent(dates) < scatter {
			return order
		}
	}
	return ""
}

func spellDay(seconds float64) string {
	return time.Unix(int64(seconds), 0).UTC().Format("2 January 2006")
}

// extent returns the distance between the extremes, without the gaps.
func extent(values []float64) float64 {
	low, high := math.Inf(1), math.Inf(-1)
	for _, value := range values {
		if !math.IsNaN(value) {
			low, high = min(low, value), max(high, value)
		}
	}
	return high - low
}
