package table

import (
	"math"
	"sync"
)

// FillColumns calls fill for each column, on all cores, to bring the table to that many rows. The error is that of the first
// column that fails.
func (b *Builder) FillColumns(rows int, fill func(column int, cells *ColumnBuilder) error) error {
	t := b.table
	t.rows = rows
	if b.err == nil {
		b.err = t.recount(0)
	}
	if b.err != nil {
		return b.err
	}
	var counting sync.Mutex
	b.err = inParallel(t.width, 0, func(column int, _ []float64) error {
		s := t.fields[column]
		own := &Table{fields: []*store{s}}
		counted := s.bytes()
		count := func(bytes int64) error {
			counting.Lock()
			defer counting.Unlock()
			t.rowBytes += bytes - counted
			counted = bytes
			return t.admit(0)
		}
		// What each row takes besides its cells has been counted for all columns together.
		own.options.Admit = func(bytes int64) error { return count(bytes - int64(own.rows)*bytesPerRow) }
		if err := fill(column, &ColumnBuilder{builder: Builder{table: own}, cells: s}); err != nil {
			return err
		}
		return count(s.bytes())
	})
	return b.err
}

// ColumnBuilder fills one column as a Builder does. It also takes many cells at a time, which is faster.
type ColumnBuilder struct {
	builder Builder
	cells   *store
	// seen has for each index of the dictionary the cell that it became.
	seen []seenCell
}

type seenCell struct {
	payload uint64
	kind    uint8
	isKnown bool
}

// Text is Builder.Text.
func (c *ColumnBuilder) Text(cell string) { c.builder.Text(0, cell) }

// Gap is Builder.Gap.
func (c *ColumnBuilder) Gap() { c.builder.Gap(0) }

// Integer is Builder.Integer.
func (c *ColumnBuilder) Integer(value int64) { c.builder.Integer(0, value) }

// Number is Builder.Number.
func (c *ColumnBuilder) Number(value float64) { c.builder.Number(0, value) }

// Unreadable is Builder.Unreadable.
func (c *ColumnBuilder) Unreadable(why error) { c.builder.Unreadable(0, why) }

// Len returns the number of cells.
func (c *ColumnBuilder) Len() int { return c.cells.rows }

// Err is Builder.Err.
func (c *ColumnBuilder) Err() error { return c.builder.err }

// Numbers is Number for each value.
func (c *ColumnBuilder) Numbers(values []float64) {
	if !c.builder.spend(bytesPerCell * len(values)) {
		return
	}
	for _, value := range values {
		hasFraction := math.Abs(value) < 1<<51 && roundSmall(value) != value // false for NaN too
		if hasFraction {
			c.cells.push(float, math.Float64bits(value))
		} else {
			c.Number(value)
		}
	}
}

// Float32s is Builder.Float32 for values that a float32 holds, which it overwrites.
func (c *ColumnBuilder) Float32s(values []float64) {
	for i, value := range values {
		shortest, ok := shortestByArithmetic(value)
		if !ok && !math.IsNaN(value) {
			shortest = shortestDecimal(float32(value))
		}
		values[i] = shortest
	}
	c.Numbers(values)
}

// Dictionary starts a list of that many values, for Indexed. The caller counts its memory, which is 16 bytes for each.
func (c *ColumnBuilder) Dictionary(size int) { c.seen = make([]seenCell, size) }

// Indexed adds for each index that value of the dictionary, or a gap if it is negative. It calls add to have a value's cell
// added, and as far as it can repeats that cell from then on.
func (c *ColumnBuilder) Indexed(indices []int32, add func(index int) error) error {
	s := c.cells
	c.builder.spend(bytesPerCell * len(indices))
	for _, index := range indices {
		switch {
		case c.Err() != nil:
			return c.Err()
		case index < 0:
			s.push(gap, 0)
		case c.seen[index].isKnown:
			s.push(c.seen[index].kind, c.seen[index].payload)
		default:
			if err := add(int(index)); err != nil {
				return err
			}
			last := len(s.open.kinds) - 1
			if last >= 0 && s.open.kinds[last] != literal { // a literal belongs to its page
				c.seen[index] = seenCell{kind: s.open.kinds[last], payload: s.open.payloads[last], isKnown: true}
			}
		}
	}
	return c.Err()
}
