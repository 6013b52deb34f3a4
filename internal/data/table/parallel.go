package table

import (
	"context"

	"github.com/trainhost/trainhost/internal/data/parallel"
)

// inParallel is for work on a table that is in memory, which is too short to need interrupting.
func inParallel(count, bufferSize int, do func(task int, buffer []float64) error) error {
	return parallel.EachWithBuffer(context.Background(), count, bufferSize, do)
}
