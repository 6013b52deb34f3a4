package npy

import (
	"hash/crc32"
	"io"

	"github.com/trainhost/trainhost/internal/tensor"
)

// rowFilter reads an array's elements, and keeps those of every step-th row from the first on.
type rowFilter struct {
	source      io.Reader
	whole       tensor.Type
	fortran     bool
	first, step int
	checksum    uint32
}

func newRowFilter(source io.Reader, h header, options Options) *rowFilter {
	f := &rowFilter{source: source, whole: tensor.Type{DType: h.dtype, Shape: h.shape}, fortran: h.fortran, step: 1}
	if options.Keep != nil && h.textWidth == 0 && len(h.shape) > 0 && h.shape.Size() > 0 {
		f.first, f.step = options.Keep(f.whole)
	}
	return f
}

// shape returns that of the kept rows.
func (f *rowFilter) shape() tensor.Shape { return f.shapeFrom(f.first) }

// largestShape is shape for the first row that gives the most. All who read a part are thus admitted or refused alike.
func (f *rowFilter) largestShape() tensor.Shape { return f.shapeFrom(0) }

func (f *rowFilter) shapeFrom(first int) tensor.Shape {
	if f.step == 1 {
		return f.whole.Shape
	}
	return f.whole.Shape.With(0, (f.whole.Shape[0]-first+f.step-1)/f.step)
}

// read fills content with the kept elements, in the file's order.
func (f *rowFilter) read(content []byte) error {
	if f.step == 1 {
		_, err := io.ReadFull(f.source, content)
		return err
	}
	// A run is the bytes that belong to one row before those of the next begin.
	rows, left := f.whole.Shape[0], f.whole.Bytes()
	run := left / rows
	if f.fortran {
		run = f.whole.DType.Size()
	}
	const blockBytes = 256 << 10
	block, table := make([]byte, max(blockBytes/run, 1)*run), crc32.MakeTable(crc32.Castagnoli)
	for row := 0; left > 0; left -= len(block) {
		block = block[:min(len(block), left)]
		if _, err := io.ReadFull(f.source, block); err != nil {
			return err
		}
		f.checksum = crc32.Update(f.checksum, table, block)
		for at := 0; at < len(block); at += run {
			if row%f.step == f.first {
				content = content[copy(content, block[at:at+run]):]
			}
			row = (row + 1) % rows
		}
	}
	return nil
}
