package guard

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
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

// segment is data at a constant address.
type segment struct {
	address int64
	data    []byte
}

func (s segment) end() int64 { return s.address + int64(len(s.data)) }

// readSegments reports false unless all segments are active and at constant addresses.
func readSegments(r reader) (segments []segment, ok bool) {
	for range r.u32() {
		if r.byte() != 0 || r.byte() != opI32Const {
			return nil, false
		}
		address := int64(r.u32())
		if negative := r.data[r.pos-1]&0x40 != 0; negative || address > math.MaxInt32 || r.byte() != opEnd {
			return nil, false
		}
		segments = append(segments, segment{address, r.bytes(r.u32())})
	}
	return segments, r.err == nil
}

// joinSegments also reports false if two overlap. Otherwise their order has no meaning, and Go's linker does not keep to that of addresses.
func joinSegments(r reader) (joined section, ok bool) {
	segments, ok := readSegments(r)
	if !ok || len(segments) == 0 {
		return section{}, ok
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.address, b.address) })
	run := segment{segments[0].address, make([]byte, 0, r.end-r.pos)}
	finish := func() {
		joined.add(append(appendSigned([]byte{0, opI32Const}, run.address), opEnd))
		joined.items = appendSized(joined.items, run.data)
	}
	for _, next := range segments {
		if next.address < run.end() {
			return section{}, false
		}
		if next.address-run.end() > maxDataGap {
			finish()
			run = segment{next.address, run.data[:0]}
		}
		run.data = append(append(run.data, make([]byte, next.address-run.end())...), next.data...)
	}
	finish()
	return joined, true
}

// appendSigned appends a number that is not negative as a signed one.
func appendSigned(out []byte, value int64) []byte {
	out = binary.AppendUvarint(out, uint64(value))
	if last := len(out) - 1; out[last]&0x40 != 0 {
		out = append(out[:last], out[last]|0x80, 0)
	}
	return out
}
