package model

import "context"

// rowNoise says which random numbers the next batch draws at inference.
type rowNoise struct {
	rows []int
}

// SetRows gives the index in its source of each row of the next batches, which decides its random numbers at inference.
func (m *Model) SetRows(rows []int) {}

// newInferenceMode is newMode for steps whose random numbers follow the rows, and not the batches.
func newInferenceMode(trace func(ctx context.Context, shardRows int) (traced, error)) *mode {
	return newMode(trace)
}
