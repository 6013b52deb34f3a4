package data

import (
	"cmp"
	"errors"
	"math/bits"
)

// Stream delivers a split's batches, epoch after epoch, and prepares each while the one before is in use.
type Stream struct {
	ready           chan delivery
	free            chan *buffer
	closed, stopped chan struct{}
	// lent and peeked belong to the stream's user, and filled, which has yet to be delivered, to its goroutine.
	lent, filled *buffer
	peeked       delivery
}

// delivery is a batch, a collective that the batches after it need, or both. Since they arrive in one order,
// all ranks call a collective in the same Next, however far ahead their streams are.
type delivery struct {
	buffer     *buffer
	collective func() error
}

// buffer is the memory of one batch, with a view of it for each size. For tokens it has a batch of each shape instead.
type buffer struct {
	byShape map[batchShape]*Batch
	filled  *Batch
	err     error
}

// A stream fills one buffer while the other is in use.
const buffers = 2

// batcher makes the batches of one kind of split under one plan.
type batcher interface {
	newBuffer() *buffer
	// arrange begins an epoch, and rowsOf returns the split's rows in one of its batches.
	arrange(epoch int64)
	rowsOf(batch int) []int
	// fetch replaces the window of a divided split with the rows that this rank wants, which fill then takes in order.
	fetch(wanted func(rank int) []int) error
	fill(b *buffer, rows []int) (*Batch, error)
}

// StreamBytes returns the memory that a stream takes: its buffers, the order of the rows, and any window.
func (s *Split) StreamBytes(plan Plan) int {
	if s.tokens != nil {
		return s.tokens.streamBytes(plan) + s.windowBytes(plan)
	}
	const index = bits.UintSize / 8
	row := 0
	for _, c := range s.columnTypes(plan) {
		row += c.Row.Bytes()
		if c.Masked {
			row += c.Row.Shape.Size()
		}
	}
	rows := min(plan.BatchSize, s.Rows())
	return buffers*(plan.Share.most(rows)*row+rows*index) + s.Rows()*index + s.windowBytes(plan)
}

// Stream starts at the given batch, counted across epochs. The plan must give an epoch at least one.
func (s *Split) Stream(plan Plan, first int64) *Stream {
	stream := &Stream{
		ready: make(chan delivery, buffers+1), free: make(chan *buffer, buffers), closed: make(chan struct{}), stopped: make(chan struct{}),
	}
	var source batcher
	if s.tokens != nil {
		source = newTokenBatcher(s.tokens, plan, stream.callInNext)
	} else {
		source = newColumnBatcher(s, plan, stream.callInNext)
	}
	for range buffers {
		stream.free <- source.newBuffer()
	}
	go stream.fill(source, s.newLookahead(plan), first)
	return stream
}

// Next returns the next batch, which is valid until the call after this one. Only rows on disk or on other ranks can fail.
// If ranks divide the split, it is a collective.
func (s *Stream) Next() (*Batch, error) {
	if s.lent != nil {
		s.free <- s.lent
	}
	var failure error
	for s.lent = nil; s.lent == nil; s.peeked = (delivery{}) {
		s.Peek()
		s.lent = s.peeked.buffer
		if s.peeked.collective != nil {
			failure = s.peeked.collective()
		}
	}
	return s.lent.filled, cmp.Or(s.lent.err, failure)
}

// Peek waits for the batch that Next will return. It returns nil if that will fail, or if it is the first of an epoch and
// other ranks have its rows. The batch in use stays valid.
func (s *Stream) Peek() *Batch {
	if s.peeked.buffer == nil && s.peeked.collective == nil {
		s.peeked = <-s.ready
	}
	if b := s.peeked.buffer; b != nil && b.err == nil {
		return b.filled
	}
	return nil
}

var errClosed = errors.New("the stream is closed")

// callInNext has the stream's user call a collective, along with taking any batch that is filled, and waits for that.
func (s *Stream) callInNext(collective func() error) error {
	result := make(chan error, 1)
	s.deliver(func() error {
		err := collective()
		result <- err
		return err
	})
	select {
	case err := <-result:
		return err
	case <-s.closed:
		return errClosed
	}
}

func (s *Stream) deliver(collective func() error) {
	if s.filled != nil || collective != nil {
		s.ready <- delivery{buffer: s.filled, collective: collective}
	}
	s.filled = nil
}

// Close stops the stream's goroutine and waits for it.
func (s *Stream) Close() {
	close(s.closed)
	close(s.free)
	<-s.stopped
}

func (s *Stream) fill(source batcher, ahead *lookahead, next int64) {
	defer close(s.stopped)
	perEpoch, arranged := int64(ahead.perEpoch), int64(-1)
	for b := range s.free {
		epoch, batch := next/perEpoch, int(next%perEpoch)
		if epoch != arranged {
			source.arrange(epoch)
			arranged, ahead.end = epoch, batch
		}
		b.err = ahead.reach(source, batch)
		if b.err == nil {
			b.filled, b.err = source.fill(b, source.rowsOf(batch))
		}
		s.filled = b
		err := b.err
		if err == nil { // now, so that the next batch can be filled during this one's step
			err = ahead.reach(source, batch+1)
		}
		if errors.Is(err, errClosed) {
			return
		}
		s.deliver(nil)
		next++
	}
}

// columnBatcher is the batcher of all splits but those of tokens.
type columnBatcher struct {
	split *Split
	plan  Plan
	moves []bool
	epoch int64
	order []int
	*columnWindow
}

func newColumnBatcher(s *Split, plan Plan, call caller) *columnBatcher {
	return &columnBatcher{split: s, plan: plan, moves: s.moves(plan), order: make([]int, s.Rows()), columnWindow: newColumnWindow(s, call)}
}

func (c *columnBatcher) newBuffer() *buffer {
	sizes := c.plan.Sizes(c.split.Rows())
	largest := c.split.newBatch(c.plan, sizes[0])
	b := &buffer{byShape: map[batchShape]*Batch{}}
	for _, size := range sizes {
		b.byShape[batchShape{rows: size}] = largest.shrink(size, c.plan.Share)
	}
	return b
}

func (c *columnBatcher) arrange(epoch int64) {
	c.epoch = epoch
	c.plan.arrange(c.order, epoch)
}

func (c *columnBatcher) rowsOf(batch int) []int {
	begin, end := c.plan.bounds(len(c.order), batch)
	return c.order[begin:end]
}

func (c *columnBatcher) fill(b *buffer, rows []int) (*Batch, error) {
	batch := b.byShape[batchShape{rows: len(rows)}]
	for i, row := range rows {
		batch.Rows[i] = c.split.sourceRow(row)
	}
	return batch, c.split.fill(batch, c.plan, c.moves, c.epoch, c.columnWindow)
}
