package data

import (
	"fmt"
	"slices"
)

// divide returns the rows to train on and those that validation_split holds out, each in order. Both are nil without one.
func divide(rows int, r request) (kept, held []int, err error) {
	if r.config.ValidationSplit == 0 {
		return nil, nil, nil
	}
	count := max(int(float64(rows)*r.config.ValidationSplit+0.5), 1)
	if count >= rows {
		return nil, nil, fmt.Errorf("validation_split: %v leaves none of the %d rows to train on; lower it", r.config.ValidationSplit, rows)
	}
	order := make([]int, rows)
	Plan{Shuffle: true, Seed: r.Seed}.arrange(order, -1) // no epoch has this order
	slices.Sort(order[:count])
	slices.Sort(order[count:])
	return order[count:], order[:count], nil
}
