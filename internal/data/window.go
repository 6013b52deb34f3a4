package data

// The order of an epoch is that of a single process, so the rows of a rank's batches lie on all ranks. It fetches those of many
// batches at once, as they are stored, into a window. Batches are then filled from the window as they would be from the source.

import (
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/tensor"
)

// windowSize is the most bytes in a window, unless one batch has more. Only tests change it.
var windowSize = 2 << 20

// smallestRow keeps the lists of a window's rows small beside the rows themselves.
const smallestRow = 64

// caller calls a collective on the goroutine that may.
type caller = func(collective func() error) error

// lookahead decides which batches of an epoch share a window. All ranks decide alike.
type lookahead struct {
	share Share
	// perWindow is 0 if the split is not divided.
	perWindow, perEpoch int
	// end is the batch after the window's last.
	end  int
	rows []int
}

func (s *Split) newLookahead(plan Plan) *lookahead {
	l := &lookahead{share: plan.Share, perEpoch: plan.Batches(s.Rows())}
	if s.ranks() != nil {
		l.perWindow = min(max(windowSize/s.fetchedBytes(plan), 1), l.perEpoch)
	}
	return l
}

// fetchedBytes returns the most that a rank fetches for one batch.
func (s *Split) fetchedBytes(plan Plan) int {
	row := 0
	if s.tokens != nil {
		row = s.tokens.largestRowBytes()
	}
	for _, c := range s.columns {
		if c.divided != nil {
			row += c.width * c.stored.DType.Size()
		}
	}
	return plan.Share.most(min(plan.BatchSize, s.Rows())) * max(row, smallestRow)
}

// windowBytes counts the window, about as much that is sent and again that is received, and room for those to grow.
func (s *Split) windowBytes(plan Plan) int {
	if s.ranks() == nil {
		return 0
	}
	const copies = 4
	return copies * s.newLookahead(plan).perWindow * s.fetchedBytes(plan)
}

// reach fetches the window that starts at a batch, if the last one has ended there and the epoch has not.
func (l *lookahead) reach(source batcher, first int) error {
	if l.perWindow == 0 || first < l.end || first == l.perEpoch {
		return nil
	}
	end := min(first+l.perWindow, l.perEpoch)
	err := source.fetch(func(rank int) []int {
		l.rows = l.rows[:0]
		for batch := first; batch < end; batch++ {
			rows := source.rowsOf(batch)
			begin, end := l.share.of(rank, len(rows))
			l.rows = append(l.rows, rows[begin:end]...)
		}
		return l.rows
	})
	if err == nil {
		l.end = end
	}
	return err
}

// columnWindow is the window of a split of columns. It is nil if none of those is divided.
type columnWindow struct {
	fetcher *share.Fetcher
	parts   []*share.Part
	// columns has the fetched rows of those that are divided, of which batches have taken the first.
	columns []*splitColumn
	taken   int
	places  []int
}

func newColumnWindow(s *Split, call caller) *columnWindow {
	if s.ranks() == nil {
		return nil
	}
	w := &columnWindow{fetcher: s.ranks().NewFetcher("a split", call), columns: make([]*splitColumn, len(s.columns))}
	for i, c := range s.columns {
		if c.divided == nil {
			continue
		}
		size := c.stored.DType.Size()
		locate := func(pieces []share.Piece, row int) []share.Piece {
			return c.divided.AppendPieces(pieces, s.sourceRow(row)*c.step*size, c.width*size)
		}
		w.parts = append(w.parts, &share.Part{Locate: locate})
		w.columns[i] = c.withRows(nil)
	}
	return w
}

// withRows returns the column with other stored rows, which lie end to end.
func (c *splitColumn) withRows(data []byte) *splitColumn {
	other, dtype := *c, c.stored.DType
	other.stored = &tensor.Tensor{DType: dtype, Shape: tensor.Shape{len(data) / (c.width * dtype.Size()), c.width}, Data: data}
	other.divided, other.step = nil, c.width
	return &other
}

func (w *columnWindow) fetch(wanted func(rank int) []int) error {
	if err := w.fetcher.Fetch(w.parts, wanted); err != nil {
		return err
	}
	w.taken = 0
	parts := w.parts
	for i, c := range w.columns {
		if c != nil {
			w.columns[i], parts = c.withRows(parts[0].Fetched), parts[1:]
		}
	}
	return nil
}

// take returns the places of the window's next rows, which are valid until the next call.
func (w *columnWindow) take(rows int) []int {
	if w == nil {
		return nil
	}
	w.places = w.places[:0]
	for range rows {
		w.places = append(w.places, w.taken)
		w.taken++
	}
	return w.places
}
