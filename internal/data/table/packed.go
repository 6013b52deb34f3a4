package table

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// packed is a list of whole numbers, of which it holds only the low bytes in which they differ.
type packed struct {
	// data has width bytes for each number, and then enough to read the last as a whole word.
	data   []byte
	width  int
	shared uint64
}

const wordBytes = 8

// noData serves every list whose numbers are all equal.
var noData = make([]byte, wordBytes)

func pack(values []uint64) packed {
	inAll, inAny := ^uint64(0), uint64(0)
	for _, value := range values {
		inAll &= value
		inAny |= value
	}
	width := (bits.Len64(inAny&^inAll) + 7) / 8
	p := packed{data: noData, width: width, shared: inAll}
	if width == 0 {
		return p
	}
	data := make([]byte, (len(values)-1)*width+wordBytes)
	for i, value := range values {
		binary.LittleEndian.PutUint64(data[i*width:i*width+wordBytes], value) // the next overwrites what is too much
	}
	p.data = data
	return p
}

func (p *packed) mask() uint64 { return 1<<(8*p.width) - 1 }

func (p *packed) at(i int) uint64 {
	return p.shared | binary.LittleEndian.Uint64(p.data[i*p.width:])&p.mask()
}

// stretch is some numbers of a list. Unlike the list it fits in registers, and its bounds are checked once and for all.
type stretch struct {
	data         unsafe.Pointer
	width        int
	shared, mask uint64
}

func (p *packed) stretch(first, count int) stretch {
	data := p.data[first*p.width : (first+count-1)*p.width+wordBytes]
	return stretch{data: unsafe.Pointer(&data[0]), width: p.width, shared: p.shared, mask: p.mask()}
}

// at takes an index below the count that the stretch was made with.
func (s stretch) at(i int) uint64 {
	return s.shared | binary.LittleEndian.Uint64((*[wordBytes]byte)(unsafe.Add(s.data, i*s.width))[:])&s.mask
}

func (p *packed) bytes() int64 { return int64(len(p.data)) }
