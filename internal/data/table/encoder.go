package table

import (
	"math"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/tensor"
)

// encoder writes the values of some columns into the rows of a tensor.
type encoder struct {
	table *Table
	// name is what the job calls the columns.
	name    string
	readers []*reader
	width   int
	// fills is false if any gap is an error.
	fills bool
}

// Values has a row for each used row of a table. The tensor has no Data if ranks have Divided it.
type Values struct {
	*tensor.Tensor
	Divided *share.Array
}

// encode takes float32 or float64. The gaps of skipped rows stay zeros.
func (e encoder) encode(dtype tensor.DType) (Values, error) {
	t, rows := e.table, e.table.UsedRows()
	typ := tensor.Type{DType: dtype, Shape: tensor.Shape{rows, e.width}}
	t.valueBytes += t.options.Ranks.ShareOf(typ)
	if err := t.admit(0); err != nil {
		return Values{}, err
	}
	if !t.options.Ranks.Divides(typ) {
		encoded := tensor.New(dtype, typ.Shape)
		return Values{Tensor: encoded}, e.encodeRows(encoded, 0)
	}
	// Every rank encodes all rows, which is quick. So all have the same errors, notices and checksum.
	const passingBytes = 2 << 20
	step := max(passingBytes/(blockRows*e.width*dtype.Size()), 1) * blockRows
	passing, divided := tensor.New(dtype, tensor.Shape{min(step, rows), e.width}), t.options.Ranks.NewArray(typ)
	for first := 0; first < rows; first += step {
		part := passing.Rows(0, min(step, rows-first))
		clear(part.Data)
		if err := e.encodeRows(part, first); err != nil {
			return Values{}, err
		}
		if _, err := divided.Write(part.Data); err != nil {
			return Values{}, err
		}
	}
	return Values{Tensor: &tensor.Tensor{DType: dtype, Shape: typ.Shape}, Divided: divided}, nil
}

// encodeRows fills out with the rows from first on.
func (e encoder) encodeRows(out *tensor.Tensor, first int) error {
	rows := out.Shape[0]
	return inParallel((rows+blockRows-1)/blockRows, blockRows, func(block int, values []float64) error {
		at := block * blockRows
		values = values[:min(blockRows, rows-at)]
		if out.DType == tensor.Float32 {
			return encodeBlock(e, tensor.View[float32](out.Data)[at*e.width:], first+at, values)
		}
		return encodeBlock(e, tensor.View[float64](out.Data)[at*e.width:], first+at, values)
	})
}

// encodeBlock encodes as many rows from first on as values has room for.
func encodeBlock[T float32 | float64](e encoder, out []T, first int, values []float64) error {
	for _, r := range e.readers {
		if err := r.read(first, values); err != nil {
			return err
		}
		filler, canFill := r.fitted.filler()
		gaps := 0
		for i := 0; i < len(values); i++ {
			if r.dates == nil {
				i = scatter(out, e.width, values, i)
			}
			switch {
			case i == len(values):
			case !math.IsNaN(values[i]):
				dateValues(out[i*e.width:], &r.fitted, values[i])
			case e.table.isSkipped(first + i):
			case e.fills && canFill:
				out[i*e.width] = T(filler)
				gaps++
			default:
				return e.table.missingError(e.name, r, e.table.fileRow(first+i))
			}
		}
		r.gaps.Add(int64(gaps))
		out = out[1+2*len(r.fitted.Cycles):]
	}
	return nil
}

// scatter writes values from the i-th on into rows of that width. It returns the index of the first gap, or their number.
// On its own, its loop stays in registers.
//
//go:noinline
func scatter[T float32 | float64](out []T, width int, values []float64, i int) int {
	for at := i * width; i < len(values) && !math.IsNaN(values[i]); i++ {
		out[at] = T(values[i])
		at += width
	}
	return i
}

// filler returns what is stored for a gap in an input.
func (c *Column) filler() (_ float64, canFill bool) {
	switch {
	case c.HasGapCategory():
		return float64(len(c.Categories) - 1), true
	case c.Kind == Text:
		return float64(c.UnknownCategory()), true
	case c.Fill == nil:
		return 0, false
	case c.Flagged:
		return math.NaN(), true
	case c.IsDate():
		return 0, true
	}
	return *c.Fill, true
}
