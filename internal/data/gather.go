package data

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// splitColumn is one column of a split: its values as the source stores them, and how a row of them gets into a batch.
type splitColumn struct {
	entry  *Column
	stored *tensor.Tensor
	// file is set if the rows stay on disk, and stored then has no Data.
	file *safetensors.Rows
	// divided is set if each rank holds a share of the rows, and stored then has no Data either.
	divided *share.Array
	row     tensor.Type // in a batch: float32 or int32
	width   int         // stored elements in a row
	step    int         // from one row to the next: less than width where rows overlap
	scale   float64
	// spans, if set, says what each stored element becomes.
	spans    []table.Span
	resizer  *resizer
	fileRows table.FileRows
	// standardizer is set for an input that is standardized, and labelScale for labels that are.
	standardizer *standardizer
	labelScale   *LabelScale
	// overlap is set for the labels of a text.
	overlap overlap
	// scratches holds a *scratch for each stream that is at work.
	scratches *sync.Pool
}

// scratch is where a row is on its way from a file or to another size.
type scratch struct {
	row             *tensor.Tensor
	source, between []float32
}

func (c *splitColumn) scratch() *scratch {
	room, ok := c.scratches.Get().(*scratch)
	if ok {
		return room
	}
	room = new(scratch)
	if c.file != nil {
		room.row = tensor.New(c.stored.DType, tensor.Shape{c.width})
	}
	if c.resizer != nil {
		room.source, room.between = c.resizer.scratch()
	}
	return room
}

// newSplitColumn returns a column whose rows keep their stored shape, and get the entry's dtype.
func newSplitColumn(entry *Column, a source.Array, scale float64) *splitColumn {
	stored := a.Values
	width := stored.Shape[1:].Size()
	return &splitColumn{
		entry: entry, stored: stored, file: a.File, divided: a.Divided,
		row:   tensor.Type{DType: entry.Type().DType, Shape: stored.Shape[1:]},
		width: width, step: width, scale: scale, scratches: new(sync.Pool),
	}
}

// asFloats returns an array's rows as they are, in float32.
func (c *Column) asFloats(a *array) *splitColumn {
	floats := newSplitColumn(c, a.Array, 1)
	floats.row.DType = tensor.Float32
	floats.fileRows = a.fileRows
	return floats
}

// array returns the stored values.
func (c *splitColumn) array() *source.Array {
	return &source.Array{Values: c.stored, File: c.file, Divided: c.divided}
}

// batch returns room for that many rows.
func (c *splitColumn) batch(rows int) *tensor.Tensor {
	return tensor.New(c.row.DType, append(tensor.Shape{rows}, c.row.Shape...))
}

// check finds the first value that a batch could not hold faithfully. Rows on disk are checked when they are read.
func (c *splitColumn) check() error {
	if c.file != nil {
		return nil
	}
	if c.divided == nil {
		return c.checkRows(c.stored, 0)
	}
	values := &tensor.Tensor{DType: c.stored.DType, Shape: tensor.Shape{c.width}}
	return c.divided.EachRow(func(row int, data []byte) error {
		values.Data = data
		return c.checkRows(values, row)
	})
}

func (c *splitColumn) checkRows(rows *tensor.Tensor, first int) error {
	index, integers := -1, c.row.DType == tensor.Int32
	takesGaps := c.spans != nil // the table has refused those that are not flagged
	unfit := func(value float64) bool {
		if integers {
			return tensor.Int32.Convert(value) != value
		}
		return !(math.Abs(value*c.scale) <= math.MaxFloat32) && !(takesGaps && math.IsNaN(value))
	}
	dtype := c.stored.DType
	switch {
	case dtype == tensor.Float32 && !integers:
		limit := float32(min(math.MaxFloat32/math.Abs(c.scale), math.MaxFloat32))
		index = slices.IndexFunc(tensor.View[float32](rows.Data), func(v float32) bool {
			return !(v <= limit && v >= -limit) && unfit(float64(v))
		})
	case dtype.IsFloat() || (integers && dtype.Size() >= 4 && dtype != tensor.Int32):
		for i, size := 0, rows.Shape.Size(); i < size && index < 0; i++ {
			if unfit(rows.At(i)) {
				index = i
			}
		}
	}
	if index < 0 && c.entry.Weight {
		return c.checkSigns(rows, first)
	}
	if index < 0 {
		return nil
	}
	need := "finite float32 values; fill in or drop that row"
	if integers {
		need = "whole numbers that fit in 32 bits"
	}
	return fmt.Errorf("row %d (counted from 0) has %.8g in %s, but %s takes %s",
		c.fileRows.Of(first+index/c.width), rows.At(index), c.entry.shown(), c.entry.user(), need)
}

// gather converts the given rows into the start of out. In mask, which may be nil unless labels are ignored, it clears those.
// The column must not be divided.
func (c *splitColumn) gather(out *tensor.Tensor, mask []byte, rows []int) (err error) {
	var room *scratch
	if c.file != nil || c.resizer != nil {
		room = c.scratch()
		defer c.scratches.Put(room)
	}
	var reader safetensors.RowReader
	if c.file != nil {
		if reader, err = c.file.Open(); err != nil {
			return err
		}
		defer reader.Close()
	}
	size, outBytes := c.stored.DType.Size(), c.row.Bytes()
	maskBytes := len(mask) / max(len(rows), 1)
	for i, row := range rows {
		var stored []byte
		if c.file == nil {
			stored = c.stored.Data[row*c.step*size:][:c.width*size]
		} else if stored, err = c.readRow(reader, row, room); err != nil {
			return err
		}
		c.convertRow(out.Data[i*outBytes:][:outBytes], mask[i*maskBytes:][:maskBytes], stored, room)
	}
	return nil
}

// readRow checks each row as it arrives from disk, which spares a pass over the whole file before the first step.
func (c *splitColumn) readRow(reader safetensors.RowReader, row int, room *scratch) ([]byte, error) {
	if err := reader.Read(room.row.Data, row); err != nil {
		return nil, err
	}
	return room.row.Data, c.checkRows(room.row, row)
}

// isWide reports whether the column has values that float32 may not hold.
func (c *splitColumn) isWide() bool {
	return c.resizer == nil && c.stored.DType.Size() >= 4 && c.stored.DType != tensor.Float32
}

// eachWide visits rows as a batch would have them, but in float64 and with no standardization. The values are valid for the call.
func (c *splitColumn) eachWide(rows iter.Seq[int], visit func(values []float64) error) error {
	values := make([]float64, c.row.Shape.Size())
	if !c.isWide() {
		var room *scratch
		if c.resizer != nil {
			room = c.scratch()
			defer c.scratches.Put(room)
		}
		narrow := c.batch(1)
		return c.eachStored(rows, func(stored []byte) error {
			c.convertRow(narrow.Data, nil, stored, room)
			convert(values, narrow.DType, narrow.Data, 1)
			return visit(values)
		})
	}
	return c.eachStored(rows, func(stored []byte) error {
		if c.spans != nil {
			spread(values, c, stored)
		} else {
			convert(values, c.stored.DType, stored, c.scale)
		}
		return visit(values)
	})
}

// eachStored visits the bytes of rows, which are valid for the call. It is a collective if they are divided.
func (c *splitColumn) eachStored(rows iter.Seq[int], visit func(stored []byte) error) error {
	size := c.stored.DType.Size()
	read := func(row int) ([]byte, error) { return c.stored.Data[row*c.step*size:][:c.width*size], nil }
	if c.divided != nil {
		reader := c.divided.NewReader()
		read = func(row int) ([]byte, error) { return reader.Bytes(row*c.step*size, c.width*size) }
	}
	if c.file != nil {
		reader, err := c.file.Open()
		if err != nil {
			return err
		}
		defer reader.Close()
		room := c.scratch()
		defer c.scratches.Put(room)
		read = func(row int) ([]byte, error) { return c.readRow(reader, row, room) }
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

func (c *splitColumn) convertRow(to, mask, from []byte, room *scratch) {
	floats := tensor.View[float32](to)
	if c.resizer != nil {
		floats = room.source
	}
	switch {
	case c.spans != nil:
		spread(floats, c, from)
	case c.labelScale != nil:
		c.labelScale.standardize(floats, mask, &tensor.Tensor{DType: c.stored.DType, Data: from}, c.scale)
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
