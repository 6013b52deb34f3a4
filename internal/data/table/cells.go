package table

import (
	"math"
	"unsafe"
)

// numbers fills values with a field's numbers from a row on, read with that decimal mark. A gap becomes NaN. It stops at
// the first cell that is neither, and returns how many values it has filled. Several goroutines may call it at once.
func (t *Table) numbers(field int, mark marks, first int, values []float64) int {
	s := t.fields[field]
	for done := 0; done < len(values); {
		p, offset := s.page((first+done)/pageRows), (first+done)%pageRows
		rest := values[done:min(len(values), done+pageRows-offset)]
		filled := p.divide(s.divisors[mark], offset, rest)
		if filled < len(rest) {
			filled += s.numbers(p, mark, offset+filled, rest[filled:])
		}
		done += filled
		if filled < len(rest) {
			return done
		}
	}
	return len(values)
}

// divide is store.numbers for the usual cells, whose values are their payloads over the divisors of their kinds.
func (p *page) divide(divisors []float64, offset int, values []float64) int {
	kinds, payloads := p.kinds[offset:][:len(values)], p.payloads.stretch(offset, len(values))
	if p.isOfOneKind && divisors[kinds[0]] == 1 { // whole numbers, which a conversion rounds as strconv does
		for i := range values {
			values[i] = float64(payloads.at(i))
		}
		return len(values)
	}
	for i := range values {
		divisor, payload := divisors[kinds[i]], payloads.at(i)
		if divisor == 0 || payload >= exactDigits {
			return i
		}
		values[i] = float64(int64(payload)) / divisor
	}
	return len(values)
}

// listDivisors returns for each kind what page.divide needs: NaN for a gap, and 0 if it cannot give the value.
func (s *store) listDivisors(mark marks) []float64 {
	divisors := make([]float64, numerals+len(s.forms))
	divisors[gap] = math.NaN()
	for i, f := range s.forms {
		if f.marks&mark != 0 {
			divisors[numerals+i] = f.divisor
		}
	}
	return divisors
}

// numbers is Table.numbers within one page.
func (s *store) numbers(p *page, mark marks, offset int, values []float64) int {
	kinds, payloads := p.kinds[offset:][:len(values)], p.payloads.stretch(offset, len(values))
	for i := range values {
		kind, payload := kinds[i], payloads.at(i)
		if kind >= numerals && s.forms[kind-numerals].marks&mark != 0 {
			values[i] = s.forms[kind-numerals].value(payload)
			continue
		}
		n := s.meaning(p, kind, payload)
		switch {
		case n.valid&mark != 0:
			values[i] = n.value(mark)
		case kind == gap || (n.valid == 0 && IsGap(s.spelling(p, kind, payload))):
			values[i] = math.NaN()
		default:
			return i
		}
	}
	return len(values)
}

// dictionary is a field as text.
type dictionary struct {
	// spellings has each different cell once, in the order of the rows but for the empty one.
	// counts has the number of rows with each, which may be 0.
	spellings []string
	counts    []int
	// codes has each row's index into spellings, by pages, unless the payloads of cells are those.
	codes []packed
	cells *store
}

func (d *dictionary) page(i int) *packed {
	if d.cells != nil {
		return &d.cells.page(i).payloads
	}
	return &d.codes[i]
}

func (d *dictionary) code(row int) int { return int(d.page(row / pageRows).at(row % pageRows)) }

// lookUp fills values with what meanings has for the spellings from a row on.
func (d *dictionary) lookUp(meanings []float64, first int, values []float64) {
	for len(values) > 0 {
		part := values[:min(len(values), pageRows-first%pageRows)]
		codes := d.page(first/pageRows).stretch(first%pageRows, len(part))
		for i := range part {
			part[i] = meanings[codes.at(i)]
		}
		first += len(part)
		values = values[len(part):]
	}
}

// dictionary returns a field's cells, whatever they hold. It is made once, and must not be changed.
func (t *Table) dictionary(field int) (d dictionary, err error) {
	d, known := t.dictionaries[field]
	if known {
		return d, nil
	}
	d, isWhole := t.fields[field].ownDictionary(t.rows)
	if !isWhole {
		d, err = t.collectDictionary(t.fields[field])
		if err != nil {
			return dictionary{}, err
		}
	}
	if t.dictionaries == nil {
		t.dictionaries = map[int]dictionary{}
	}
	t.dictionaries[field] = d
	return d, nil
}

// ownDictionary reports false unless each of the rows is an entry or a gap. Their payloads are then the codes.
func (s *store) ownDictionary(rows int) (d dictionary, isWhole bool) {
	d.spellings = []string{""}
	d.counts = []int{s.tally.gaps}
	rows -= s.tally.gaps
	for i := firstEntry; i < len(s.tally.entries); i++ {
		d.spellings = append(d.spellings, s.entries[i].text)
		d.counts = append(d.counts, s.tally.entries[i])
		rows -= s.tally.entries[i]
	}
	d.cells = s
	return d, rows == 0
}

func (t *Table) collectDictionary(s *store) (d dictionary, err error) {
	const bytesPerSpelling = 96
	var bytes int64
	known := map[string]uint64{}
	codes := make([]uint64, 0, min(t.rows, pageRows))
	for row := range t.rows {
		cell := s.cell(row)
		code, seen := known[cell]
		if !seen {
			bytes += int64(len(cell)) + bytesPerSpelling
			if err := t.admit(bytes); err != nil {
				return dictionary{}, err
			}
			code = uint64(len(d.spellings))
			known[cell] = code
			d.spellings = append(d.spellings, cell)
			d.counts = append(d.counts, 0)
		}
		d.counts[code]++
		codes = append(codes, code)
		if len(codes) == pageRows || row == t.rows-1 {
			page := pack(codes)
			d.codes = append(d.codes, page)
			bytes += page.bytes() + int64(unsafe.Sizeof(page))
			codes = codes[:0]
		}
	}
	t.rowBytes += bytes
	return d, t.admit(0)
}
