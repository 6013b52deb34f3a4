package share

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
)

// blockBytes is how much of an array a Reader fetches at a time.
const blockBytes = 1 << 20

// Reader shows all ranks all of an array, a block at a time. It is quick for ascending offsets.
type Reader struct {
	array *Array
	// block has the whole tensor's bytes from first on, and transfer has them by holder.
	block, transfer []byte
	first           int
}

// NewReader returns one that holds no block yet.
func (a *Array) NewReader() *Reader { return &Reader{array: a} }

// Bytes returns a run of the array's bytes, which are valid until the next call. It is a collective.
func (r *Reader) Bytes(offset, length int) ([]byte, error) {
	a := r.array
	offset += a.begin
	if offset < r.first || offset+length > r.first+len(r.block) {
		if err := r.fetch(offset, min(offset+max(length, blockBytes), a.end)); err != nil {
			r.block = nil
			return nil, err
		}
	}
	return r.block[offset-r.first:][:length], nil
}

func (r *Reader) fetch(begin, end int) error {
	a, g := r.array, r.array.group
	if g.failure != nil {
		return g.failure
	}
	if err := g.confirm(a.String(), fmt.Sprintf("to read bytes %d to %d of", begin, end)); err != nil {
		return err
	}
	r.first = begin
	r.block = resize(r.block, end-begin)
	r.transfer = resize(r.transfer, end-begin)
	send, receive := make([][2]int, g.size), make([][2]int, g.size)
	for rank, at := 0, 0; rank < g.size; rank++ {
		receive[rank] = [2]int{at, at + a.heldBefore(rank, end) - a.heldBefore(rank, begin)}
		at = receive[rank][1]
	}
	for rank := range send {
		send[rank] = receive[g.rank]
	}
	copy(r.transfer[receive[g.rank][0]:], a.own[a.heldBefore(g.rank, begin):a.heldBefore(g.rank, end)])
	if err := g.allToAll(r.transfer, send, receive); err != nil {
		return err
	}
	for at := begin; at < end; {
		piece := a.pieceAt(at, end-at)
		next := &receive[piece.Holder][0]
		*next += copy(r.block[at-begin:][:piece.Bytes], r.transfer[*next:])
		at += piece.Bytes
	}
	return nil
}

// resize returns a buffer of that length, with any content.
func resize(buffer []byte, length int) []byte {
	if length > cap(buffer) {
		return tensor.AlignedBytes(length)
	}
	return buffer[:length]
}

// Elements reads a tensor's values, whether it is whole or divided.
type Elements struct {
	DType  tensor.DType
	Shape  tensor.Shape
	whole  *tensor.Tensor
	reader *Reader
}

// ElementsOf takes the array that has the tensor's bytes, or nil if the tensor has them itself.
func ElementsOf(t *tensor.Tensor, divided *Array) *Elements {
	e := &Elements{DType: t.DType, Shape: t.Shape, whole: t}
	if divided != nil {
		e.whole, e.reader = nil, divided.NewReader()
	}
	return e
}

// At is Tensor.At, and a collective. After a failure, which Together returns, it gives 0.
func (e *Elements) At(i int) float64 {
	if e.whole != nil {
		return e.whole.At(i)
	}
	one := tensor.Tensor{DType: e.DType, Data: e.Bytes(i)}
	return one.At(0)
}

// Bytes is At for the bytes of a value.
func (e *Elements) Bytes(i int) []byte {
	size := e.DType.Size()
	if e.whole != nil {
		return e.whole.Data[i*size:][:size]
	}
	data, err := e.reader.Bytes(i*size, size)
	if err != nil {
		return zeros[:size]
	}
	return data
}

var zeros = tensor.AlignedBytes(tensor.Float64.Size())
