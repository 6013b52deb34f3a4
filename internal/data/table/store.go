package table

// A store holds the cells of one field without the file's text. A cell is a kind and a payload:
//
//	kind                   payload
//	gap                    0
//	entry                  an index into the store's dictionary of texts
//	literal                an index into the texts of its page, where nearly all texts differ or the dictionary is full
//	float                  the bits of a float64, which a Builder was given
//	numerals and above     the digits of a numeral; the kind tells which form it has (see numeral.go)
//
// So a column may mix numbers and words, nothing must be known of it beforehand, and every cell keeps its spelling.
// Cells are packed a page at a time, into the bytes that the page needs. The store thus grows without being copied.

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"unsafe"
)

const (
	gap = iota
	entry
	literal
	float
	numerals
)

const (
	pageRows = 1024
	// No entry has the index 0, so the payloads of a column of text tell its gaps apart too.
	firstEntry = 1
	// Numerals of further forms are held as texts.
	mostForms = math.MaxUint8 + 1 - numerals
	// A dictionary is given up if hardly a text has repeated once it has trialEntries, and otherwise grows to mostEntries.
	trialEntries = 1 << 13
	mostEntries  = 1 << 17
)

// store is filled by one goroutine at a time. Once it is sealed, any number may read it.
type store struct {
	rows int
	// pages has nil for those that are parked, so read it through page.
	pages []*page
	// parking is nil in a single process.
	parking *parking
	// forms has that of each kind from numerals on.
	forms   []form
	entries []dictionaryEntry
	// divisors has those of listDivisors for either mark, once the store is sealed.
	divisors [comma + 1][]float64
	// held is the memory of all but the open page.
	held  int64
	tally tally
	// unreadable says why the field cannot be read, or is nil.
	unreadable error
	// keepsPoint is set by Table.KeepPoint, and by any float.
	keepsPoint bool

	// The rest serves only the filling.
	open      openPage
	kinds     map[shape]uint8
	recent    [128]uint8 // kinds by a hash of their shapes, which spares most cells the map
	indices   map[string]uint32
	shortcuts *shortcuts
}

const goldenRatio = 0x9e3779b97f4a7c15 // a product with it has all bits of the other factor mixed into its top ones

type dictionaryEntry struct {
	text   string
	number number
}

type page struct {
	kinds       []uint8
	isOfOneKind bool
	payloads    packed
	// texts has the literals end to end, and ends the offset after each. numbers stops at the last one that is a number.
	texts   string
	ends    packed
	numbers []number
}

type openPage struct {
	kinds          []uint8
	payloads, ends []uint64
	texts          []byte
	numbers        []number
}

// bytes counts a byte for a cell that takes less, so that the memory limit also bounds the time that a file can cost.
func (s *store) bytes() int64 {
	o := &s.open
	open := cap(o.kinds) + 8*(cap(o.payloads)+cap(o.ends)) + cap(o.texts) + cap(o.numbers)*int(unsafe.Sizeof(number{}))
	least := s.rows
	if s.parking != nil {
		least /= s.parking.ranks
	}
	return max(s.held+int64(open), int64(least))
}

// add takes a cell without the spaces around it, and does not keep its memory.
func (s *store) add(cell string) { s.push(s.classify(cell)) }

// classify returns what stands for the cell that is pushed next.
func (s *store) classify(cell string) (kind uint8, payload uint64) {
	if cell == "" {
		return gap, 0
	}
	shape, digits, isNumeral := parseNumeral(cell)
	if isNumeral {
		kind = s.kindOf(shape)
	}
	if kind == 0 {
		return s.classifyText(cell)
	}
	return kind, digits
}

func (s *store) addInteger(value int64) {
	whole, digits := shape(1)<<wholeBit, uint64(value)
	if value < 0 {
		whole |= '-' << signBit
		digits = -digits
	}
	kind := s.kindOf(whole)
	if kind == 0 {
		s.add(strconv.FormatInt(value, 10))
	} else {
		s.push(kind, digits)
	}
}

// kindOf returns 0 if there is no room for another form.
func (s *store) kindOf(wanted shape) uint8 {
	recent := &s.recent[wanted*goldenRatio>>57]
	if *recent == 0 || s.forms[*recent-numerals].shape != wanted {
		*recent = s.findKind(wanted)
	}
	return *recent
}

func (s *store) findKind(wanted shape) uint8 {
	kind, known := s.kinds[wanted]
	if known || len(s.forms) == mostForms {
		return kind
	}
	if s.kinds == nil {
		s.kinds = map[shape]uint8{}
	}
	kind = uint8(numerals + len(s.forms))
	s.kinds[wanted] = kind
	s.forms = append(s.forms, newForm(wanted))
	s.held += 2 * int64(unsafe.Sizeof(form{}))
	return kind
}

func (s *store) classifyText(cell string) (kind uint8, payload uint64) {
	index, known := s.indices[cell]
	switch {
	case known:
		return entry, uint64(index)
	case len(s.entries) == trialEntries && s.hardlyRepeats():
		s.indices = nil
		return literal, s.addLiteral(cell)
	case len(s.entries) == mostEntries:
		return literal, s.addLiteral(cell)
	}
	return entry, uint64(s.addEntry(cell))
}

// hardlyRepeats keeps its first answer of yes, after which there is no map.
func (s *store) hardlyRepeats() bool {
	if s.indices == nil {
		return true
	}
	const oneIn = 50
	repeated := 0
	for _, count := range s.tally.entries {
		repeated += max(count-1, 0)
	}
	return repeated < trialEntries/oneIn
}

func (s *store) addEntry(cell string) uint32 {
	if s.indices == nil {
		s.indices = map[string]uint32{}
		s.entries = make([]dictionaryEntry, firstEntry)
	}
	const bytesPerEntry = 128 // with its place in the map, and the room that both have to grow
	text := strings.Clone(cell)
	s.indices[text] = uint32(len(s.entries))
	s.entries = append(s.entries, dictionaryEntry{text: text, number: parseNumber(text)})
	s.held += int64(len(text)) + bytesPerEntry
	return uint32(len(s.entries) - 1)
}

func (s *store) addLiteral(cell string) uint64 {
	o := &s.open
	index := len(o.ends)
	o.texts = append(o.texts, cell...)
	o.ends = append(o.ends, uint64(len(o.texts)))
	n := parseNumber(cell)
	if n.valid != 0 {
		o.numbers = append(o.numbers, make([]number, index+1-len(o.numbers))...)
		o.numbers[index] = n
	}
	return uint64(index)
}

// addFrom adds a cell of a sealed store.
func (s *store) addFrom(other *store, row int) {
	_, kind, payload := other.locate(row)
	if kind == float {
		s.push(float, payload)
	} else {
		s.add(other.cell(row))
	}
}

func (s *store) push(kind uint8, payload uint64) {
	s.open.kinds = append(s.open.kinds, kind)
	s.open.payloads = append(s.open.payloads, payload)
	s.rows++
	if s.rows%pageRows == 0 {
		s.closePage()
	}
}

func (s *store) closePage() {
	o := &s.open
	p := &page{payloads: pack(o.payloads), texts: string(o.texts), ends: pack(o.ends)}
	p.numbers = append(p.numbers, o.numbers...)
	p.isOfOneKind = bytes.Count(o.kinds, o.kinds[:1]) == len(o.kinds)
	size := int64(unsafe.Sizeof(*p)) + p.payloads.bytes() + p.ends.bytes()
	size += int64(len(p.texts) + len(p.numbers)*int(unsafe.Sizeof(number{})))
	last := len(s.pages) - 1
	if last >= 0 && s.pages[last] != nil && bytes.Equal(o.kinds, s.pages[last].kinds) {
		p.kinds = s.pages[last].kinds
	} else {
		p.kinds = bytes.Clone(o.kinds)
		size += int64(len(p.kinds))
	}
	s.tally.add(s, p, o.payloads)
	if s.parking != nil && s.parking.scratch.Takes(int(size)) {
		size = s.parking.park(p)
		p = nil
	}
	s.pages = append(s.pages, p)
	s.held += size
	*o = openPage{kinds: o.kinds[:0], payloads: o.payloads[:0], ends: o.ends[:0], texts: o.texts[:0], numbers: o.numbers[:0]}
}

// seal ends the filling.
func (s *store) seal() {
	if len(s.open.kinds) > 0 {
		s.closePage()
	}
	s.divisors[point] = s.listDivisors(point)
	s.divisors[comma] = s.listDivisors(comma)
	s.open = openPage{}
	s.kinds = nil
	s.indices = nil
	s.shortcuts = nil
}

func (s *store) page(i int) *page {
	if p := s.pages[i]; p != nil {
		return p
	}
	return s.parking.page(i - (len(s.pages) - len(s.parking.parked)))
}

func (s *store) locate(row int) (p *page, kind uint8, payload uint64) {
	p = s.page(row / pageRows)
	return p, p.kinds[row%pageRows], p.payloads.at(row % pageRows)
}

// cell returns a row's spelling.
func (s *store) cell(row int) string { return s.spelling(s.locate(row)) }

func (s *store) spelling(p *page, kind uint8, payload uint64) string {
	switch kind {
	case gap:
		return ""
	case entry:
		return s.entries[payload].text
	case literal:
		return p.literal(int(payload))
	case float:
		return spellFloat(math.Float64frombits(payload))
	}
	var buffer [mostNumeral]byte
	return string(s.forms[kind-numerals].shape.spell(buffer[:0], payload))
}

func (p *page) literal(index int) string {
	var start uint64
	if index > 0 {
		start = p.ends.at(index - 1)
	}
	return p.texts[start:p.ends.at(index)]
}

// spellFloat takes an exponent where Python does, and so where a CSV file from pandas has one.
func spellFloat(value float64) string {
	if math.Abs(value) < 1e-4 || math.Abs(value) >= 1e16 {
		return strconv.FormatFloat(value, 'e', -1, 64)
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

// number returns what a row's cell means as one.
func (s *store) number(row int) number { return s.meaning(s.locate(row)) }

func (s *store) meaning(p *page, kind uint8, payload uint64) number {
	switch {
	case kind >= numerals:
		return s.forms[kind-numerals].number(payload)
	case kind == float: // it was never written, so no decimal mark can be wrong for it
		value := math.Float64frombits(payload)
		return number{valid: point | comma, withPoint: value, withComma: value}
	case kind == entry:
		return s.entries[payload].number
	case kind == literal && payload < uint64(len(p.numbers)):
		return p.numbers[payload]
	}
	return number{}
}
