package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Split is a set of rows, held in the type that its source has and converted batch by batch.
type Split struct {
	// Name is the source, for messages.
	Name string
	// y is nil without labels.
	x, y *column
	// index lists the source's rows that belong to the split. Nil means all.
	index        []int
	standardizer *standardizer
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

// X returns the type of one row's input in a batch.
func (s *Split) X() tensor.Type { return s.x.row }

// Y returns the type of one row's label in a batch. The split must have labels.
func (s *Split) Y() tensor.Type { return s.y.row }

// fill converts the rows that the batch lists.
func (s *Split) fill(b *Batch) {
	s.x.gather(b.X, b.Rows)
	if s.standardizer != nil {
		s.standardizer.apply(tensor.View[float32](b.X.Data))
	}
	if s.y != nil {
		s.y.gather(b.Y, b.Rows)
	}
}

// column is the x or the y of a split.
type column struct {
	stored *tensor.Tensor
	row    tensor.Type // in a batch: float32 or int32
	width  int         // stored elements in a row
	step   int         // from one row to the next: less than width where rows overlap
	scale  float64
	// spans, if set, has for each stored element the number of one-hot values that it stands for, or 0 for a number.
	spans []int
}

func newColumn(stored *tensor.Tensor, integers bool, scale float64) *column {
	c := &column{stored: stored, row: tensor.Type{DType: tensor.Float32, Shape: stored.Shape[1:]}, width: stored.Shape[1:].Size(), scale: scale}
	if c.step = c.width; integers {
		c.row.DType = tensor.Int32
	}
	return c
}

// check finds the first value that a batch could not hold faithfully.
func (c *column) check(name, user string) error {
	index, integers := -1, c.row.DType == tensor.Int32
	unfit := func(value float64) bool {
		if integers {
			return tensor.Int32.Convert(value) != value
		}
		return !(math.Abs(value*c.scale) <= math.MaxFloat32)
	}
	switch dtype := c.stored.DType; {
	case dtype == tensor.Float32 && !integers:
		limit := float32(min(math.MaxFloat32/math.Abs(c.scale), math.MaxFloat32))
		index = slices.IndexFunc(tensor.View[float32](c.stored.Data), func(v float32) bool { return !(v <= limit && v >= -limit) })
	case dtype.IsFloat() || (integers && dtype.Size() >= 4 && dtype != tensor.Int32):
		for i, size := 0, c.stored.Shape.Size(); i < size && index < 0; i++ {
			if unfit(c.stored.At(i)) {
				index = i
			}
		}
	}
	if index < 0 {
		return nil
	}
	need := "finite float32 values; fill in or drop that row"
	if integers {
		need = "whole numbers that fit in 32 bits"
	}
	return fmt.Errorf("row %d (counted from 0) has %.8g in %s, but %s takes %s", index/c.width, c.stored.At(index), name, user, need)
}

// gather converts the given rows into the start of out.
func (c *column) gather(out *tensor.Tensor, rows []int) {
	if c.spans != nil {
		c.gatherOneHot(tensor.View[float32](out.Data), rows)
		return
	}
	storedBytes, outBytes := c.width*c.stored.DType.Size(), c.width*out.DType.Size()
	for i, row := range rows {
		from, to := c.stored.Data[row*c.step*c.stored.DType.Size():][:storedBytes], out.Data[i*outBytes:][:outBytes]
		switch {
		case c.stored.DType == out.DType && c.scale == 1:
			copy(to, from)
		case out.DType == tensor.Int32:
			convert(tensor.View[int32](to), c.stored.DType, from, 1)
		case c.stored.DType == tensor.Uint8:
			scaleBytes(tensor.View[float32](to), from, float32(c.scale))
		default:
			convert(tensor.View[float32](to), c.stored.DType, from, c.scale)
		}
	}
}

// gatherOneHot leaves all zeros for a category's number that lies beyond its span.
func (c *column) gatherOneHot(out []float32, rows []int) {
	clear(out)
	for _, row := range rows {
		for i, span := range c.spans {
			if value := c.stored.At(row*c.step + i); span == 0 {
				out[0] = float32(value * c.scale)
			} else if int(value) < span {
				out[int(value)] = 1
			}
			out = out[max(span, 1):]
		}
	}
}

func convert[To float32 | int32](to []To, dtype tensor.DType, from []byte, scale float64) {
	switch dtype {
	case tensor.Float32:
		scaleInto(to, tensor.View[float32](from), scale)
	case tensor.Float64:
		scaleInto(to, tensor.View[float64](from), scale)
	case tensor.Int32:
		scaleInto(to, tensor.View[int32](from), scale)
	case tensor.Int64:
		scaleInto(to, tensor.View[int64](from), scale)
	case tensor.Uint8, tensor.Bool:
		scaleInto(to, from, scale)
	default:
		rare := tensor.Tensor{DType: dtype, Data: from}
		for i := range to {
			to[i] = To(rare.At(i) * scale)
		}
	}
}

func scaleInto[To, From tensor.Element](to []To, from []From, scale float64) {
	for i, value := range from {
		to[i] = To(float64(value) * scale)
	}
}

func scaleBytesGo(to []float32, from []byte, scale float32) {
	for i, b := range from {
		to[i] = float32(b) * scale
	}
}
