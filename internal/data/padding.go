package data

import (
	"math"

	"github.com/trainhost/trainhost/internal/job"
)

// PaddingLabel stands where a batch has no integer label: on the border of a shifted mask, and at
// the positions of a text's last window that an earlier one has scored. Among float labels NaN does.
// No source can hold either.
const PaddingLabel = math.MinInt32

// PadsLabels reports whether the batches of a job with this data can hold padding among their labels.
func (e *Encoding) PadsLabels(config job.Data) bool {
	return e.Text || (config.Augment.CropPadding > 0 && isMask(e.X.Shape, e.Y.Shape))
}

// isMask reports whether a row's labels have an entry for each pixel of its image.
func isMask(x, y []int) bool {
	return len(x) >= 2 && len(y) >= 2 && x[0] == y[0] && x[1] == y[1]
}
