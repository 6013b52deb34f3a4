package table

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// ByName returns the indices of columns in the order of their names.
func ByName(columns []Column) []int {
	order := make([]int, len(columns))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(vocabulary.Key(columns[a].Name), vocabulary.Key(columns[b].Name))
	})
	return order
}

// Words gives 32 bits for each of a table's inputs, which depend neither on how the value is spelled nor on what
// was fitted to the column. Stored runs rely on them, so they must not change.
type Words struct {
	readers []*reader
	// blocks has for each input the values of some rows, which start at its entry in firsts.
	blocks [][]float64
	firsts []int
}

// gapWord is a NaN, which no number gives.
const gapWord = 0x7fc00000

// Words returns those of some inputs.
func (s *Schema) Words(t *Table, inputs []Column) (*Words, error) {
	readers, err := s.readers(t, inputs)
	for _, r := range readers {
		for i, spelling := range r.texts.spellings {
			if !math.IsNaN(r.textValues[i]) {
				r.textValues[i] = float64(crc32.Checksum([]byte(vocabulary.Key(spelling)), crc32.MakeTable(crc32.Castagnoli)))
			}
		}
	}
	return &Words{readers: readers, blocks: make([][]float64, len(inputs)), firsts: make([]int, len(inputs))}, err
}

// At takes a used row. It is quick if the rows come in order.
func (w *Words) At(row, input int) (uint32, error) {
	r := w.readers[input]
	if row < w.firsts[input] || row >= w.firsts[input]+len(w.blocks[input]) {
		rows := min(blockRows, r.table.UsedRows()-row)
		w.firsts[input], w.blocks[input] = row, slices.Grow(w.blocks[input][:0], rows)[:rows]
		if err := r.read(row, w.blocks[input]); err != nil {
			return 0, err
		}
	}
	return r.word(w.blocks[input][row-w.firsts[input]]), nil
}

// word returns the float32 of a number, a checksum of a text, or both halves of a date's seconds.
func (r *reader) word(value float64) uint32 {
	switch {
	case math.IsNaN(value):
		return gapWord
	case r.mark != 0:
		return math.Float32bits(float32(value))
	case r.dates != nil:
		bits := math.Float64bits(value)
		return uint32(bits) ^ uint32(bits>>32)
	}
	return uint32(value)
}
