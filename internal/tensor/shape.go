package tensor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Limits of any shape. They keep every size and offset far from overflow.
const (
	MaxRank     = 16
	MaxElements = 1 << 40
)

// Shape lists the length of each axis, outermost first. Shapes are shared, so never modify one.
type Shape []int

// Check refuses negative dimensions and shapes beyond MaxRank or MaxElements.
// Axes of length 0 count as 1, so that no part of a valid shape overflows either.
func (s Shape) Check() error {
	if len(s) > MaxRank {
		return fmt.Errorf("a shape has %d axes; the limit is %d", len(s), MaxRank)
	}
	size := 1
	for _, dim := range s {
		if dim < 0 {
			return fmt.Errorf("shape %v has a negative dimension", s)
		}
		if dim > MaxElements/size {
			return fmt.Errorf("shape %v has more than 2^40 elements", s)
		}
		size *= max(dim, 1)
	}
	return nil
}

// Size returns the number of elements.
func (s Shape) Size() int {
	size := 1
	for _, dim := range s {
		size *= dim
	}
	return size
}

// Equal reports whether both shapes have the same dimensions.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// With returns a copy of s whose axis has the given length.
func (s Shape) With(axis, length int) Shape {
	changed := slices.Clone(s)
	changed[axis] = length
	return changed
}

// Strides returns the row-major distance, in elements, between neighbours on each axis.
func (s Shape) Strides() []int {
	strides := make([]int, len(s))
	stride := 1
	for axis := len(s) - 1; axis >= 0; axis-- {
		strides[axis] = stride
		stride *= s[axis]
	}
	return strides
}

// BroadcastStrides returns the strides over whole of a tensor of shape s that broadcasts to it.
func (s Shape) BroadcastStrides(whole Shape) []int {
	strides := make([]int, len(whole))
	for axis, stride := range s.Strides() {
		if s[axis] != 1 {
			strides[len(whole)-len(s)+axis] = stride
		}
	}
	return strides
}

func (s Shape) String() string {
	dims := make([]string, len(s))
	for axis, dim := range s {
		dims[axis] = strconv.Itoa(dim)
	}
	return "[" + strings.Join(dims, ", ") + "]"
}

// Broadcast returns the shape that NumPy's rules give for a and b together.
func Broadcast(a, b Shape) (Shape, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	joint := slices.Clone(a)
	for i, dim := range b {
		switch axis := len(a) - len(b) + i; {
		case joint[axis] == 1:
			joint[axis] = dim
		case dim != 1 && dim != joint[axis]:
			return nil, false
		}
	}
	return joint, true
}

// Type is what is known of a tensor before it has values.
type Type struct {
	DType DType
	Shape Shape
}

// Bytes returns the storage that a tensor of this type needs.
func (t Type) Bytes() int { return t.Shape.Size() * t.DType.Size() }

// Equal reports whether dtype and shape both match.
func (t Type) Equal(other Type) bool { return t.DType == other.DType && t.Shape.Equal(other.Shape) }

func (t Type) String() string { return t.DType.String() + t.Shape.String() }
