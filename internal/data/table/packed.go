package table

import (
	"encoding/binary"
	"math/bits"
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

func pack[T uint16 | uint64](values []T) packed {
	inAll, inAny := ^T(0), T(0)
	for _, value := range values {
		inAll &= value
		inAny |= value
	}
	width := (bits.Len64(uint64(inAny&^inAll)) + 7) / 8
	p := packed{data: noData, width: width, shared: uint64(inAll)}
	if width == 0 {
		return p
	}
	data := make([]byte, (len(values)-1)*width+wordBytes)
	for i, value := range values {
		binary.LittleEndian.PutUint64(data[i*width:i*width+wordBytes], uint64(value)) // the next overwrites what is too much
	}
	p.data = data
	return p
}

func (p *packed) mask() uint64 { return 1<<(8*p.width) - 1 }

func (p *packed) at(i int) uint64 {
	return p.shared | binary.LittleEndian.Uint64(p.data[i*p.width:])&p.mask()
}

// cursor reads the numbers of a list in order.
type cursor struct {
	data         []byte
	at, width    int
	shared, mask uint64
}

func (p *packed) from(first int) cursor {
	return cursor{data: p.data, at: first * p.width, width: p.width, shared: p.shared, mask: p.mask()}
}

func (c *cursor) next() uint64 {
	word := binary.LittleEndian.Uint64(c.data[c.at : c.at+wordBytes])
	c.at += c.width
	return c.shared | word&c.mask
}

func (p *packed) bytes() int64 { return int64(len(p.data)) }
