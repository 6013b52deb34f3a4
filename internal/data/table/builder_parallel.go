package table

import "sync"

// FillColumns calls fill for each column, on all cores, to bring the table to that many rows. Each call gets a Builder of
// its own, in which the column has the index 0. The error is that of the first column that fails.
func (b *Builder) FillColumns(rows int, fill func(column int, cells *Builder) error) error {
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
		if err := fill(column, &Builder{table: own}); err != nil {
			return err
		}
		return count(s.bytes())
	})
	return b.err
}
