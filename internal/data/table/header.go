package table

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// top is a file's first records, from which its layout is worked out.
type top struct {
	options   Options
	separator string
	isSheet   bool
	records   []record
	// width is the number of cells in most rows, and numeric says which of those are mostly numbers.
	width   int
	numeric []bool
	// categories are those of the known schema.
	categories keySet
}

func (t *top) describe() {
	t.width, _ = commonest(t.records, cellCount)
	t.numeric = make([]bool, t.width)
	for c := range t.numeric {
		var p profile
		for _, r := range t.records {
			if len(r.cells) == t.width {
				p.add(r.cells[c])
			}
		}
		t.numeric[c] = p.isNumeric()
	}
	known := t.options.Known
	if known == nil {
		return
	}
	t.categories = known.categoryKeys()
	if !known.Header && known.Width == t.width {
		for _, c := range slices.Concat(known.Inputs, known.Labels) {
			t.numeric[c.Position-1] = t.numeric[c.Position-1] && c.Kind == Number
		}
	}
}

// count returns how many of a record's cells in the numeric columns are words, and how many are numbers.
func (t top) count(r record) (words, numbers int) {
	var p profile
	for c, cell := range r.cells[:min(len(r.cells), t.width)] {
		if t.numeric[c] {
			p.add(cell)
		}
	}
	return p.words, p.numbers
}

func (t top) isWordy(r record) bool {
	words, numbers := t.count(r)
	return words > 0 && words >= numbers
}

// head is what comes before a table's rows: any titles, and the header.
type head struct {
	hasHeader bool
	header    record
	names     []string
	// records is how many the head has, end the offset after it, and lastLine the line before that offset.
	records, end, lastLine int
}

func (t top) findHead() (head, error) {
	if len(t.records) == 0 {
		return head{}, errNoRows
	}
	at, first, err := t.findHeader()
	if err != nil {
		return head{}, err
	}
	for _, r := range t.records[:first] {
		if err := t.checkQuotes(r); err != nil {
			return head{}, err
		}
	}
	mayHaveBlankRows := at >= 0 && t.options.KeepsBlankRows
	if first == len(t.records) && !mayHaveBlankRows {
		return head{}, errNoRows
	}
	h := head{hasHeader: at >= 0, records: first}
	titles := first
	if h.hasHeader {
		titles = at
		h.header = t.records[at]
		h.end = h.header.start + len(h.header.raw)
		h.lastLine = h.header.lastLine
		h.names, err = t.names(at)
		if err != nil {
			return head{}, err
		}
	} else {
		h.end = t.records[first].start
		h.lastLine = t.records[first].line - 1
		t.options.Inform("there is no header, so the columns are called 1, 2 and so on")
	}
	if titles > 0 {
		t.options.Inform("the table starts on line %d; what is above it is left out", t.records[titles].line)
	}
	return h, nil
}

// findHeader returns the index of the record that has the columns' names, or -1, and that of the first one that is a row.
func (t top) findHeader() (header, first int, err error) {
	given, known := t.options.Header, t.options.Known
	full := slices.IndexFunc(t.records, func(r record) bool { return len(r.cells) == t.width })
	if given != nil && !*given {
		return -1, t.afterTitles(full), nil
	}
	if at := known.findNames(t.records); at >= 0 && (at <= full || t.isWordy(t.records[at])) {
		return at, at + 1, nil
	}
	if given == nil && known != nil && !known.Header && t.startsWithKnownRow(full) {
		return -1, t.afterTitles(full), nil
	}
	// Of the wordy records above the first row, the best is as wide as the rows and no comment.
	best, bestRank := -1, 0
	for at, r := range t.records {
		wordy := t.isWordy(r)
		if !wordy && len(r.cells) == t.width {
			break
		}
		rank := 1
		if len(r.cells) == t.width && !r.isComment() {
			rank = 2
		}
		if wordy && len(r.cells) >= t.width && bestRank < 2 {
			best, bestRank = at, rank
		}
	}
	if best >= 0 {
		return best, best + 1, nil
	}
	if t.namesEmptyColumns(full) {
		return 0, 1, nil
	}
	isHeader, err := t.isOddHeader(full)
	if isHeader {
		return full, full + 1, nil
	}
	if above := full - 1; above >= 0 && t.afterTitles(full) == full && len(t.records[above].cells) > 1 && !t.records[above].isComment() {
		if len(t.records[above].cells) == t.width-1 {
			return above, full, nil
		}
		return -1, 0, t.narrowHeaderError(above)
	}
	if given != nil {
		return full, full + 1, nil
	}
	return -1, t.afterTitles(full), err
}

// namesEmptyColumns reports whether a table of text starts with a header whose last columns most rows leave empty.
func (t top) namesEmptyColumns(full int) bool {
	first := t.records[0]
	isWider := len(first.cells) > t.width && first.fields == t.records[full].fields
	return isWider && !t.options.Version1 && !first.isComment() && !slices.Contains(t.numeric, true) && !t.recurs(first, t.records[1:])
}

// startsWithKnownRow reports whether the first whole record has a category of the training table,
// and at most a slip of the pen where numbers belong.
func (t top) startsWithKnownRow(full int) bool {
	words, _ := t.count(t.records[full])
	return words <= 1 && slices.ContainsFunc(t.records[full].cells, t.categories.has)
}

func (t top) narrowHeaderError(at int) error {
	header := t.records[at]
	wide := header
	if i := slices.IndexFunc(t.records[at:], func(r record) bool { return len(r.cells) == t.width }); i >= 0 {
		wide = t.records[at+i]
	}
	if t.isSheet {
		return fmt.Errorf("line %d has %d fields, but the rows below have %d, from line %d on; %s, "+
			"or set data.header: false if that line is a title", header.line, len(header.cells), t.width, wide.line, besideSheet)
	}
	return fmt.Errorf("line %d has %d fields, but the rows below have %d, from line %d on; name every column, "+
		"quote the values that contain the separator %q, or set data.separator, or data.header: false if that line is a title",
		header.line, len(header.cells), t.width, wide.line, t.separator)
}

// afterTitles returns the first record that is a row, whole or not, given the first whole one.
func (t top) afterTitles(full int) int {
	for full > 0 {
		if words, numbers := t.count(t.records[full-1]); words > 0 || numbers == 0 {
			break
		}
		full--
	}
	return full
}

// names returns one for each field of the rows, or more.
func (t top) names(at int) ([]string, error) {
	r := t.records[at]
	names := slices.Clone(r.cells)
	if r.isComment() && len(names[0]) > 1 { // numpy.savetxt writes the header as a comment
		names[0] = names[0][1:]
	} else if r.isComment() && t.separator == " " && len(names) > t.width {
		names = names[1:]
	}
	switch {
	case r.fields == t.width-1 && (t.options.Version1 || t.hasRowNames(t.records[at+1:])): // R leaves out the field above them
		return slices.Insert(names, 0, ""), nil
	case r.fields < t.width && !t.options.Version1:
		return nil, t.narrowHeaderError(at)
	}
	return names, nil
}

// hasRowNames reports whether the first cells are as R writes them: all different, and either words or whole numbers
// that count from 1 or are quoted. Where the first column of the training table was in use, they must count.
func (t top) hasRowNames(rows []record) bool {
	seen := map[string]bool{}
	counting, naming := len(rows) > 1, true
	for i, r := range rows {
		name := r.cells[0]
		_, err := strconv.ParseUint(name, 10, 64)
		quotedWhole := err == nil && r.raw[0] == '"'
		counting = counting && name == strconv.Itoa(i+1)
		naming = naming && !seen[name] && (quotedWhole || parseNumber(name).valid == 0)
		seen[name] = true
	}
	return counting || (naming && !t.options.Known.uses(1))
}

// findNames returns the index of the record that names most of the schema's inputs, or -1.
func (s *Schema) findNames(records []record) int {
	if s == nil || !s.Header {
		return -1
	}
	const mostCells = 1 << 16 // only titles come before it
	areNumbers, cells := parseNumber(s.Inputs[0].Name).valid != 0, 0
	for at, r := range records {
		index, found := vocabulary.NewIndex(r.cells, false), 0
		for _, column := range s.Inputs {
			if _, ok := findColumn(index, column.Name); ok {
				found++
			}
		}
		switch cells += len(r.cells); {
		case found == len(s.Inputs), 2*found > len(s.Inputs) && !areNumbers:
			return at
		case cells > mostCells, areNumbers: // rows may hold those numbers too
			return -1
		}
	}
	return -1
}

// isOddHeader judges a first whole record that does not simply have words above the numbers.
func (t top) isOddHeader(at int) (bool, error) {
	r, below := t.records[at], t.records[at+1:]
	known, usual := t.options.Known, t.options.Usual.Header
	words, numbers := t.count(r)
	counts := countsUp(r.cells)
	doubt := fmt.Errorf("line %d could be the header or a row; set data.header to true or false", r.line)
	switch allText := words+numbers == 0 && !slices.Contains(t.numeric, true); {
	case usual != nil && !*usual:
		return false, nil
	case allText && t.recurs(r, below):
		return false, nil
	case allText && known != nil && !known.Header && !t.options.Version1:
		return false, doubt
	case allText:
		return true, nil
	case !t.options.Version1 && t.namesYears(r, below):
		return true, nil
	case counts && (words > 0 || t.width > 5 || slices.ContainsFunc(below, hasFraction)):
		return true, nil
	case counts || words > 0:
		return false, doubt
	case !t.options.Version1 && (known == nil || known.hasNumbersAsNames()) && t.standsOut(r, below):
		return false, doubt
	}
	return false, nil
}

// namesYears reports whether a record has words over the texts, and over the numbers only years in a row, as no other has.
func (t top) namesYears(r record, below []record) bool {
	const fewestYears = 3
	years := t.numbers(r)
	if len(years) < fewestYears || len(years) == len(r.cells) {
		return false
	}
	return isEvenlySpaced(years[:2]) && isEvenlySpaced(years) && t.standsOut(r, below)
}

// standsOut reports whether the numbers of a record look like names, such as years or wavelengths: they are evenly
// spaced where those of no row are, or most lie far from their columns' values.
func (t top) standsOut(r record, below []record) bool {
	const fewestRows = 3
	below = slices.DeleteFunc(slices.Clone(below), func(other record) bool {
		return len(other.cells) != t.width || slices.Equal(other.cells, r.cells)
	})
	names := t.numbers(r)
	if len(below) < fewestRows || len(names) == 0 || slices.ContainsFunc(names, math.IsNaN) {
		return false
	}
	lows := slices.Repeat([]float64{math.Inf(1)}, len(names))
	highs := slices.Repeat([]float64{math.Inf(-1)}, len(names))
	spaced := isEvenlySpaced(names)
	for _, other := range below {
		values := t.numbers(other)
		spaced = spaced && !isEvenlySpaced(values)
		for i, value := range values {
			if !math.IsNaN(value) {
				lows[i], highs[i] = min(lows[i], value), max(highs[i], value)
			}
		}
	}
	far := 0
	for i, name := range names {
		if span := highs[i] - lows[i]; span > 0 && (name < lows[i]-span || name > highs[i]+span) {
			far++
		}
	}
	if len(names) == 1 {
		return far == 1 && !hasFraction(r) && !t.recurs(r, below)
	}
	orderly := slices.IsSorted(names) || !hasFraction(r)
	return spaced || (orderly && 2*far > len(names))
}

// numbers returns a whole record's values in the numeric columns, with NaN for a cell that has none.
func (t top) numbers(r record) (values []float64) {
	for c, cell := range r.cells {
		if t.numeric[c] {
			values = append(values, parseNumber(cell).likelyValue())
		}
	}
	return values
}

// isEvenlySpaced takes two values for a series only if they are years in a row.
func isEvenlySpaced(values []float64) bool {
	if len(values) < 2 || values[0] == values[1] {
		return false
	}
	step := values[1] - values[0]
	if len(values) == 2 {
		return math.Abs(step) == 1 && values[0] >= 1900 && values[0] <= 2100
	}
	for i := 2; i < len(values); i++ {
		if !(math.Abs(values[i]-values[i-1]-step) <= 1e-9*math.Abs(step)) {
			return false
		}
	}
	return true
}

// recurs reports whether at least half of a record's cells appear again in their columns, or are known categories.
func (t top) recurs(r record, below []record) bool {
	count := 0
	for c, cell := range r.cells {
		same := func(other record) bool {
			return c < len(other.cells) && strings.EqualFold(other.cells[c], cell) && !slices.Equal(other.cells, r.cells)
		}
		if slices.ContainsFunc(below, same) || t.categories.has(cell) {
			count++
		}
	}
	return 2*count >= len(r.cells)
}

// countsUp reports whether the numbers among the cells are 0, 1, 2 and so on, as pandas names columns.
func countsUp(cells []string) bool {
	next := 0
	for _, cell := range cells {
		if cell == strconv.Itoa(next) {
			next++
		} else if parseNumber(cell).valid != 0 {
			return false
		}
	}
	return next >= 3
}

func hasFraction(r record) bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool { return strings.ContainsAny(cell, ".,") && parseNumber(cell).valid != 0 })
}
