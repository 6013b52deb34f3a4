package table

import (
	"math"
	"strings"
)

// numbers fills values with a field's numbers from a row on, read with that decimal mark. A gap becomes NaN. It stops at
// the first cell that is neither, and returns how many values it has filled. Several goroutines may call it at once.
func (t *Table) numbers(field int, mark marks, first int, values []float64) int {
	for i := range values {
		cell := t.cell(first+i, field)
		n := parseNumber(cell)
		switch {
		case n.valid&mark != 0:
			values[i] = n.value(mark)
		case n.valid == 0 && isMissingNumber(cell):
			values[i] = math.NaN()
		default:
			return i
		}
	}
	return len(values)
}

// dictionary is a field as text.
type dictionary struct {
	// spellings has each different cell once, the empty one too, in the order of the rows. codes has each row's index into it.
	spellings []string
	codes     []uint32
}

// dictionary returns a field's cells, whatever they hold. The result must not be changed.
func (t *Table) dictionary(field int) (dictionary, error) {
	const bytesPerCode, bytesPerSpelling = 4, 64
	bytes := int64(t.Rows()) * bytesPerCode
	if err := t.admit(bytes); err != nil {
		return dictionary{}, err
	}
	d := dictionary{codes: make([]uint32, t.Rows())}
	known := map[string]uint32{}
	for row := range d.codes {
		cell := t.cell(row, field)
		code, seen := known[cell]
		if !seen {
			bytes += int64(len(cell)) + bytesPerSpelling
			if err := t.admit(bytes); err != nil {
				return dictionary{}, err
			}
			code = uint32(len(d.spellings))
			known[cell] = code
			d.spellings = append(d.spellings, strings.Clone(cell))
		}
		d.codes[row] = code
	}
	return d, nil
}
