package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// checkWeights refuses a split in which a column of weights lets nothing count.
func (s *Split) checkWeights() error {
	errFound := errors.New("a weight is above 0")
	for _, c := range s.columns {
		if !c.entry.Weight {
			continue
		}
		err := c.eachWide(s.sourceRows, func(weights []float64) error {
			if float32(slices.Max(weights)) > 0 {
				return errFound
			}
			return nil
		})
		if errors.Is(err, errFound) {
			continue
		}
		return cmp.Or(err, fmt.Errorf("every row from row %d (counted from 0) on has the weight 0 in %s, so nothing would count; "+
			"give some a weight above 0", s.FileRow(s.sourceRow(0)), c.entry.shown()))
	}
	return nil
}

// checkSigns refuses a negative weight among stored rows, of which the first has that number.
func (c *splitColumn) checkSigns(rows *tensor.Tensor, first int) error {
	for i := range rows.Shape.Size() {
		if rows.At(i) < 0 {
			return fmt.Errorf("row %d (counted from 0) has the weight %.8g in %s, and weights cannot be negative; correct or drop that row",
				c.fileRows.Of(first+i/c.width), rows.At(i), c.entry.shown())
		}
	}
	return nil
}
