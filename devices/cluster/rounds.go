package cluster

import (
	"cmp"
	"maps"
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

func (s span) length() int { return s.end - s.begin }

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

func (b butterfly) seatOf(rank int) int { return max(rank/2, rank-b.guests) }

// scatterOrder lists the ranks so that the parts which a round of scatterRounds moves lie side by side.
func (b butterfly) scatterOrder() []int {
	ranks := make([]int, b.hostOf(b.seats))
	for rank := range ranks {
		ranks[rank] = rank
	}
	reversed := func(rank int) uint { return bits.Reverse(uint(b.seatOf(rank))) }
	slices.SortStableFunc(ranks, func(x, y int) int { return cmp.Compare(reversed(x), reversed(y)) })
	return ranks
}

// scatterRounds leaves each rank with the sum of its own part, added in the same tree as by sumRounds. A guest stands
// in for its host where its own part is concerned, so that a part is sent once by each other rank, and never sent back.
func (b butterfly) scatterRounds(parts []span) []round {
	carrier := func(seat, owner int) int {
		if seat == b.seatOf(owner) {
			return owner
		}
		return b.hostOf(seat)
	}
	var rounds []round
	order := b.scatterOrder()
	if host := b.hostOf(b.seat); b.seat < b.guests {
		partner := host + 1 - (b.rank - host)
		within := stage{}
		for _, owner := range order {
			within.add(partner, parts[owner], carrier(b.seat, owner) == b.rank)
		}
		rounds = within.rounds()
	}
	for distance := 1; distance < b.seats; distance *= 2 {
		across := stage{}
		for _, owner := range order {
			apart := b.seat ^ b.seatOf(owner)
			if apart&(distance-1) == 0 && carrier(b.seat, owner) == b.rank {
				across.add(carrier(b.seat^distance, owner), parts[owner], apart&distance == 0)
			}
		}
		rounds = append(rounds, across.rounds()...)
	}
	return rounds
}

// spreadRounds leaves every rank with all parts, by the routes of scatterRounds backwards. Together they send what sumRounds does.
func (b butterfly) spreadRounds(parts []span) (rounds []round) {
	for _, r := range slices.Backward(b.scatterRounds(parts)) {
		rounds = append(rounds, round{peer: r.peer, send: r.receive, receive: r.send})
	}
	return rounds
}

// stage is what a rank sends to each peer, and adds from it, in one step of a reduce-scatter.
type stage map[int]*traffic

type traffic struct{ sends, receives []span }

func (s stage) add(peer int, part span, receives bool) {
	if part.length() == 0 {
		return
	}
	if s[peer] == nil {
		s[peer] = &traffic{}
	}
	spans := &s[peer].sends
	if receives {
		spans = &s[peer].receives
	}
	if last := len(*spans) - 1; last >= 0 && (*spans)[last].end == part.begin {
		(*spans)[last].end = part.end
	} else {
		*spans = append(*spans, part)
	}
}

// rounds meets the peers in rank order, as they all do, so that none can wait for another in a circle.
func (s stage) rounds() (rounds []round) {
	for _, peer := range slices.Sorted(maps.Keys(s)) {
		t := s[peer]
		own := slices.Repeat([]round{{peer: peer, adds: true}}, max(len(t.sends), len(t.receives)))
		for i, part := range t.sends {
			own[i].send = part
		}
		for i, part := range t.receives {
			own[i].receive = part
		}
		rounds = append(rounds, own...)
	}
	return rounds
}
