package graph

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// domain is the set of dtypes that an op computes with.
type domain struct {
	name string
	has  func(tensor.DType) bool
}

var (
	floats   = domain{"floating-point", tensor.DType.IsFloat}
	integers = domain{"integer", tensor.DType.IsInt}
	numbers  = domain{"numeric", func(d tensor.DType) bool { return d != tensor.Bool }}
	bools    = domain{"bool", func(d tensor.DType) bool { return d == tensor.Bool }}
	anything = domain{"", func(tensor.DType) bool { return true }}
)

// check requires values of one dtype within the domain.
func (d domain) check(values ...*Value) error {
	for _, value := range values {
		if !d.has(value.DType) {
			return fmt.Errorf("it needs %s values, not %v; cast first", d.name, value.DType)
		}
		if value.DType != values[0].DType {
			return fmt.Errorf("%v and %v do not mix; cast one of them", values[0].DType, value.DType)
		}
	}
	return nil
}

// resolveAxis counts a negative axis from the end.
func resolveAxis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("there is no axis %d in a tensor of rank %d", axis, rank)
	}
	return (axis + rank) % rank, nil
}

// bindAxis makes the attribute called axis non-negative and returns it.
func bindAxis(a Attrs, rank int) (int, error) {
	axis, err := resolveAxis(a.Int("axis"), rank)
	a["axis"] = axis
	return axis, err
}

// bindAxes makes the attribute called axes non-negative and sorted. Absent, it means all axes.
func bindAxes(a Attrs, rank int) ([]int, error) {
	axes := []int{}
	if _, given := a["axes"]; !given {
		axes = axesBut(rank, -1)
	}
	for _, given := range a.Ints("axes") {
		axis, err := resolveAxis(given, rank)
		if err != nil {
			return nil, err
		}
		if slices.Contains(axes, axis) {
			return nil, fmt.Errorf("axis %d is listed twice", axis)
		}
		axes = append(axes, axis)
	}
	slices.Sort(axes)
	a["axes"] = axes
	return axes, nil
}

// axesBut lists the axes of a tensor of that rank, without skipped.
func axesBut(rank, skipped int) []int {
	axes := []int{}
	for axis := range rank {
		if axis != skipped {
			axes = append(axes, axis)
		}
	}
	return axes
}

// split views shape as [outer, length, inner] around axis.
func split(shape tensor.Shape, axis int) (outer, length, inner int) {
	return shape[:axis].Size(), shape[axis], shape[axis+1:].Size()
}
