package graph

import "github.com/trainhost/trainhost/internal/tensor"

// cursor follows a row-major walk over one shape with an offset into another tensor.
type cursor struct {
	shape          tensor.Shape
	strides, index []int
	offset         int
}

func newCursor(shape tensor.Shape, strides []int) *cursor {
	return &cursor{shape: shape, strides: strides, index: make([]int, len(shape))}
}

// broadcastCursor walks over whole with offsets into a tensor that broadcasts to it.
func broadcastCursor(part, whole tensor.Shape) *cursor {
	strides := make([]int, len(whole))
	for axis, stride := range part.Strides() {
		if part[axis] != 1 {
			strides[len(whole)-len(part)+axis] = stride
		}
	}
	return newCursor(whole, strides)
}

// next returns the current offset and moves on.
func (c *cursor) next() int {
	offset := c.offset
	for axis := len(c.shape) - 1; axis >= 0; axis-- {
		c.offset += c.strides[axis]
		if c.index[axis]++; c.index[axis] < c.shape[axis] {
			break
		}
		c.offset -= c.strides[axis] * c.shape[axis]
		c.index[axis] = 0
	}
	return offset
}
