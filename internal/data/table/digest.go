package table

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// Digests returns a checksum of each row's inputs. It depends neither on the order of the columns, nor on how
// a value is spelled, nor on which categories the schema has. Stored runs rely on it, so it must not change.
func (s *Schema) Digests(t *Table) ([]uint32, error) {
	columns := slices.SortedFunc(slices.Values(s.Inputs), func(a, b Column) int {
		return cmp.Compare(vocabulary.Key(a.Name), vocabulary.Key(b.Name))
	})
	readers, err := s.readers(t, columns, "or list the column in data.drop_columns")
	if err != nil {
		return nil, err
	}
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	textDigests := map[string]uint32{}
	digests := make([]uint32, t.Rows())
	var content []byte
	for row := range digests {
		content = content[:0]
		for i, r := range readers {
			cell := t.cell(row, r.field)
			var word uint32
			if columns[i].Kind == Text {
				var known bool
				if word, known = textDigests[cell]; !known {
					word = crc32.Checksum([]byte(vocabulary.Key(cell)), castagnoli)
					textDigests[cell] = word
				}
			} else {
				value, err := r.read(row, cell)
				if err != nil {
					return nil, t.errorAt(row, r.column, err)
				}
				word = math.Float32bits(float32(value))
			}
			content = binary.LittleEndian.AppendUint32(content, word)
		}
		digests[row] = crc32.Checksum(content, castagnoli)
	}
	return digests, nil
}

// KeepCategoriesOf removes the categories that none of those rows has, since training would leave their weights random.
// Nil stands for all rows. The schema must have been fitted to t.
func (s *Schema) KeepCategoriesOf(t *Table, rows []int) {
	if rows == nil {
		return
	}
	for i, c := range s.Inputs {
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
		s.Inputs[i].Categories = nil
		for category, name := range c.Categories {
			if occurs[category] {
				s.Inputs[i].Categories = append(s.Inputs[i].Categories, name)
			}
		}
	}
}
