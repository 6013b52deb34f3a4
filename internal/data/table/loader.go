package table

// A table's rows are cut into cells on one goroutine, since where a row starts depends on the quotes above it. The rows
// are collected in a block. While the next block is cut, the last one is parsed into the stores, its fields side by side on all
// cores. Each store gets its cells in order, so nothing depends on how many cores there are.

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// A block is handed over once it has that many cells, or bytes.
const (
	blockCells = 1 << 17
	blockBytes = 1 << 20
)

// block has rows as plain lines have them: a cell may have quotes and spaces around it, and one byte is before it.
type block struct {
	text []byte
	// ends starts with 0, and then has the offset after each cell.
	ends []uint32
}

// cell returns the i-th cell without what is around it, in the block's memory.
func (b *block) cell(i int) string {
	cell := b.text[b.ends[i]+1 : b.ends[i+1]]
	if len(cell) > 0 && cell[0] == '"' {
		cell = cell[1 : len(cell)-1]
	}
	return strings.TrimSpace(unsafe.String(unsafe.SliceData(cell), len(cell)))
}

func (b *block) reset() {
	if cap(b.text) > 4*blockBytes { // a huge row made it grow, and later blocks are not charged for that
		b.text = nil
	}
	b.text = b.text[:0]
	b.ends = append(b.ends[:0], 0)
}

// loader adds rows to a table, whose stores must not be read until it has finished.
type loader struct {
	table            *Table
	filling, storing block
	done             sync.WaitGroup
}

func newLoader(t *Table) (*loader, error) {
	if err := t.recount(0); err != nil {
		return nil, err
	}
	for range t.width {
		t.fields = append(t.fields, t.newStore())
	}
	l := &loader{table: t}
	l.filling.reset()
	return l, nil
}

// add copies the cells of a record that starts on a line. It leaves out those beyond the table's width.
func (l *loader) add(line int, cells []string) error {
	b := &l.filling
	for i := range l.table.width {
		b.text = append(b.text, ',')
		if i < len(cells) {
			b.text = append(b.text, '"')
			b.text = append(b.text, cells[i]...)
			b.text = append(b.text, '"')
		}
		b.ends = append(b.ends, uint32(len(b.text)))
	}
	return l.endRow(line)
}

// addPlain adds a line, without its \n, if it is plain and isRow agrees. That is given the index of the row's first cell.
// endRow must follow.
func (l *loader) addPlain(line []byte, isRow func(b *block, first int) bool) bool {
	b, width := &l.filling, l.table.width
	length, cells := len(b.text), len(b.ends)-1
	b.text = slices.Grow(b.text, 1+len(line)+linePadding)[:length+1+len(line)]
	b.ends = slices.Grow(b.ends, width)[:cells+1+width]
	copy(b.text[length+1:], line)
	hasQuotes := bytes.IndexByte(line, '"') >= 0
	if cutPlain(b.text[:cap(b.text)], length+1, len(b.text), l.table.separator[0], hasQuotes, b.ends[cells+1:]) && isRow(b, cells) {
		return true
	}
	b.text = b.text[:length]
	b.ends = b.ends[:cells+1]
	return false
}

func (l *loader) endRow(line int) error {
	l.table.rows++
	l.table.lines.addInteger(int64(line))
	if len(l.filling.ends) < blockCells && len(l.filling.text) < blockBytes {
		return nil
	}
	return l.handOver()
}

func (l *loader) handOver() error {
	l.done.Wait()
	// Both blocks have a cell's text and offset, and its store about as much again.
	const copies, offsetBytes = 3, 4
	t, b := l.table, l.filling
	if err := t.recount(copies * int64(len(b.text)+offsetBytes*len(b.ends))); err != nil {
		return err
	}
	b.text = slices.Grow(b.text, linePadding)
	l.filling = l.storing
	l.filling.reset()
	l.storing = b
	l.done.Go(func() { b.store(t.fields) })
	return nil
}

// store gives each task some neighbouring fields, and takes a few rows at a time, so that their text stays in the cache.
func (b *block) store(fields []*store) {
	const tileRows = 64
	width, cells := len(fields), len(b.ends)-1
	tasks := min(width, 2*runtime.GOMAXPROCS(0))
	_ = inParallel(tasks, 0, func(task int, _ []float64) error {
		for first := 0; first < cells; first += tileRows * width {
			for field := task * width / tasks; field < (task+1)*width/tasks; field++ {
				fields[field].addCells(b, first+field, min(first+tileRows*width, cells), width)
			}
		}
		return nil
	})
}

// finish stores what is left.
func (l *loader) finish() error {
	if err := l.handOver(); err != nil {
		return err
	}
	l.done.Wait()
	return l.table.seal()
}
