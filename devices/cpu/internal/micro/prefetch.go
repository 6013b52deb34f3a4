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
	lines := CeilDiv(len(first)+len(second), lineBytes*max(steps, 1))
	p.ahead = stream{address(first), address(first) + uintptr(len(first)), lines}
	p.later = stream{address(second), address(second) + uintptr(len(second)), lines}
	if len(second) == 0 {
		p.later.lines = 0
	}
	if len(first) == 0 {
		p.ahead, p.later = p.later, stream{}
	}
}
