package schedule

import (
	"slices"
)

const (
	cacheLine = 64
	// Buffers below this size have a region of their own, where they cannot split the large gaps.
	smallBytes = 16 << 10
)

// Pack gives an offset to each buffer without a Home that the tasks write, and returns the size of
// the arena. Offsets are whole cache lines, and buffers share memory only if their lives do not overlap.
func Pack(order []*Task) int {
	lastUse := map[*Buffer]*Task{}
	for _, t := range order {
		for _, b := range slices.Concat(t.Reads, t.Writes) {
			if b.Home == nil {
				lastUse[b] = t
			}
		}
	}
	var small, large region
	regionOf := func(b *Buffer) *region {
		if b.Bytes < smallBytes {
			return &small
		}
		return &large
	}
	for _, t := range order {
		for write, b := range t.Writes {
			if b.Home != nil {
				continue
			}
			donor := slices.IndexFunc(t.Reads, func(read *Buffer) bool {
				return lastUse[read] == t && read.Bytes == b.Bytes && t.InPlace(write, read)
			})
			if donor >= 0 {
				b.Offset, lastUse[t.Reads[donor]] = t.Reads[donor].Offset, nil
			} else {
				b.Offset = regionOf(b).take(footprint(b))
			}
		}
		for _, b := range slices.Concat(t.Reads, t.Writes) {
			if lastUse[b] == t {
				regionOf(b).release(gap{b.Offset, footprint(b)})
			}
		}
	}
	for b := range lastUse {
		if regionOf(b) == &small {
			b.Offset += large.size
		}
	}
	return large.size + small.size
}

func footprint(b *Buffer) int { return max(1, (b.Bytes+cacheLine-1)/cacheLine) * cacheLine }

// region is a best-fit allocator that grows as needed.
type region struct {
	size int
	gaps []gap // by offset; no two touch
}

type gap struct{ offset, size int }

func (g gap) end() int { return g.offset + g.size }

func (r *region) take(size int) (offset int) {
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
		offset = r.size
		if last := len(r.gaps) - 1; last >= 0 && r.gaps[last].end() == r.size {
			offset, r.gaps = r.gaps[last].offset, r.gaps[:last]
		}
		r.size = offset + size
		return offset
	}
	found := r.gaps[best]
	if r.gaps[best] = (gap{found.offset + size, found.size - size}); found.size == size {
		r.gaps = slices.Delete(r.gaps, best, best+1)
	}
	return found.offset
}

func (r *region) release(freed gap) {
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
