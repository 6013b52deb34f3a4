package data

import (
	"math"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// PaddingLabel stands where a batch has no integer label: on the border of a shifted mask, and at
// the positions of a text's last window that an earlier one has scored. Among float labels NaN does.
const PaddingLabel = math.MinInt32

// PadsLabels reports whether the batches of a job with this data can hold padding among their labels.
func (e *Encoding) PadsLabels(config job.Data) bool {
	return e.Text || (config.Augment.CropPadding > 0 && isMask(e.X.Shape, e.Y.Shape))
}

// isMask reports whether a row's labels have an entry for each pixel of its image.
func isMask(x, y []int) bool {
	return len(x) >= 2 && len(y) >= 2 && x[0] == y[0] && x[1] == y[1]
}

// paddingBits returns the padding among labels of that type.
func paddingBits(dtype tensor.DType) uint32 {
	if dtype == tensor.Int32 {
		return -PaddingLabel // the same 32 bits
	}
	return math.Float32bits(float32(math.NaN()))
}

// overlap says how many labels at the start of a text's last window belong to the window before it.
type overlap struct {
	row, labels int
}

func (o overlap) pad(b *Batch) {
	if o.labels == 0 {
		return
	}
	for i, row := range b.Rows {
		if row == o.row {
			fill(tensor.View[uint32](b.Y.Rows(i, i+1).Data)[:o.labels], paddingBits(b.Y.DType))
		}
	}
}

func fill(values []uint32, with uint32) {
	for i := range values {
		values[i] = with
	}
}
