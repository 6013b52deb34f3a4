package share

import (
	"fmt"
	"hash/crc32"
	"io"

	"github.com/trainhost/trainhost/internal/tensor"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Array is the bytes of a tensor, in stripes that are dealt to the ranks in turn. So any run of rows is spread evenly.
type Array struct {
	group *Group
	// typ is that of the whole tensor.
	typ    tensor.Type
	stripe int
	own    []byte
	// checksum covers this rank's copy of all the source's rows, so that copies which differ are noticed.
	checksum uint32
	written  int
	// begin and end bound the bytes that this array shows, and offsets count from begin.
	begin, end int
}

// textStripe is that of an array with one axis, whose readers take runs of elements.
const textStripe = 4096

func (g *Group) newArray(t tensor.Type) *Array {
	a := &Array{group: g, typ: t, stripe: textStripe, end: t.Bytes()}
	if len(t.Shape) > 1 {
		a.stripe = t.Shape[1:].Size() * t.DType.Size()
	}
	return a
}

// NewArray makes room for this rank's share. A stripe is a row, unless the tensor has only one axis.
func (g *Group) NewArray(t tensor.Type) *Array {
	a := g.newArray(t)
	a.own = tensor.AlignedBytes(a.heldBefore(g.rank, a.end))
	return a
}

// ArrayOf takes every Size-th row of a tensor from the Rank-th on, and a checksum of all its rows.
func (g *Group) ArrayOf(t tensor.Type, own []byte, checksum uint32) *Array {
	a := g.newArray(t)
	a.own, a.checksum = own, checksum
	return a
}

// String describes the array alike on all ranks whose copies are the same.
func (a *Array) String() string { return fmt.Sprintf("%v with checksum %08x", a.typ, a.checksum) }

// Group returns the ranks that hold the array.
func (a *Array) Group() *Group { return a.group }

// heldBefore returns how many of the whole tensor's bytes before an offset a rank holds.
func (a *Array) heldBefore(rank, offset int) int {
	round := a.stripe * a.group.size
	return offset/round*a.stripe + min(max(offset%round-rank*a.stripe, 0), a.stripe)
}

// Own returns this rank's stripes, end to end. It is nil for a nil array.
func (a *Array) Own() []byte {
	if a == nil {
		return nil
	}
	return a.own[a.heldBefore(a.group.rank, a.begin):a.heldBefore(a.group.rank, a.end)]
}

// OwnRow returns the bytes of a row, or nil if another rank holds it.
func (a *Array) OwnRow(row int) []byte { return a.pieceAt(row*a.stripe, a.stripe).Data }

// pieceAt returns the start of a run of the whole tensor's bytes, up to the end of its stripe.
func (a *Array) pieceAt(offset, length int) Piece {
	stripe, within := offset/a.stripe, offset%a.stripe
	piece := Piece{Holder: stripe % a.group.size, Bytes: min(length, a.stripe-within)}
	if piece.Holder == a.group.rank {
		piece.Data = a.own[stripe/a.group.size*a.stripe+within:][:piece.Bytes]
	}
	return piece
}

// AppendPieces adds those that make up a run of bytes.
func (a *Array) AppendPieces(pieces []Piece, offset, length int) []Piece {
	for at, end := a.begin+offset, a.begin+offset+length; at < end; {
		piece := a.pieceAt(at, end-at)
		pieces = append(pieces, piece)
		at += piece.Bytes
	}
	return pieces
}

// Write takes the tensor's next bytes, and keeps those that are this rank's.
func (a *Array) Write(data []byte) (int, error) {
	if len(data) > a.end-a.written {
		return 0, io.ErrShortWrite
	}
	a.AddToChecksum(data)
	for rest := data; len(rest) > 0; {
		piece := a.pieceAt(a.written, len(rest))
		copy(piece.Data, rest)
		rest = rest[piece.Bytes:]
		a.written += piece.Bytes
	}
	return len(data), nil
}

// AddToChecksum is for an array that is filled through OwnRow. All ranks must add the same bytes for the same source.
func (a *Array) AddToChecksum(data []byte) { a.checksum = crc32.Update(a.checksum, castagnoli, data) }

// Slice returns a view of some bytes.
func (a *Array) Slice(begin, end int) *Array {
	view := *a
	view.begin, view.end = a.begin+begin, a.begin+end
	return &view
}

// EachRow has each rank visit its own rows. It is a collective, which returns on all ranks the error of the first row that fails.
func (a *Array) EachRow(visit func(row int, data []byte) error) error {
	g := a.group
	for row := g.rank; row < a.typ.Shape[0]; row += g.size {
		if err := visit(row, a.OwnRow(row)); err != nil {
			return g.FirstError(a.String(), row, err)
		}
	}
	return g.FirstError(a.String(), 0, nil)
}

// Map is EachRow to make another array, whose rows have that type and at least one axis.
func (a *Array) Map(row tensor.Type, convert func(row int, to, from []byte) error) (*Array, error) {
	mapped := a.group.NewArray(tensor.Type{DType: row.DType, Shape: append(tensor.Shape{a.typ.Shape[0]}, row.Shape...)})
	mapped.checksum = a.checksum
	return mapped, a.EachRow(func(row int, data []byte) error { return convert(row, mapped.OwnRow(row), data) })
}
