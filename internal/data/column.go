package data

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// column is the x or the y of a split.
type column struct {
	stored *tensor.Tensor
	row    tensor.Type // in a batch: float32 or int32
	width  int         // stored elements in a row
	step   int         // from one row to the next: less than width where rows overlap
	scale  float64
	// spans, if set, has for each stored element the number of one-hot values that it stands for, or 0 for a number.
	spans []int
	// file is set if the rows stay on disk, and stored then has no Data.
	file    *safetensors.Rows
	resizer *resizer
	// labelScale is set for labels that are standardized.
	labelScale *LabelScale
	// name and user are for messages: "x" and "the model", say.
	name, user string
	// scratches holds a *scratch for each stream that is at work.
	scratches *sync.Pool
}

// scratch is where a row is on its way from a file or to another size.
type scratch struct {
	row             *tensor.Tensor
	source, between []float32
}

func (c *column) scratch() *scratch {
	room, ok := c.scratches.Get().(*scratch)
	if ok {
		return room
	}
	if room = new(scratch); c.file != nil {
		room.row = tensor.New(c.stored.DType, tensor.Shape{c.width})
	}
	if c.resizer != nil {
		room.source, room.between = c.resizer.scratch()
	}
	return room
}

func newColumn(stored *tensor.Tensor, integers bool, scale float64) *column {
	c := &column{stored: stored, row: tensor.Type{DType: tensor.Float32, Shape: stored.Shape[1:]}, width: stored.Shape[1:].Size(), scale: scale}
	c.scratches = new(sync.Pool)
	if c.step = c.width; integers {
		c.row.DType = tensor.Int32
	}
	return c
}

// check finds the first value that a batch could not hold faithfully. Rows on disk are checked when they are read.
func (c *column) check(name, user string) error {
	if c.name, c.user = name, user; c.file != nil {
		return nil
	}
	return c.checkRows(c.stored, 0)
}

func (c *column) checkRows(rows *tensor.Tensor, first int) error {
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
		index = slices.IndexFunc(tensor.View[float32](rows.Data), func(v float32) bool { return !(v <= limit && v >= -limit) })
	case dtype.IsFloat() || (integers && dtype.Size() >= 4 && dtype != tensor.Int32):
		for i, size := 0, rows.Shape.Size(); i < size && index < 0; i++ {
			if unfit(rows.At(i)) {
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
	return fmt.Errorf("row %d (counted from 0) has %.8g in %s, but %s takes %s", first+index/c.width, rows.At(index), c.name, c.user, need)
}

// gather converts the given rows into the start of out.
func (c *column) gather(out *tensor.Tensor, rows []int) error {
	var room *scratch
	if c.file != nil || c.resizer != nil {
		room = c.scratch()
		defer c.scratches.Put(room)
	}
	if c.file != nil {
		return c.gatherFromFile(out, rows, room)
	}
	size, outBytes := c.stored.DType.Size(), c.row.Bytes()
	for i, row := range rows {
		c.convertRow(out.Data[i*outBytes:][:outBytes], c.stored.Data[row*c.step*size:][:c.width*size], room)
	}
	return nil
}

// isWide reports whether the column has values that float32 may not hold.
func (c *column) isWide() bool {
	return c.resizer == nil && c.stored.DType.Size() >= 4 && c.stored.DType != tensor.Float32
}

// eachWide visits rows as a batch would have them, but in float64 and with no standardization. The values are valid for the call.
func (c *column) eachWide(rows iter.Seq[int], visit func(values []float64) error) error {
	values := make([]float64, c.row.Shape.Size())
	if !c.isWide() {
		narrow := c.batch(1)
		for row := range rows {
			if err := c.gather(narrow, []int{row}); err != nil {
				return err
			}
			convert(values, narrow.DType, narrow.Data, 1)
			if err := visit(values); err != nil {
				return err
			}
		}
		return nil
	}
	return c.eachStored(rows, func(stored []byte) error {
		if c.spans != nil {
			spreadOneHot(values, c, stored)
		} else {
			convert(values, c.stored.DType, stored, c.scale)
		}
		return visit(values)
	})
}

// eachStored visits the bytes of rows, which are valid for the call.
func (c *column) eachStored(rows iter.Seq[int], visit func(stored []byte) error) error {
	size := c.stored.DType.Size()
	read := func(row int) ([]byte, error) { return c.stored.Data[row*c.step*size:][:c.width*size], nil }
	if c.file != nil {
		reader, err := c.file.Open()
		if err != nil {
			return err
		}
		defer reader.Close()
		room := c.scratch()
		defer c.scratches.Put(room)
		read = func(row int) ([]byte, error) { return room.row.Data, c.readRow(reader, row, room) }
	}
	for row := range rows {
		stored, err := read(row)
		if err == nil {
			err = visit(stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *column) convertRow(to, from []byte, room *scratch) {
	floats := tensor.View[float32](to)
	if c.resizer != nil {
		floats = room.source
	}
	switch {
	case c.spans != nil:
		spreadOneHot(floats, c, from)
	case c.labelScale != nil:
		c.labelScale.standardize(floats, &tensor.Tensor{DType: c.stored.DType, Data: from})
	case c.stored.DType == c.row.DType && c.scale == 1:
		copy(floats, tensor.View[float32](from)) // the bits of int32 too
	case c.row.DType == tensor.Int32:
		convert(tensor.View[int32](to), c.stored.DType, from, 1)
	case c.stored.DType == tensor.Uint8:
		scaleBytes(floats, from, float32(c.scale))
	default:
		convert(floats, c.stored.DType, from, c.scale)
	}
	if c.resizer != nil {
		c.resizer.apply(tensor.View[float32](to), floats, room.between)
	}
}

// spreadOneHot converts a stored row that has spans. It leaves all zeros for a category's number that lies beyond its span.
func spreadOneHot[To float32 | float64](out []To, c *column, stored []byte) {
	row := tensor.Tensor{DType: c.stored.DType, Data: stored}
	clear(out)
	for i, span := range c.spans {
		value := row.At(i)
		if span == 0 {
			out[0] = To(value * c.scale)
		} else if int(value) < span {
			out[int(value)] = 1
		}
		out = out[max(span, 1):]
	}
}

func convert[To float32 | float64 | int32](to []To, dtype tensor.DType, from []byte, scale float64) {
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
