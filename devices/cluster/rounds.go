package cluster

import (
	"math/bits"
	"slices"
)

// The collectives are built from MPI's sends and receives, not from its own collectives, which
// leave the order of a sum to the library and cannot say which rank they are waiting for.

// halvingBytes is the size from which a sum saves bandwidth, by halving and then doubling, rather than rounds.
const halvingBytes = 32 << 10

// span is a stretch of an exchange's bytes.
type span struct{ begin, end int }

func (s span) of(data []byte) []byte { return data[s.begin:s.end] }

// round is a meeting with one peer, which has the same round with send and receive swapped.
type round struct {
	peer          int
	send, receive span
	// adds says that what arrives is added to what is there.
	adds bool
}

// butterfly seats the ranks at a power of two of places. Each of the first few seats has
// two ranks: a host, and a guest that hands over its part and waits for the result.
// Neighbours meet first and exchange most, and launchers put neighbours on one machine.
type butterfly struct {
	rank, seat, seats, guests int
}

func newButterfly(rank, size int) butterfly {
	seats := 1 << (bits.Len(uint(size)) - 1)
	guests := size - seats
	return butterfly{rank: rank, seat: max(rank/2, rank-guests), seats: seats, guests: guests}
}

// hostOf also gives the number of ranks, for the seat after the last.
func (b butterfly) hostOf(seat int) int { return seat + min(seat, b.guests) }

// withGuest completes the rounds of a seat. part is what its guest brings.
func (b butterfly) withGuest(rounds []round, part, all span, adds bool) []round {
	switch host := b.hostOf(b.seat); {
	case b.seat >= b.guests:
		return rounds
	case b.rank == host:
		return slices.Concat([]round{{peer: host + 1, receive: part, adds: adds}}, rounds, []round{{peer: host + 1, send: all}})
	default:
		return []round{{peer: host, send: part}, {peer: host, receive: all}}
	}
}

// sumRounds leaves every rank with the sum of count elements of width bytes, added as a tree of neighbours.
func (b butterfly) sumRounds(count, width int) []round {
	all := span{0, count * width}
	var out, back []round
	for own, distance := all, 1; distance < b.seats; distance *= 2 {
		peer := b.hostOf(b.seat ^ distance)
		if all.end < halvingBytes {
			out = append(out, round{peer, all, all, true})
			continue
		}
		middle := (own.begin + own.end) / width / 2 * width
		keep, give := span{own.begin, middle}, span{middle, own.end}
		if b.seat&distance != 0 {
			keep, give = give, keep
		}
		out, back, own = append(out, round{peer, give, keep, true}), append(back, round{peer, keep, give, false}), keep
	}
	slices.Reverse(back)
	return b.withGuest(append(out, back...), all, all, true)
}

// gatherRounds leaves every rank with all parts. That of rank r lies between offsets r and r+1.
func (b butterfly) gatherRounds(offsets []int) []round {
	var rounds []round
	for distance := 1; distance < b.seats; distance *= 2 {
		known := func(seat int) span {
			first := seat &^ (distance - 1)
			return span{offsets[b.hostOf(first)], offsets[b.hostOf(first+distance)]}
		}
		rounds = append(rounds, round{peer: b.hostOf(b.seat ^ distance), send: known(b.seat), receive: known(b.seat ^ distance)})
	}
	last := b.hostOf(b.seat+1) - 1
	return b.withGuest(rounds, span{offsets[last], offsets[last+1]}, span{0, offsets[len(offsets)-1]}, false)
}
