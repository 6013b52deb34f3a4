package table

// Nearly all lines of a large table are plain: they have a field for each column, and any quotes simply enclose a field.
// Such a line is cut here, without encoding/csv, which copies and allocates for each record. Separators and quotes are
// found 64 bytes at a time, as bits of a mask, since a search for each field would mispredict a branch for each.

import (
	"encoding/binary"
	"math/bits"
)

const (
	eachByte = 0x0101010101010101
	topBits  = 0x80 * eachByte
	// linePadding is how far cutPlain and the shortcuts read beyond a line.
	linePadding = 64
)

// cutsPlainly reports whether cutPlain takes a separator. encoding/csv treats a run of spaces as one.
func cutsPlainly(separator string) bool {
	return separator == "\t" || (len(separator) == 1 && !mayBeSpace(separator[0]))
}

// cutPlain fills ends with the offset after each field of the line text[start:end], or reports false if that is not plain.
// The fields keep their quotes and spaces.
func cutPlain(text []byte, start, end int, separator byte, hasQuotes bool, ends []uint32) bool {
	fields, inQuotes := 0, false
	for base := start; base < end; base += 64 {
		piece := (*[64]byte)(text[base:])
		found := findByte(piece, separator)
		var quotes uint64
		if hasQuotes {
			quotes = findByte(piece, '"')
		}
		found |= quotes
		if end-base < 64 {
			found &= 1<<(end-base) - 1
		}
		if quotes == 0 && !inQuotes && fields+bits.OnesCount64(found) < len(ends) {
			fields += listBits(ends[fields:], base, found)
			continue
		}
		for ; found != 0; found &= found - 1 {
			at := base + bits.TrailingZeros64(found)
			switch {
			case text[at] == '"':
				opens := !inQuotes && (at == start || text[at-1] == separator)
				closes := inQuotes && (at+1 == end || text[at+1] == separator)
				// The scanner removes blanks from some such places, even within quotes.
				hasBlank := (opens && (text[at+1] == ' ' || text[at+1] == '\t')) || (closes && separator == '\t' && text[at-1] == ' ')
				if opens == closes || hasBlank {
					return false
				}
				inQuotes = opens
			case inQuotes:
			case fields == len(ends)-1:
				return false
			default:
				ends[fields] = uint32(at)
				fields++
			}
		}
	}
	ends[fields] = uint32(end)
	return fields == len(ends)-1 && !inQuotes
}

// listBits writes the offset of each bit that is set, and returns their number. On its own, its loop stays in registers.
//
//go:noinline
func listBits(offsets []uint32, base int, found uint64) (count int) {
	for ; found != 0; found &= found - 1 {
		offsets[count] = uint32(base + bits.TrailingZeros64(found))
		count++
	}
	return count
}

// findByteGo returns a bit for each byte of a piece, which is set if that is the wanted one.
func findByteGo(piece *[64]byte, wanted byte) (found uint64) {
	const gather = 0x0002040810204081 // moves the top bit of each byte into the top byte
	pattern := uint64(wanted) * eachByte
	for i := 0; i <= 56; i += 8 {
		differences := binary.LittleEndian.Uint64(piece[i:]) ^ pattern
		zeros := ^((differences&^topBits + ^uint64(topBits)) | differences) & topBits
		found = found>>8 | zeros*gather&(0xff<<56)
	}
	return found
}
