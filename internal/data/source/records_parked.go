package source

// No rank needs all of the texts of a source, and none knows which are its own until the fields have been chosen.
// So they wait in the ranks' scratch file.

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"unsafe"
)

// longestUnparked is the length of a value that takes little more memory than its place in the file would. Labels are within it.
const longestUnparked = 48

// parkedText is the place of a value in the scratch file.
type parkedText struct{ offset, length int64 }

// String returns the form in which a cell holds it, which spares a single process any room for it.
func (p parkedText) String() string {
	return string(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(p.offset)), uint64(p.length)))
}

func (v Value) place() parkedText {
	words := bytesOf(v.Text)
	return parkedText{offset: int64(binary.LittleEndian.Uint64(words)), length: int64(binary.LittleEndian.Uint64(words[8:]))}
}

// bytesOf returns a text's own memory, which must not be changed.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func (s *Records) park(text string) parkedText {
	s.parkedBytes += int64(len(text))
	return parkedText{offset: s.scratch.Append(bytesOf(text)), length: int64(len(text))}
}

func (s *Records) addToChecksum(row int, text string) {
	if s.scratch != nil {
		s.checksum = crc32.Update(s.checksum+uint32(row), castagnoli, bytesOf(text))
	}
}

// Size returns the bytes of the rows, in memory or not.
func (s *Records) Size() int64 { return s.held + s.parkedBytes }

// String describes the rows alike on all ranks whose copies are the same.
func (s *Records) String() string {
	return fmt.Sprintf("%d rows of text with checksum %08x", len(s.Rows), s.checksum)
}

// Len returns the length of a field's text.
func (r Record) Len(field *Field) int {
	value := r.cell(field)
	if value.isParked {
		return int(value.place().length)
	}
	return len(value.Text)
}

// Slice returns a part of a field's text. If the scratch file fails, which share.Group.Together tells, it is zeros.
func (r Record) Slice(field *Field, begin, end int) string {
	value := r.cell(field)
	if !value.isParked {
		return value.Text[begin:end]
	}
	text := make([]byte, end-begin)
	field.scratch.ReadAt(text, value.place().offset+int64(begin))
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// holds reports whether a field has that text, and reads it only if it could.
func (r Record) holds(field *Field, text string) bool {
	return r.Len(field) == len(text) && r.Value(field).Text == text
}
