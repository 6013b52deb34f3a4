package data

import (
	"slices"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/tensor"
)

const idBytes = 4

// tokenWindow is the window of a split of tokens, as window.go describes it. It is nil if ranks do not divide the split.
type tokenWindow struct {
	split   *tokenRows
	fetcher *share.Fetcher
	// ids and counts are those of the fetched rows, of which batches have taken the first tokens.
	ids, counts share.Part
	taken       int
}

func newTokenWindow(t *tokenRows, call caller) *tokenWindow {
	if t.ranks == nil {
		return nil
	}
	fetcher := t.ranks.NewFetcher("a split of tokens", call)
	return &tokenWindow{split: t, fetcher: fetcher, ids: share.Part{Locate: t.locateIDs}, counts: share.Part{Locate: t.locateCounts}}
}

func (t *tokenRows) locateIDs(pieces []share.Piece, i int) []share.Piece {
	row := &t.rows[i]
	return append(pieces, share.Piece{Holder: int(row.holder), Bytes: row.length() * idBytes, Data: bytesOf(row.ids)})
}

func (t *tokenRows) locateCounts(pieces []share.Piece, i int) []share.Piece {
	row := &t.rows[i]
	counts := row.counts
	if counts == nil {
		counts = slices.Repeat([]bool{true}, len(row.ids))
	}
	return append(pieces, share.Piece{Holder: int(row.holder), Bytes: row.length(), Data: bytesOf(counts)})
}

func (t *tokenRows) largestRowBytes() int {
	longest := 0
	for _, row := range t.rows {
		longest = max(longest, row.length())
	}
	return longest * (idBytes + 1)
}

// bytesOf returns the memory of a list.
func bytesOf[T int32 | bool](list []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(list))), len(list)*int(unsafe.Sizeof(element)))
}

func (w *tokenWindow) fetch(wanted func(rank int) []int) error {
	w.taken = 0
	parts := []*share.Part{&w.ids}
	if w.split.hasCounts {
		parts = append(parts, &w.counts)
	}
	return w.fetcher.Fetch(parts, wanted)
}

// take returns the window's next row, which is that one, with its ids.
func (w *tokenWindow) take(row tokenRow) tokenRow {
	if w == nil {
		return row
	}
	length := row.length()
	row.ids, row.elsewhere = tensor.View[int32](w.ids.Fetched)[w.taken:][:length], 0
	if w.split.hasCounts {
		counts := w.counts.Fetched[w.taken:][:length]
		row.counts = unsafe.Slice((*bool)(unsafe.Pointer(unsafe.SliceData(counts))), length)
	}
	w.taken += length
	return row
}

// eachRow visits all rows with their ids, which are valid for the call. It is a collective if ranks divide them.
func (t *tokenRows) eachRow(visit func(row tokenRow)) error {
	w := newTokenWindow(t, func(collective func() error) error { return collective() })
	var wanted []int
	for i, row := range t.rows {
		if w != nil && (i == 0 || i > wanted[len(wanted)-1]) {
			wanted = wanted[:0]
			for next, bytes := i, 0; next < len(t.rows) && bytes < windowSize/2; next++ {
				wanted = append(wanted, next)
				bytes += max(t.rows[next].length()*idBytes, smallestRow)
			}
			if err := w.fetch(func(int) []int { return wanted }); err != nil {
				return err
			}
		}
		visit(w.take(row))
	}
	return nil
}
