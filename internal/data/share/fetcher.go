package share

import (
	"fmt"
	"slices"
)

// Piece is some bytes that one rank holds.
type Piece struct {
	Holder, Bytes int
	// Data is set on that rank.
	Data []byte
}

// Part is something that each row has, such as a column.
type Part struct {
	// Locate appends the pieces of a row.
	Locate func(pieces []Piece, row int) []Piece
	// Fetched has the rows of the last fetch end to end. The next reuses its memory.
	Fetched []byte
}

// Fetcher brings each rank the rows that it wants. Since all know what each wants, nobody has to ask, and one all-to-all does it.
type Fetcher struct {
	group *Group
	data  string
	run   func(collective func() error) error
	// transfer has what is sent to each rank, and then what comes from each.
	transfer      []byte
	send, receive [][2]int
	pieces        []Piece
	// digest covers how much each rank wants of each, on which all must agree.
	digest uint64
}

// NewFetcher takes a description of the data, and a function that calls a collective on the goroutine that may.
// The rest of a fetch can thus be done on another.
func (g *Group) NewFetcher(data string, run func(collective func() error) error) *Fetcher {
	return &Fetcher{group: g, data: data, run: run, send: make([][2]int, g.size), receive: make([][2]int, g.size)}
}

// Fetch fills each part with the rows that this rank wants. The result of wanted is used before its next call.
func (f *Fetcher) Fetch(parts []*Part, wanted func(rank int) []int) error {
	g := f.group
	f.pack(parts, wanted)
	own := wanted(g.rank)
	f.makeRoom(parts, own)
	err := f.run(func() error {
		if err := g.confirm(f.data, fmt.Sprintf("to fetch the rows %016x of", f.digest)); err != nil {
			return err
		}
		return g.allToAll(f.transfer, f.send, f.receive)
	})
	if err != nil {
		return err
	}
	for _, part := range parts {
		rest := part.Fetched
		f.eachPiece(part, own, func(piece Piece) {
			if piece.Holder != g.rank {
				piece.Data = f.transfer[f.receive[piece.Holder][0]:][:piece.Bytes]
				f.receive[piece.Holder][0] += piece.Bytes
			}
			rest = rest[copy(rest, piece.Data):]
		})
	}
	return nil
}

func (f *Fetcher) eachPiece(part *Part, rows []int, visit func(piece Piece)) {
	for _, row := range rows {
		f.pieces = part.Locate(f.pieces[:0], row)
		for _, piece := range f.pieces {
			visit(piece)
		}
	}
}

// pack copies what the other ranks want of this one's share.
func (f *Fetcher) pack(parts []*Part, wanted func(rank int) []int) {
	f.transfer, f.digest = f.transfer[:0], 0
	for rank := range f.send {
		if rank == f.group.rank {
			continue
		}
		begin, rows := len(f.transfer), wanted(rank)
		for _, part := range parts {
			f.eachPiece(part, rows, func(piece Piece) {
				f.transfer = append(f.transfer, piece.Data...)
				f.addToDigest(rank, piece)
			})
		}
		f.send[rank] = [2]int{begin, len(f.transfer)}
	}
}

// makeRoom sizes the parts for some rows, and places what the other ranks will send of those.
func (f *Fetcher) makeRoom(parts []*Part, rows []int) {
	clear(f.receive)
	for _, part := range parts {
		total := 0
		f.eachPiece(part, rows, func(piece Piece) {
			f.receive[piece.Holder][1] += piece.Bytes
			total += piece.Bytes
			f.addToDigest(f.group.rank, piece)
		})
		part.Fetched = resize(part.Fetched, total)
	}
	f.receive[f.group.rank][1] = 0
	end := len(f.transfer)
	for rank, span := range f.receive {
		f.receive[rank] = [2]int{end, end + span[1]}
		end += span[1]
	}
	f.transfer = slices.Grow(f.transfer, end-len(f.transfer))[:end]
}

// addToDigest gives the same result in any order.
func (f *Fetcher) addToDigest(wantedBy int, piece Piece) {
	const goldenRatio = 0x9e3779b97f4a7c15
	pair := uint64(wantedBy*f.group.size+piece.Holder+1) * goldenRatio
	f.digest += (pair ^ pair>>32) * uint64(piece.Bytes)
}
