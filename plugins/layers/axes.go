package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

// featureAxes returns the axes of x that an option names, counted from 0 and sorted. None can be the batch.
func featureAxes(x guest.Tensor, given []int) []int {
	needFeatures(x)
	if len(given) == 0 {
		guest.Fail("the list of axes is empty; give at least one")
	}
	rank := x.Rank()
	var axes []int
	for _, written := range given {
		if written <= -rank || written == 0 || written >= rank {
			guest.Fail("an input of shape %v has no axis %d besides the batch; choose from 1 to %d, or count back from -1",
				x.Shape(), written, rank-1)
		}
		axis := (written + rank) % rank
		if slices.Contains(axes, axis) {
			guest.Fail("the axes %v name axis %d twice", given, axis)
		}
		axes = append(axes, axis)
	}
	slices.Sort(axes)
	return axes
}

// reshapeRows gives each row of x a shape, which is the parts joined.
func reshapeRows(x guest.Tensor, parts ...[]int) guest.Tensor {
	return x.Reshape(slices.Insert(slices.Concat(parts...), 0, -1)...)
}

// dataFormat is the option that says where the channels are. The layers compute with the channels last.
type dataFormat struct {
	DataFormat string `option:"data_format" choices:"channels_last channels_first" doc:"Whether the channels are the last axis or axis 1."`
}

var channelsLast = dataFormat{"channels_last"}

// toLast turns an input of this format into [batch, ..., channels].
func (f dataFormat) toLast(x guest.Tensor) guest.Tensor {
	if f == channelsLast {
		return x
	}
	return moveAxis(x, 1, x.Rank()-1)
}

// fromLast undoes toLast.
func (f dataFormat) fromLast(x guest.Tensor) guest.Tensor {
	if f == channelsLast {
		return x
	}
	return moveAxis(x, x.Rank()-1, 1)
}

func moveAxis(x guest.Tensor, from, to int) guest.Tensor {
	var order []int
	for axis := range x.Rank() {
		if axis != from {
			order = append(order, axis)
		}
	}
	return x.Transpose(slices.Insert(order, to, from)...)
}
