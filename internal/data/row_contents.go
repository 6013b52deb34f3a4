package data

import (
	"context"
	"hash/crc32"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rowContents reads a source's rows as words of 32 bits, which do not depend on how the source is written:
// a number is its float32, and a category a checksum of its name.
type rowContents struct {
	rows, width int
	// Either words or x is set.
	words *table.Words
	x, y  *column
	// arePixels says that x is bytes that stand for values from 0 to 1.
	arePixels bool
	// isOneClass says that a row's label is the number of its class.
	isOneClass bool
}

func (e *Encoding) newRowContents(a *arrays, format Format) (c *rowContents, err error) {
	c = &rowContents{}
	y, names := a.y, a.classes
	if a.table != nil {
		if y, names, err = e.Table.ReadLabels(a.table); err == nil {
			c.words, err = e.Table.Words(a.table)
		}
		c.width = len(e.Table.Inputs)
	} else {
		c.x = newColumn(a.x, false, 1)
		c.x.file, c.width, c.arePixels = a.xFile, c.x.width, e.dividesBytes(a)
		err = c.x.check("x", "the model")
	}
	if err != nil {
		return nil, err
	}
	c.rows, c.y = y.Shape[0], newColumn(y, false, 1)
	c.y.file = a.yFile
	c.isOneClass = c.y.width == 1 && (names != nil || format.IntegerLabels)
	return c, c.y.check("y", "the loss")
}

func (c *rowContents) allRows(yield func(int) bool) {
	for row := range c.rows {
		if !yield(row) {
			return
		}
	}
}

// eachRow visits the words of one of the columns, which are valid for the call.
func (c *rowContents) eachRow(of *column, visit func(row int, words []uint32) error) error {
	values, row := tensor.New(tensor.Float32, tensor.Shape{of.width}), -1
	return of.eachStored(c.allRows, func(stored []byte) error {
		of.convertRow(values.Data, stored, nil)
		if of == c.x && c.arePixels { // exactly as one who saves them as floats divides them
			floats := tensor.View[float32](values.Data)
			for i := range floats {
				floats[i] /= whiteByte
			}
		}
		row++
		return visit(row, tensor.View[uint32](values.Data))
	})
}

func (c *rowContents) eachInputRow(visit func(row int, words []uint32) error) (err error) {
	if c.x != nil {
		return c.eachRow(c.x, visit)
	}
	words := make([]uint32, c.width)
	for row := range c.rows {
		for input := range words {
			if words[input], err = c.words.At(row, input); err != nil {
				return err
			}
		}
		if err := visit(row, words); err != nil {
			return err
		}
	}
	return nil
}

// digests returns a checksum of each row.
func (c *rowContents) digests(ctx context.Context, h HeldOut) ([]uint32, error) {
	digests := make([]uint32, c.rows)
	buffer := make([]byte, 4*max(c.width, c.y.width))
	add := func(row int, words []uint32, order []int) error {
		ordered := tensor.View[uint32](buffer)
		copy(ordered, words)
		if len(order) == len(words) {
			for i, input := range order {
				ordered[i] = words[input]
			}
		}
		digests[row] = crc32.Update(digests[row], castagnoli, buffer[:4*len(words)])
		return ctx.Err()
	}
	err := c.eachInputRow(func(row int, words []uint32) error { return add(row, words, h.Order) })
	if err == nil && h.ByLabels {
		err = c.eachRow(c.y, func(row int, words []uint32) error { return add(row, words, nil) })
	}
	return digests, err
}

// repeatsByChance reports whether the inputs take so few values, as categories do, that equal rows are to be expected.
// The entropies of the columns then add up to little more than it takes to number the rows.
func (c *rowContents) repeatsByChance() bool {
	const mostInputs = 1024
	if c.width > mostInputs {
		return false
	}
	left := math.Log(10 * float64(c.rows))
	values := make([]uint32, c.rows)
	for input := 0; input < c.width && left >= 0; input++ {
		c.readInput(input, values)
		slices.Sort(values)
		for begin, end := 0, 1; begin < c.rows; end++ {
			if end == c.rows || values[end] != values[begin] {
				share := float64(end-begin) / float64(c.rows)
				left += float64(share * math.Log(share))
				begin = end
			}
		}
	}
	return left >= 0
}

// readInput has no errors to give, since digests has read the same values.
func (c *rowContents) readInput(input int, values []uint32) {
	switch {
	case c.words != nil:
		for row := range values {
			values[row], _ = c.words.At(row, input)
		}
	case c.x.file == nil:
		for row := range values {
			values[row] = math.Float32bits(float32(c.x.stored.At(row*c.width + input)))
		}
	default:
		_ = c.eachRow(c.x, func(row int, words []uint32) error {
			values[row] = words[input]
			return nil
		})
	}
}

// soleClass returns 0 unless a row has just one.
func (c *rowContents) soleClass(row int) float64 {
	if !c.isOneClass {
		return 0
	}
	return c.y.stored.At(row)
}

// class is a value of one of a row's labels.
type class struct {
	label int
	value uint32
}

// eachClass finds none among quantities, nor in labels with positions, such as masks and tokens.
func (c *rowContents) eachClass(visit func(row int, c class)) error {
	if len(c.y.row.Shape) > 1 && c.y.width > 1 {
		return nil
	}
	if !c.isOneClass {
		const mostValues = 3 // 0, 1 and a label that is ignored
		var values []uint32
		err := c.eachRow(c.y, func(_ int, words []uint32) error {
			for _, word := range words {
				if len(values) <= mostValues && !slices.Contains(values, word) {
					values = append(values, word)
				}
			}
			return nil
		})
		if err != nil || len(values) > mostValues {
			return err
		}
	}
	return c.eachRow(c.y, func(row int, words []uint32) error {
		for label, word := range words {
			visit(row, class{label: label, value: word})
		}
		return nil
	})
}
