package table

import "math/bits"

// packed is a list of whole numbers, each held as its distance from the lowest in as few bits as the highest needs.
type packed struct {
	words []uint64
	low   uint64
	width uint
}

// noWords serves every list whose numbers are all equal.
var noWords = make([]uint64, 2)

func pack[T uint16 | uint64](values []T) packed {
	if len(values) == 0 {
		return packed{}
	}
	low, high := values[0], values[0]
	for _, value := range values {
		low = min(low, value)
		high = max(high, value)
	}
	p := packed{words: noWords, low: uint64(low), width: uint(bits.Len64(uint64(high - low)))}
	if p.width == 0 {
		return p
	}
	// A number may reach into the word after the one in which it starts, so the last one has such a word too.
	p.words = make([]uint64, uint(len(values)-1)*p.width/64+2)
	var word uint64
	var next, used uint
	for _, value := range values {
		distance := uint64(value - low)
		word |= distance << (used % 64)
		used += p.width
		if used >= 64 {
			p.words[next] = word
			next++
			used -= 64
			word = distance >> (p.width - used)
		}
	}
	p.words[next] = word
	return p
}

func (p *packed) at(i int) uint64 {
	bit := uint(i) * p.width
	word, shift := bit/64, bit%64
	return p.low + (p.words[word]>>shift|p.words[word+1]<<1<<(63-shift))&(1<<p.width-1)
}

// unpack fills values with the numbers from one on.
func (p *packed) unpack(first int, values []uint64) {
	words, low, width := p.words, p.low, p.width
	mask := uint64(1)<<width - 1
	bit := uint(first) * width
	for i := range values {
		word, shift := bit/64, bit%64
		values[i] = low + (words[word]>>shift|words[word+1]<<1<<(63-shift))&mask
		bit += width
	}
}

func (p *packed) bytes() int64 { return 8 * int64(len(p.words)) }
