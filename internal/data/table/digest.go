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

// Words gives 32 bits for each of a table's inputs, which depend neither on how the value is spelled nor on which
// categories the schema has. Stored runs rely on them, so they must not change.
type Words struct {
	table   *Table
	inputs  []Column
	readers []*reader
	texts   map[string]uint32
}

// Words returns those of the inputs that a name stands for.
func (s *Schema) Words(t *Table, name string, inputs []Column) (*Words, error) {
	readers, err := s.readers(t, inputs, wayAround(name))
	return &Words{table: t, inputs: inputs, readers: readers, texts: map[string]uint32{}}, err
}

// At returns the float32 of a number, or a checksum of a text.
func (w *Words) At(row, input int) (uint32, error) {
	r := w.readers[input]
	cell := w.table.cell(row, r.field)
	if w.inputs[input].Kind == Number {
		value, err := r.read(row, cell)
		if err != nil {
			return 0, w.table.errorAt(row, r.column, err)
		}
		return math.Float32bits(float32(value)), nil
	}
	word, known := w.texts[cell]
	if !known {
		word = crc32.Checksum([]byte(vocabulary.Key(cell)), crc32.MakeTable(crc32.Castagnoli))
		w.texts[cell] = word
	}
	return word, nil
}

// KeepCategoriesOf removes the categories that none of those rows has, since training would leave their weights random.
// Nil stands for all rows. The inputs must have been fitted to t.
func KeepCategoriesOf(t *Table, inputs []Column, rows []int) {
	if rows == nil {
		return
	}
	for i, c := range inputs {
		if c.Kind != Text {
			continue
		}
		index, field := vocabulary.NewIndex(c.Categories, c.MatchCase), t.columns[c.Position-1].field
		occurs, seen := make([]bool, len(c.Categories)), map[string]bool{}
		for _, row := range rows {
			cell := t.cell(row, field)
			if seen[cell] {
				continue
			}
			seen[cell] = true
			if category, found := index.Find(cell); found {
				occurs[category] = true
			}
		}
		inputs[i].Categories = nil
		for category, name := range c.Categories {
			if occurs[category] {
				inputs[i].Categories = append(inputs[i].Categories, name)
			}
		}
	}
}
