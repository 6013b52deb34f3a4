package data

import (
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Split is a set of rows, held in the type that its source has and converted batch by batch.
type Split struct {
	// Name is the source, for messages.
	Name string
	// Files holds the path of each of the source's rows, if they are image files.
	Files []string
	// Blank lists in order the rows that have no values, so that they get no prediction. It is nil in a split with labels.
	Blank []int
	// y is nil without labels.
	x, y *column
	// index lists the source's rows that belong to the split. Nil means all.
	index        []int
	standardizer *standardizer
	overlap      overlap
}

// Rows returns the number of rows, which is at least 1.
func (s *Split) Rows() int {
	if s.index != nil {
		return len(s.index)
	}
	return s.x.stored.Shape[0]
}

func (s *Split) sourceRow(row int) int {
	if s.index != nil {
		return s.index[row]
	}
	return row
}

// sourceRows lists the source's index of each row.
func (s *Split) sourceRows(yield func(int) bool) {
	for row := range s.Rows() {
		if !yield(s.sourceRow(row)) {
			return
		}
	}
}

// X returns the type of one row's input in a batch.
func (s *Split) X() tensor.Type { return s.x.row }

// Y returns the type of one row's label in a batch. The split must have labels.
func (s *Split) Y() tensor.Type { return s.y.row }

// fill converts the rows that the batch lists.
func (s *Split) fill(b *Batch, plan Plan, epoch int64) error {
	// Narrowing would lose the small differences of large values. Images are first moved, so that their padding is black.
	standardizeFirst := s.standardizer != nil && s.x.isWide() && plan.Augment == job.Augment{}
	var err error
	if standardizeFirst {
		err = s.standardizer.gather(b.X, s.x, b.Rows)
	} else {
		err = s.x.gather(b.X, b.Rows)
	}
	if err == nil && s.y != nil {
		err = s.y.gather(b.Y, b.Rows)
		s.overlap.pad(b)
	}
	plan.augment(b, epoch)
	if s.standardizer != nil && !standardizeFirst {
		s.standardizer.apply(tensor.View[float32](b.X.Data))
	}
	return err
}
