package micro

// A stream is memory that a product prefetches, some lines before each segment of each tile.
// When it ends, the next one takes its place.
type stream struct {
	next, end uintptr
	lines     int // at a time; 0 once there is nothing left
}

// Steps returns how many chances to prefetch a Multiply of p has.
func (k Kernels) Steps(p *Product) int {
	height, _ := k.tile(p, p.Panel/k.lanes)
	return CeilDiv(p.Columns, p.Panel) * p.Batch * CeilDiv(len(p.Rows), height) * len(p.Segments)
}

// Prefetch spreads the fetching of two buffers into the cache over the next so many Steps of p.
// Memory then works while the core multiplies, instead of the two taking turns.
func (p *Product) Prefetch(first, second []byte, steps int) {
	p.ahead, p.later = newStreams(first, second, steps)
}

func newStreams(first, second []byte, steps int) (ahead, later stream) {
	lines := CeilDiv(len(first)+len(second), lineBytes*max(steps, 1))
	ahead = stream{address(first), address(first) + uintptr(len(first)), lines}
	later = stream{address(second), address(second) + uintptr(len(second)), lines}
	if len(second) == 0 {
		later.lines = 0
	}
	if len(first) == 0 {
		return later, stream{}
	}
	return ahead, later
}

// A rowStream is a stream of rows that lie a stride apart. Only the AVX kernels follow it.
type rowStream struct {
	next, end        uintptr // within the row at hand
	lines            int     // at a time; 0 once there is nothing left
	rows             int     // that are left, with that one
	rowBytes, stride int
}

// PrefetchRows is Prefetch for a part of a matrix.
func (p *Product) PrefetchRows(m Matrix, rows, columns, steps int) {
	p.upcoming = newRowStream(m, rows, columns, steps)
}

func newRowStream(m Matrix, rows, columns, steps int) rowStream {
	size := m.DType.Size()
	rowBytes := columns*size + lineBytes - 1 // a row may start anywhere in a line
	return rowStream{
		next: address(m.Data), end: address(m.Data) + uintptr(rowBytes), rows: rows, rowBytes: rowBytes, stride: m.Stride * size,
		lines: CeilDiv(rows*CeilDiv(rowBytes, lineBytes), max(steps, 1)),
	}
}
