package parquet

// Floats, and the indices into a dictionary, are most of a usual file. They are handed over in blocks, and not cell by cell.

import (
	"encoding/binary"
	"math"
	"slices"
)

// blockRows is how many rows are handed over at a time.
const blockRows = 512

func (c *converter) addPage(levels []int32, page values) error {
	if c.kind == kindFloat {
		return inBlocks(levels, page.count, math.NaN(), page.floats, c.addFloats)
	}
	if page.dictionary != nil && page.dictionary != c.dictionary {
		c.dictionary = page.dictionary
		c.hasLongTexts = slices.ContainsFunc(page.items, isLong)
		c.cells.Dictionary(page.dictionary.count)
	}
	if page.dictionary != nil && !c.hasLongTexts {
		return inBlocks(levels, page.count, -1, func(next int, block []int32) { copy(block, page.indices[next:]) }, c.addIndexed)
	}
	next := 0
	for row := range max(len(levels), page.count) {
		if levels != nil && levels[row] == 0 {
			c.cells.Gap()
			continue
		}
		if err := c.add(page.at(next)); err != nil {
			return err
		}
		next++
	}
	return c.cells.Err()
}

// inBlocks gives add a page's rows, with null for a null. fill copies the page's count values, from the next on.
func inBlocks[T any](levels []int32, count int, null T, fill func(next int, block []T), add func(block []T) error) error {
	rows := max(len(levels), count)
	buffer := make([]T, min(rows, blockRows))
	for first, next := 0, 0; first < rows; first += blockRows {
		block := buffer[:min(rows-first, blockRows)]
		filled := len(block)
		if levels != nil {
			filled = countValues(levels[first:][:len(block)])
		}
		fill(next, block[:filled])
		next += filled
		// The values move to their rows from the last, so that none is overwritten before it has moved.
		for row := len(block) - 1; row >= filled; row-- {
			if levels[first+row] == 0 {
				block[row] = null
			} else {
				filled--
				block[row] = block[filled]
			}
		}
		if err := add(block); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) addIndexed(indices []int32) error {
	return c.cells.Indexed(indices, func(index int) error { return c.add(c.dictionary.at(index)) })
}

// floats copies values from the first on.
func (v *values) floats(first int, numbers []float64) {
	for i := range numbers {
		at := first + i
		if v.indices != nil {
			at = int(v.indices[at])
		}
		switch v.width {
		case 2:
			numbers[i] = halves()[binary.LittleEndian.Uint16(v.fixed[2*at:])]
		case 4:
			numbers[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(v.fixed[4*at:])))
		default:
			numbers[i] = math.Float64frombits(binary.LittleEndian.Uint64(v.fixed[8*at:]))
		}
	}
}

func (c *converter) addFloats(numbers []float64) error {
	if c.width == 4 {
		c.cells.Float32s(numbers)
	} else {
		c.cells.Numbers(numbers)
	}
	return c.cells.Err()
}
