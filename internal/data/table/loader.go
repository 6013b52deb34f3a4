package table

// A table's rows are cut into cells on one goroutine, since where a row starts depends on the quotes above it. The cells
// are collected in a block. While the next block is cut, the last one is parsed into the stores, a field at a time on all
// cores. Each store gets its cells in order, so nothing depends on how many cores there are.

import (
	"sync"
	"unsafe"
)

// A block is handed over once it has that many cells, or bytes.
const (
	blockCells = 1 << 16
	blockBytes = 1 << 20
)

type block struct {
	fields      []blockField
	rows, bytes int
}

type blockField struct {
	// text has the cells end to end, and ends the offset after each.
	text []byte
	ends []int
}

// loader adds rows to a table, whose stores must not be read until it has finished.
type loader struct {
	table            *Table
	filling, storing block
	done             sync.WaitGroup
}

func newLoader(t *Table) (*loader, error) {
	t.rowBytes = int64(t.width) * bytesPerColumn
	if err := t.admit(0); err != nil {
		return nil, err
	}
	for range t.width {
		t.fields = append(t.fields, &store{})
	}
	l := &loader{table: t}
	l.filling.fields = make([]blockField, t.width)
	l.storing.fields = make([]blockField, t.width)
	return l, nil
}

// add copies the cells of a record that starts on a line. It leaves out those beyond the table's width.
func (l *loader) add(line int, cells []string) error {
	b := &l.filling
	for i := range b.fields {
		f := &b.fields[i]
		if i < len(cells) {
			f.text = append(f.text, cells[i]...)
			b.bytes += len(cells[i])
		}
		f.ends = append(f.ends, len(f.text))
	}
	b.rows++
	l.table.rows++
	l.table.lines.addInteger(int64(line))
	if b.rows*len(b.fields) < blockCells && b.bytes < blockBytes {
		return nil
	}
	return l.handOver()
}

func (l *loader) handOver() error {
	l.done.Wait()
	// Both blocks have a cell's text and offset, and its store about as much again.
	const copies, offsetBytes = 3, 8
	b := l.filling
	if err := l.table.recount(copies * int64(b.bytes+offsetBytes*b.rows*len(b.fields))); err != nil {
		return err
	}
	l.filling = block{fields: l.storing.fields}
	l.storing = b
	l.done.Go(func() {
		_ = inParallel(len(b.fields), 0, func(i int, _ []float64) error {
			b.fields[i].moveTo(l.table.fields[i])
			return nil
		})
	})
	return nil
}

func (f *blockField) moveTo(s *store) {
	text, start := unsafe.String(unsafe.SliceData(f.text), len(f.text)), 0
	for _, end := range f.ends {
		s.add(text[start:end])
		start = end
	}
	f.text = f.text[:0]
	f.ends = f.ends[:0]
	if cap(f.text) > 2*blockBytes { // a huge cell made it grow, and no other block is charged for that
		f.text = nil
	}
}

// finish stores what is left.
func (l *loader) finish() error {
	if err := l.handOver(); err != nil {
		return err
	}
	l.done.Wait()
	return l.table.seal()
}
