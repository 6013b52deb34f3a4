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
	table   *Table
	readers []*reader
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
	return &Words{table: t, readers: readers}, err
}

// EachRow visits the words of each used row, with the inputs in an order, or in their own if that is nil.
// It does so on several goroutines, and the words are valid for the call.
func (w *Words) EachRow(order []int, visit func(row int, words []uint32)) error {
	const tileWords, fewestRows = 1 << 15, 16 // so that a tile stays in the cache
	const tilesInTask = 64
	rows, width := w.table.UsedRows(), len(w.readers)
	tileRows := min(max(tileWords/width, fewestRows), blockRows, rows)
	taskRows := tileRows * tilesInTask
	return inParallel((rows+taskRows-1)/taskRows, tileRows, func(task int, buffer []float64) error {
		tile := make([]uint32, tileRows*width)
		for first := task * taskRows; first < min((task+1)*taskRows, rows); first += tileRows {
			values := buffer[:min(tileRows, rows-first)]
			if err := w.readTile(order, first, values, tile); err != nil {
				return err
			}
			for row := range values {
				visit(first+row, tile[row*width:][:width])
			}
		}
		return nil
	})
}

func (w *Words) readTile(order []int, first int, values []float64, tile []uint32) error {
	for i, r := range w.readers {
		if order != nil {
			r = w.readers[order[i]]
		}
		if err := r.readWords(first, values, tile[i:], len(w.readers)); err != nil {
			return err
		}
	}
	return nil
}

// Column fills words with those of one input in all used rows.
func (w *Words) Column(input int, words []uint32) error {
	return inParallel((len(words)+blockRows-1)/blockRows, blockRows, func(block int, values []float64) error {
		first := block * blockRows
		return w.readers[input].readWords(first, values[:min(blockRows, len(words)-first)], words[first:], 1)
	})
}

// readWords writes words that are a stride apart, for as many rows as values has room for. A word is the float32 of a number,
// a checksum of a text, or both halves of a date's seconds.
func (r *reader) readWords(first int, values []float64, words []uint32, stride int) error {
	if err := r.read(first, values); err != nil {
		return err
	}
	if r.mark != 0 {
		numberWords(words, stride, values)
		return nil
	}
	for i, value := range values {
		word := uint32(value)
		if r.dates != nil {
			bits := math.Float64bits(value)
			word = uint32(bits) ^ uint32(bits>>32)
		}
		if math.IsNaN(value) {
			word = gapWord
		}
		words[i*stride] = word
	}
	return nil
}

func numberWords(words []uint32, stride int, values []float64) {
	for i, value := range values {
		word := math.Float32bits(float32(value))
		if math.IsNaN(value) {
			word = gapWord
		}
		words[i*stride] = word
	}
}
