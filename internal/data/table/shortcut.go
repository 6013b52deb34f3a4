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
	kinds [1 << 12]uint16
	texts [1 << 8]shortText
}

// textKey is all of a text of up to 16 bytes.
type textKey struct {
	head, tail uint64
	length     int
}

type shortText struct {
	key   textKey
	entry uint64
}

// addCells adds the cells of a block from the first to before the end, that many apart.
func (s *store) addCells(b *block, first, end, stride int) {
	for i := first; i < end; i += stride {
		if s.shortcuts == nil && len(s.pages) > 0 { // a short column is not worth their memory
			s.shortcuts = &shortcuts{}
			s.held += int64(unsafe.Sizeof(shortcuts{}))
		}
		if s.shortcuts == nil {
			s.add(b.cell(i))
			continue
		}
		var missed miss
		i, missed = s.takeShortcuts(b, i, end, stride)
		if i >= end {
			return
		}
		kind, payload := s.classify(b.cell(i))
		s.push(kind, payload)
		if missed.kind != nil && kind >= numerals {
			*missed.kind = kind
		}
		if missed.text != nil && kind == entry {
			*missed.text = shortText{key: missed.key, entry: payload}
		}
	}
}

// miss is where a cell that no shortcut knew can be remembered, if anywhere.
type miss struct {
	kind *uint16
	text *shortText
	key  textKey
}

// takeShortcuts returns the first cell that it does not add. It leaves the last of a page to push, which closes that.
func (s *store) takeShortcuts(b *block, i, end, stride int) (int, miss) {
	text, ends, known := b.text[:cap(b.text)], b.ends[:end+1], s.shortcuts
	kinds, payloads := (*[pageRows]uint16)(s.open.kinds[:pageRows]), (*[pageRows]uint64)(s.open.payloads[:pageRows])
	row := len(s.open.kinds)
	var missed miss
	for ; i < end && row < pageRows-1; i += stride {
		start := int(ends[i]) + 1
		length := int(ends[i+1]) - start
		if length == 0 {
			kinds[row], payloads[row] = gap, 0
			row++
			continue
		}
		if text[start] == '"' {
			start++
			length -= 2
		}
		cell := (*[cellPadding]byte)(text[start:])
		if cell[0] <= '9' {
			layout, digits := readNumeral(cell, length)
			if layout != 0 {
				kind := &known.kinds[layout%uint(len(known.kinds))]
				if *kind == 0 {
					missed.kind = kind
					break
				}
				kinds[row], payloads[row] = *kind, digits
				row++
				continue
			}
		}
		if length > 2*wordBytes {
			break
		}
		key := textKey{head: binary.LittleEndian.Uint64(cell[:]), length: length}
		if length > wordBytes {
			key.tail = binary.LittleEndian.Uint64(cell[length-wordBytes:])
		} else {
			key.head &= 1<<(8*uint(length)) - 1
		}
		short := &known.texts[(key.head*goldenRatio+key.tail)*goldenRatio>>56]
		if short.key != key || length == 0 {
			missed.text, missed.key = short, key
			break
		}
		kinds[row], payloads[row] = entry, short.entry
		row++
	}
	s.rows += row - len(s.open.kinds)
	s.open.kinds, s.open.payloads = kinds[:row], payloads[:row]
	return i, missed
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
