package predictions

import (
	"math"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/trainhost/trainhost/internal/data/table"
)

// A source's cells are text, and a Parquet column has a type. A kept column gets one other than text only if that loses
// nothing of any cell: 007, a version such as 1.10 beside 1.1, and an id that a float would round all stay text.

// mostExactDigits is how many decimal digits always survive a float64.
const mostExactDigits = 15

// cellForms says which forms all the cells of a column have, but for its gaps.
type cellForms struct {
	truths, integers bool
	// shortest numbers have no more digits than tell their float64 from others. fixed ones all have the same count of decimals.
	shortest, fixed bool
	decimals        int

	hasValue, hasGap, hasLongInteger bool
}

func keptKind(column table.Written, rows int) parquet.Kind {
	forms := cellForms{truths: true, integers: true, shortest: true, fixed: true}
	for row := 0; row < rows && !forms.isText(); row++ {
		forms.add(column.At(row))
	}
	switch {
	case forms.isText() || !forms.hasValue:
		return parquet.ByteArray
	case forms.truths:
		return parquet.Boolean
	case forms.hasLongInteger && (forms.hasGap || !forms.integers): // pandas reads integers with gaps as floats
		return parquet.ByteArray
	case forms.integers:
		return parquet.Int64
	}
	return parquet.Double
}

func (f *cellForms) isText() bool { return !f.truths && !f.integers && !f.shortest && !f.fixed }

func (f *cellForms) add(cell string) {
	if table.IsGap(cell) {
		f.hasGap = true
		return
	}
	_, fraction, _ := strings.Cut(cell, ".")
	if !f.hasValue {
		f.decimals = len(fraction)
	}
	f.hasValue = true
	f.truths = f.truths && (strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false"))

	integer, err := strconv.ParseInt(cell, 10, 64)
	isInteger := err == nil && strconv.FormatInt(integer, 10) == cell
	f.integers = f.integers && isInteger
	f.hasLongInteger = f.hasLongInteger || (fraction == "" && len(cell) > mostExactDigits && !strings.Contains(cell, "e"))

	value, err := strconv.ParseFloat(cell, 64)
	isNumber := err == nil && !math.IsInf(value, 0)
	f.shortest = f.shortest && isNumber && isShortest(cell, value)
	f.fixed = f.fixed && isNumber && cell == strconv.FormatFloat(value, 'f', f.decimals, 64)
}

// isShortest reports whether a cell is a value as programs print one, such as 2.5, 3, 3.0 or 1e-07.
func isShortest(cell string, value float64) bool {
	return strings.TrimSuffix(cell, ".0") == strconv.FormatFloat(value, 'f', -1, 64) || cell == strconv.FormatFloat(value, 'e', -1, 64)
}

// keptValue takes the kind that keptKind has found, so that each cell parses.
func keptValue(kind parquet.Kind, cell string) parquet.Value {
	switch {
	case kind == parquet.ByteArray:
		return textValue(cell)
	case table.IsGap(cell):
		return parquet.NullValue()
	case kind == parquet.Boolean:
		return parquet.BooleanValue(strings.EqualFold(cell, "true"))
	case kind == parquet.Int64:
		integer, _ := strconv.ParseInt(cell, 10, 64)
		return parquet.Int64Value(integer)
	}
	value, _ := strconv.ParseFloat(cell, 64)
	return parquet.DoubleValue(value)
}
