package guard

import "math"

const pageSize = 64 << 10

// Segment is data at a constant address.
type Segment struct {
	Address uint32
	Data    []byte
}

// dataSection rewrites the data section, and returns its new count.
//
// Where it can, it leaves the data and the memory's size out of the module, for the host to apply. Modules that differ only
// in those then share their compiled code, as all Python plugins do. It also spares wazero the tens of thousands of
// segments with which Go's linker leaves out runs of zeros.
func (w *rewriter) dataSection() (count uint32) {
	start := w.pos
	count = w.each(quotaSegments, w.dataSegment)
	// With a count section, code can name a segment by its index. A start function runs before the host can write.
	if w.err != nil || w.sections[sectionDataCount].present || w.sections[sectionStart].present || w.sections[sectionMemory].count != 1 {
		return count
	}
	segments, ok := readSegments(reader{data: w.data, pos: start, end: w.pos}, uint64(w.module.MemoryPages)*pageSize)
	memory := reader{data: w.sections[sectionMemory].items, end: len(w.sections[sectionMemory].items)}
	flags, least := memory.byte(), memory.u32()
	greatest := memory.data[memory.pos:]
	if !ok || flags == boundsHasMax && memory.u32() < least {
		return count // wazero says what is wrong.
	}
	w.sections[sectionMemory].items = append([]byte{flags, 0}, greatest...)
	w.module.Data = segments
	w.out, w.copied = nil, w.pos
	return 0
}

// readSegments reports false unless all segments are active, at constant addresses, and within a memory of that size.
func readSegments(r reader, memorySize uint64) (segments []Segment, ok bool) {
	for range r.u32() {
		if r.byte() != 0 || r.byte() != opI32Const {
			return nil, false
		}
		address := r.u32()
		if negative := r.data[r.pos-1]&0x40 != 0; negative || address > math.MaxInt32 || r.byte() != opEnd {
			return nil, false
		}
		data := r.bytes(r.u32())
		if uint64(address)+uint64(len(data)) > memorySize {
			return nil, false
		}
		segments = append(segments, Segment{address, data})
	}
	return segments, r.err == nil
}
