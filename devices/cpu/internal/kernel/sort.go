package kernel

// An element of up to 32 bits becomes one int64: a key that orders as the element does, above its position. Sorting those
// plain integers is stable, and needs no comparison function. For the first k of a long line, the candidates collect in
// a buffer of about 2k, which is sorted and cut to k whenever it is full. Its last entry then turns away most elements
// with one comparison, and the worst case is O(n log k).

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

type sorter struct {
	x                   *graph.Value
	length, inner, kept int
	descending          bool
	// capacity is the length of one task's buffer.
	capacity int
}

func (t Target) sortOrder(n *graph.Node) (*Kernel, error) {
	const leastSpare = 32
	x := n.Inputs[0]
	outer, length, inner := split(x.Shape, n.Attrs.Int("axis"))
	s := &sorter{x: x, length: length, inner: inner, kept: n.Attrs.Int("length"), descending: n.Attrs.Bool("descending")}
	s.capacity = min(length, s.kept+max(s.kept, leastSpare))
	order := s.orderNarrow
	if x.DType == tensor.Int64 {
		s.capacity = length
		order = s.orderWide
	}
	lines := t.spreader(outer*inner, length*bits.Len(uint(s.kept))*scalarWork, func(c *Call, p part) {
		buffer := tensor.View[int64](c.Scratch)[p.task*s.capacity:][:s.capacity]
		for line := p.begin; line < p.end; line++ {
			order(c.In[0][lineStart(line, length, inner)*x.DType.Size():], buffer)
			positions := tensor.View[int32](c.Out[0])[lineStart(line, s.kept, inner):]
			for i, entry := range buffer[:s.kept] {
				positions[i*inner] = int32(entry)
			}
		}
	})
	return &Kernel{Name: "sort_order", ScratchBytes: 8 * lines.tasks * s.capacity, Run: lines.run}, nil
}

// orderNarrow leaves the first positions of a line in the low halves of the buffer's first entries.
func (s *sorter) orderNarrow(line []byte, buffer []int64) {
	x := elementsOf(s.x, line)
	isInteger := s.x.DType.IsInt()
	filled, worst := 0, int64(math.MaxInt64)
	for position := range s.length {
		key := sortKey(x.at(position*s.inner), isInteger)
		if s.descending {
			key = ^key
		}
		entry := int64(key)<<32 | int64(position)
		if entry > worst {
			continue
		}
		if filled == len(buffer) {
			slices.Sort(buffer)
			filled = s.kept
			worst = buffer[filled-1]
		}
		buffer[filled] = entry
		filled++
	}
	slices.Sort(buffer[:filled])
}

// sortKey is the same for 0 and -0, and largest for any NaN.
func sortKey(x float64, isInteger bool) int32 {
	if isInteger {
		return int32(x)
	}
	if math.IsNaN(x) {
		return math.MaxInt32
	}
	pattern := int32(math.Float32bits(float32(x)))
	sign := pattern >> 31 // 0 or -1; a branch on it could not be predicted
	return (pattern&math.MaxInt32 ^ sign) - sign
}

// orderWide is orderNarrow for int64, whose elements leave no room for a position.
func (s *sorter) orderWide(line []byte, buffer []int64) {
	x, stride := tensor.View[int64](line), int64(s.inner)
	direction := 1
	if s.descending {
		direction = -1
	}
	for position := range buffer {
		buffer[position] = int64(position)
	}
	slices.SortFunc(buffer, func(i, j int64) int {
		return cmp.Or(direction*cmp.Compare(x[i*stride], x[j*stride]), int(i-j))
	})
}
