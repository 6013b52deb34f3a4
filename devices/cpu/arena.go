package cpu

// Memory planning gives every intermediate value a place in one arena, so that a run allocates nothing.
//
// It plays the scheduled tasks through against a best-fit allocator: a buffer is allocated by the task that writes it,
// and freed after the last task that reads it. A kernel that can work in place takes over an input of the same size
// that dies with it. Small buffers have a region of their own, after the large ones, where they cannot split the large gaps.

import "slices"

const (
	cacheLine = 64
	// smallBytes is the size from which a buffer counts as large.
	smallBytes = 16 << 10
)

// planArena gives an offset to each buffer without storage that the tasks write, and returns the size of
// the arena. Offsets are whole cache lines, and buffers share memory only if their lives do not overlap.
func planArena(order []*task) int {
	lastUse := map[*buffer]*task{}
	for _, t := range order {
		for _, b := range slices.Concat(t.reads, t.writes) {
			if b.storage == nil {
				lastUse[b] = t
			}
		}
	}
	var small, large region
	regionOf := func(b *buffer) *region {
		if b.bytes < smallBytes {
			return &small
		}
		return &large
	}
	for _, t := range order {
		for write, b := range t.writes {
			if b.storage != nil {
				continue
			}
			donor := t.donor(write, lastUse)
			if donor == nil {
				b.offset = regionOf(b).allocate(b.paddedBytes())
				continue
			}
			b.offset = donor.offset
			lastUse[donor] = nil // its memory lives on as b's
		}
		for _, b := range slices.Concat(t.reads, t.writes) {
			if lastUse[b] == t {
				regionOf(b).free(gap{b.offset, b.paddedBytes()})
			}
		}
	}
	for b := range lastUse {
		if regionOf(b) == &small {
			b.offset += large.size
		}
	}
	return large.size + small.size
}

// donor returns an input that dies with t and whose memory one of its writes can take, or nil.
func (t *task) donor(write int, lastUse map[*buffer]*task) *buffer {
	if t.separate {
		return nil
	}
	for _, read := range t.reads {
		if lastUse[read] == t && read.bytes == t.writes[write].bytes && t.inPlace(write, read) {
			return read
		}
	}
	return nil
}

// paddedBytes is the buffer's size in whole cache lines, and at least one.
func (b *buffer) paddedBytes() int { return max(1, (b.bytes+cacheLine-1)/cacheLine) * cacheLine }

// region is a best-fit allocator that grows as needed.
type region struct {
	size int
	gaps []gap // by offset; no two touch
}

type gap struct{ offset, size int }

func (g gap) end() int { return g.offset + g.size }

func (r *region) allocate(size int) (offset int) {
	best := -1
	for i, g := range r.gaps {
		if g.size >= size && (best < 0 || g.size < r.gaps[best].size) {
			best = i
		}
		if g.size == size {
			break
		}
	}
	if best < 0 {
		return r.grow(size)
	}
	found := r.gaps[best]
	if found.size == size {
		r.gaps = slices.Delete(r.gaps, best, best+1)
	} else {
		r.gaps[best] = gap{found.offset + size, found.size - size}
	}
	return found.offset
}

// grow allocates at the region's end, starting in the gap there if it has one.
func (r *region) grow(size int) (offset int) {
	offset = r.size
	last := len(r.gaps) - 1
	if last >= 0 && r.gaps[last].end() == r.size {
		offset = r.gaps[last].offset
		r.gaps = r.gaps[:last]
	}
	r.size = offset + size
	return offset
}

// free adds a gap, and joins it with those that it touches.
func (r *region) free(freed gap) {
	end, _ := slices.BinarySearchFunc(r.gaps, freed.offset, func(g gap, offset int) int { return g.offset - offset })
	begin := end
	if end < len(r.gaps) && r.gaps[end].offset == freed.end() {
		freed.size += r.gaps[end].size
		end++
	}
	if begin > 0 && r.gaps[begin-1].end() == freed.offset {
		begin--
		freed = gap{r.gaps[begin].offset, r.gaps[begin].size + freed.size}
	}
	r.gaps = slices.Replace(r.gaps, begin, end, freed)
}
