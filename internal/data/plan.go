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
	Share   Share
}

// Share says which rows of a batch a process uses. The zero value is all.
type Share struct {
	Rank int
	// Rows returns any rank's. None gets more than rank 0, nor more of a smaller batch.
	Rows func(rank, rows int) (begin, end int)
}

func (s Share) of(rank, rows int) (begin, end int) {
	if s.Rows == nil {
		return 0, rows
	}
	return s.Rows(rank, rows)
}

// most returns the largest share of that many rows.
func (s Share) most(rows int) int {
	begin, end := s.of(0, rows)
	return end - begin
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
