package data

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
)

// Plan says how a split is cut into batches. With the split it decides every batch of every epoch.
type Plan struct {
	BatchSize              int
	Shuffle, DropRemainder bool
	// EvenEnd shares the rows of the last two batches evenly if the last would be under half full.
	// Batch norm's statistics of a few rows are noise, and so is their gradient.
	EvenEnd bool
	Seed    int64
	Augment job.Augment
	// Share, if set, says which rows of a batch this process uses. The others are left unfilled.
	Share func(rows int) (begin, end int)
}

// TrainingPlan returns the plan of a run with this encoding.
func (e *Encoding) TrainingPlan(config job.Data, train job.Train) Plan {
	return Plan{
		BatchSize: train.BatchSize, Shuffle: config.Shuffle, DropRemainder: config.DropRemainder,
		EvenEnd: config.Shuffle && !e.BeganWithVersion1(), Seed: train.Seed, Augment: config.Augment,
	}
}

// Batches returns how many batches an epoch of that many rows has.
func (p Plan) Batches(rows int) int {
	if p.DropRemainder {
		return rows / p.BatchSize
	}
	return (rows + p.BatchSize - 1) / p.BatchSize
}

// Sizes returns the different row counts of an epoch's batches, in the order that they occur.
func (p Plan) Sizes(rows int) []int {
	var sizes []int
	batches := p.Batches(rows)
	for batch := max(batches-3, 0); batch < batches; batch++ {
		begin, end := p.bounds(rows, batch)
		sizes = append(sizes, end-begin)
	}
	return slices.Compact(sizes)
}

// bounds returns the places of a batch's rows in the order of its epoch. No batch is larger than an earlier one.
func (p Plan) bounds(rows, batch int) (begin, end int) {
	full, rest := rows/p.BatchSize, rows%p.BatchSize
	evened := p.EvenEnd && !p.DropRemainder && full > 0 && rest > 0 && 2*rest < p.BatchSize
	start := func(batch int) int {
		if evened && batch == full {
			return rows - (p.BatchSize+rest)/2
		}
		return min(batch*p.BatchSize, rows)
	}
	return start(batch), start(batch + 1)
}

// Stream delivers a split's batches, epoch after epoch, and prepares each while the one before is in use.
type Stream struct {
	ready, free  chan *buffer
	lent, peeked *buffer
	stopped      chan struct{}
}

// buffer is the memory of one batch, with a view of it for each size. For tokens it has a batch of each shape instead.
type buffer struct {
	views   map[int]*view
	byShape map[batchShape]*Batch
	filled  *Batch
	err     error
}

// view is a batch, and the part of it that gets filled.
type view struct {
	batch, share Batch
}

// A stream fills one buffer while the other is in use.
const buffers = 2

// StreamBytes returns the memory that a stream takes: its buffers, and the order of the rows.
func (s *Split) StreamBytes(plan Plan) int {
	if s.tokens != nil {
		return s.tokens.streamBytes(plan)
	}
	const index = bits.UintSize / 8
	row := index
	for _, c := range s.columnTypes(plan) {
		row += c.Row.Bytes()
		if c.Masked {
			row += c.Row.Shape.Size()
		}
	}
	return buffers*min(plan.BatchSize, s.Rows())*row + s.Rows()*index
}

// Stream starts at the given batch, counted across epochs. The plan must give an epoch at least one.
func (s *Split) Stream(plan Plan, first int64) *Stream {
	stream := &Stream{ready: make(chan *buffer, buffers), free: make(chan *buffer, buffers), stopped: make(chan struct{})}
	if s.tokens != nil {
		for range buffers {
			stream.free <- &buffer{byShape: map[batchShape]*Batch{}}
		}
		go stream.fillTokens(s.tokens.layout(plan), first)
		return stream
	}
	sizes := plan.Sizes(s.Rows())
	for range buffers {
		largest := s.newBatch(plan, sizes[0])
		b := &buffer{views: map[int]*view{}}
		for _, size := range sizes {
			batch := largest.slice(0, size)
			b.views[size] = &view{batch: batch, share: plan.shareOf(batch)}
		}
		stream.free <- b
	}
	go stream.fill(s, plan, first)
	return stream
}

func (p Plan) shareOf(b Batch) Batch {
	if p.Share == nil {
		return b
	}
	return b.slice(p.Share(len(b.Rows)))
}

// Next returns the next batch, which is valid until the call after this one. Only rows that are read from disk can fail.
func (s *Stream) Next() (*Batch, error) {
	if s.lent != nil {
		s.free <- s.lent
	}
	s.Peek()
	s.lent, s.peeked = s.peeked, nil
	return s.lent.filled, s.lent.err
}

// Peek waits for the batch that Next will return, or returns nil if that will fail. The batch in use stays valid.
func (s *Stream) Peek() *Batch {
	if s.peeked == nil {
		s.peeked = <-s.ready
	}
	if s.peeked.err != nil {
		return nil
	}
	return s.peeked.filled
}

// Close stops the stream's goroutine and waits for it.
func (s *Stream) Close() {
	close(s.free)
	<-s.stopped
}

func (s *Stream) fill(split *Split, plan Plan, next int64) {
	defer close(s.stopped)
	order, orderEpoch := make([]int, split.Rows()), int64(-1)
	perEpoch := int64(plan.Batches(len(order)))
	moves := split.moves(plan)
	for b := range s.free {
		if epoch := next / perEpoch; epoch != orderEpoch {
			plan.arrange(order, epoch)
			orderEpoch = epoch
		}
		begin, end := plan.bounds(len(order), int(next%perEpoch))
		v := b.views[end-begin]
		for i, row := range order[begin:end] {
			v.batch.Rows[i] = split.sourceRow(row)
		}
		b.filled, b.err = &v.batch, split.fill(&v.share, plan, moves, orderEpoch)
		s.ready <- b
		next++
	}
}

// arrange writes an epoch's order of rows. It depends on no earlier epoch, so a run can start anywhere.
func (p Plan) arrange(order []int, epoch int64) {
	for i := range order {
		order[i] = i
	}
	if !p.Shuffle {
		return
	}
	var source rand.PCG
	source.Seed(uint64(p.Seed), uint64(epoch))
	for i := len(order) - 1; i > 0; i-- {
		j, _ := bits.Mul64(source.Uint64(), uint64(i+1))
		order[i], order[j] = order[j], order[i]
	}
}
