package table

// Most cells of a large table look like one that their store has had before, and are added here without store.add.
//
// A numeral is read eight bytes at a time. Its length, its sign, its mark and whether it starts with 0 settle its shape, so
// those index a table of kinds. A short text is found by its bytes in a small table of entries. Both tables only remember
// what store.add did with such a cell, so a cell that they lack or that is unusual goes that way, with the same result.

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

type shortcuts struct {
	kinds [1 << 12]uint8
	texts []shortText
}

type shortText struct {
	head, tail    uint64
	length, entry uint32
}

// addCells adds the cells of a block from the first to before the end, that many apart.
func (s *store) addCells(b *block, first, end, stride int) {
	for i := first; i < end; i += stride {
		if s.shortcuts == nil && len(s.pages) > 0 { // a short column is not worth their memory
			s.shortcuts = &shortcuts{texts: make([]shortText, 1)}
			s.held += int64(unsafe.Sizeof(shortcuts{}))
		}
		if s.shortcuts == nil {
			s.add(b.cell(i))
			continue
		}
		added := s.takeShortcuts(b.ends[i:end+1], b.text[:cap(b.text)], stride)
		i += added * stride
		if i >= end || s.addAndRemember(b, i) || added > 0 {
			continue
		}
		// The others are likely to have no shortcut either, as with long texts, ids and exponents.
		for i += stride; i < end; i += stride {
			s.add(b.cell(i))
		}
	}
}

// takeShortcuts takes the offsets around its cells, and returns how many it has added. It leaves the last of a page to
// push, which closes that.
func (s *store) takeShortcuts(ends []uint32, text []byte, stride int) (added int) {
	row := len(s.open.kinds)
	kinds, payloads := s.open.kinds[row:pageRows-1], s.open.payloads[row:pageRows-1]
	for added < len(kinds) && added*stride < len(ends)-1 {
		cells := stridedCells{text: text, ends: ends[added*stride:], stride: stride}
		count := s.shortcuts.takeNumerals(&cells, kinds[added:], payloads[added:])
		if count == 0 {
			count = s.shortcuts.takeTexts(&cells, kinds[added:], payloads[added:])
		}
		if count == 0 {
			break
		}
		added += count
	}
	s.rows += added
	s.open.kinds = s.open.kinds[:row+added]
	s.open.payloads = s.open.payloads[:row+added]
	return added
}

// addAndRemember reports whether there is a shortcut for such a cell from now on.
func (s *store) addAndRemember(b *block, i int) bool {
	kind, payload := s.classify(b.cell(i))
	s.push(kind, payload)
	cell, length := paddedCell(b.text[:cap(b.text)], b.ends[i], b.ends[i+1])
	switch {
	case kind >= numerals:
		layout, _ := readNumeral(cell, length)
		if layout != 0 {
			s.shortcuts.kinds[layout] = kind
		}
		return layout != 0
	case kind == entry && length <= 2*wordBytes:
		s.makeRoomForTexts()
		head, tail := textKey(cell, length)
		*s.shortcuts.slot(head, tail) = shortText{head: head, tail: tail, length: uint32(length), entry: uint32(payload)}
		return true
	}
	return false
}

// makeRoomForTexts keeps the table of texts so sparse that few share a slot. A larger one starts empty.
func (s *store) makeRoomForTexts() {
	const slotsPerEntry, mostSlots = 16, 1 << 14
	slots := min(1<<bits.Len(uint(slotsPerEntry*len(s.entries))), mostSlots)
	if slots > len(s.shortcuts.texts) {
		s.held += int64(slots-len(s.shortcuts.texts)) * int64(unsafe.Sizeof(shortText{}))
		s.shortcuts.texts = make([]shortText, slots)
	}
}

// stridedCells are some of one field. The first is between the first two offsets.
type stridedCells struct {
	text   []byte
	ends   []uint32
	stride int
}

// paddedCell returns the cell between two offsets of a block, without its quotes or a space before it.
func paddedCell(text []byte, before, end uint32) (cell *[cellPadding]byte, length int) {
	start := int(before) + 1
	length = int(end) - start
	if text[start] <= '"' && length > 0 {
		switch text[start] {
		case '"':
			start++
			length -= 2
		case ' ':
			start++
			length--
		}
	}
	return (*[cellPadding]byte)(text[start : start+cellPadding]), length
}

// takeNumerals stops at the first cell that is neither a gap nor a numeral of a known layout.
func (known *shortcuts) takeNumerals(cells *stridedCells, kinds []uint8, payloads []uint64) (count int) {
	for i := 0; i < len(cells.ends)-1 && count < len(kinds); i += cells.stride {
		cell, length := paddedCell(cells.text, cells.ends[i], cells.ends[i+1])
		layout, digits := readNumeral(cell, length)
		kind := known.kinds[layout%uint(len(known.kinds))]
		if kind == gap && length > 0 {
			break
		}
		kinds[count], payloads[count] = kind, digits
		count++
	}
	return count
}

// takeTexts stops at the first cell that is neither a gap nor a known text.
func (known *shortcuts) takeTexts(cells *stridedCells, kinds []uint8, payloads []uint64) (count int) {
	for i := 0; i < len(cells.ends)-1 && count < len(kinds); i += cells.stride {
		cell, length := paddedCell(cells.text, cells.ends[i], cells.ends[i+1])
		if length > 2*wordBytes {
			break
		}
		head, tail := textKey(cell, length)
		short := known.slot(head, tail)
		switch {
		case length == 0:
			kinds[count], payloads[count] = gap, 0
		case short.head == head && short.tail == tail && int(short.length) == length:
			kinds[count], payloads[count] = entry, uint64(short.entry)
		default:
			return count
		}
		count++
	}
	return count
}

// textKey returns two words that, with its length, tell a text of up to 16 bytes from all others.
func textKey(cell *[cellPadding]byte, length int) (head, tail uint64) {
	head = binary.LittleEndian.Uint64(cell[:])
	if length >= wordBytes {
		return head, binary.LittleEndian.Uint64(cell[length-wordBytes:])
	}
	return head & (1<<(8*uint(length)%64) - 1), 0
}

func (known *shortcuts) slot(head, tail uint64) *shortText {
	index, _ := bits.Mul64((head*goldenRatio+tail)*goldenRatio, uint64(len(known.texts)))
	return &known.texts[index]
}

// cellPadding is how far from its start a cell is read.
const cellPadding = 32

// readNumeral takes up to 19 digits, with any minus before them and any mark among the first eight bytes. Two such
// numerals have the same shape if they have the same layout. That is 0 for any other cell.
func readNumeral(cell *[cellPadding]byte, length int) (layout uint, digits uint64) {
	var start, isPadded uint
	if cell[0] == '-' {
		start = 1
	}
	if cell[start] == '0' {
		isPadded = 1
	}
	count := uint(length) - start
	if count-1 > mostDigits {
		return 0, 0
	}
	layout = count<<2 | start<<1 | isPadded
	head := digitsAt(cell, start, min(count, wordBytes))
	others := nonDigits(head)
	if others != 0 {
		const pointByte, commaByte = '.' ^ '0', ',' ^ '0'
		shift := uint(bits.TrailingZeros64(others)) & 56
		mark := head >> shift & 0xff
		if others&(others-1) != 0 || (mark != pointByte && mark != commaByte) || count == 1 {
			return 0, 0
		}
		layout |= (shift | 4 | uint(mark)&2) << 6
		before := uint64(1)<<shift - 1
		head = head&before<<8 | head&(^before<<8)
	} else if count > mostDigits {
		return 0, 0
	}
	digits = joinDigits(head)
	for read := uint(wordBytes); read < count; read += wordBytes {
		more := min(count-read, wordBytes)
		word := digitsAt(cell, start+read, more)
		if nonDigits(word) != 0 {
			return 0, 0
		}
		digits = digits*tenToThe[more] + joinDigits(word)
	}
	return layout, digits
}

var tenToThe = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// digitsAt returns from one to eight bytes as the top ones of a word, the first lowest, with each digit as its value.
func digitsAt(cell *[cellPadding]byte, at, count uint) uint64 {
	return (binary.LittleEndian.Uint64(cell[at:at+wordBytes]) ^ '0'*eachByte) << ((64 - 8*count) % 64)
}

// nonDigits is 0 if no byte of a word is over 9. Otherwise it has the top bit of each that is, and perhaps of some above those.
func nonDigits(word uint64) uint64 { return (word + (0x80-10)*eachByte | word) & topBits }

// joinDigits returns the number that has a digit in each byte of a word. It joins neighbours three times.
func joinDigits(word uint64) uint64 {
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}
