package guard

import (
	"encoding/binary"
	"math"
)

// maxDataGap is the most zeros that are written out to join two segments. It bounds the module's growth.
const maxDataGap = 128

// dataSection rewrites the data section, and returns its new count.
//
// Go's linker leaves out runs of zeros by writing tens of thousands of segments, each of which costs wazero
// more than its bytes do. They are joined if memory is known to be zero between them.
func (w *rewriter) dataSection() (count uint32) {
	start := w.pos
	count = w.each(quotaSegments, w.dataSegment)
	// With a count section, code can name a segment by its index.
	if w.err != nil || w.sections[sectionDataCount].present {
		return count
	}
	joined, ok := joinSegments(reader{data: w.data, pos: start, end: w.pos})
	if !ok {
		return count
	}
	w.out, w.copied = joined.items, w.pos
	return joined.count
}

// joinSegments reports false unless all segments are active, at constant addresses, and in order without overlap.
func joinSegments(r reader) (joined section, ok bool) {
	var address, end int64
	run := make([]byte, 0, r.end-r.pos)
	finish := func() {
		joined.add(append(appendSigned([]byte{0, opI32Const}, address), opEnd))
		joined.items = appendSized(joined.items, run)
	}
	count := r.u32()
	for i := range count {
		if r.byte() != 0 || r.byte() != opI32Const {
			return section{}, false
		}
		next := int64(r.u32())
		if negative := r.data[r.pos-1]&0x40 != 0; negative || next < end || next > math.MaxInt32 || r.byte() != opEnd {
			return section{}, false
		}
		if i == 0 || next-end > maxDataGap {
			if i > 0 {
				finish()
			}
			address, end, run = next, next, run[:0]
		}
		run = append(append(run, make([]byte, next-end)...), r.bytes(r.u32())...)
		end = address + int64(len(run))
	}
	if count > 0 {
		finish()
	}
	return joined, r.err == nil
}

// appendSigned appends a number that is not negative as a signed one.
func appendSigned(out []byte, value int64) []byte {
	out = binary.AppendUvarint(out, uint64(value))
	if last := len(out) - 1; out[last]&0x40 != 0 {
		out = append(out[:last], out[last]|0x80, 0)
	}
	return out
}
