package batchnorm

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

// layout relates the input's shape to the variables'.
type layout struct {
	input []int
	// axes are the channel axes, in order.
	axes []int
	// broadcast is the input's shape with 1 on the other axes, and variable is the shape that is stored.
	broadcast, variable []int
	// groupSize is the rows of a ghost batch, or 0.
	groupSize int
	// mask is the input's, or the zero Tensor.
	mask guest.Tensor
}

func (n batchNorm) layoutOf(x, mask guest.Tensor) layout {
	l := layout{input: x.Shape(), mask: mask}
	if len(l.input) < 2 {
		guest.Fail("the input has shape %v, but needs a batch axis and a channel axis; add {type: reshape, target_shape: [1]}", l.input)
	}
	l.axes = n.channelAxes(len(l.input))
	switch {
	case mask.Exists() && l.axes[0] < mask.Rank():
		guest.Fail("axis %d has padding, by the input's mask of shape %v; normalize along the features", l.axes[0], mask.Shape())
	case mask.Exists() && n.VirtualBatchSize != nil:
		guest.Fail("virtual_batch_size does not work with a mask; remove it, or put a drop_mask layer before this one")
	}
	l.broadcast = slices.Repeat([]int{1}, len(l.input))
	for _, axis := range l.axes {
		l.broadcast[axis] = l.input[axis]
	}
	switch { // These are the shapes that Keras stores.
	case n.VirtualBatchSize != nil:
		l.groupSize, l.variable = *n.VirtualBatchSize, append([]int{1}, l.broadcast...)
	case len(l.axes) == 1:
		l.variable = []int{l.input[l.axes[0]]}
	default:
		l.variable = l.broadcast
	}
	return l
}

func (n batchNorm) channelAxes(rank int) []int {
	byFormat := []int{rank - 1}
	if n.DataFormat != nil && *n.DataFormat == "NCHW" {
		byFormat = []int{1}
	}
	if n.Axis == nil {
		return byFormat
	}
	var axes []int
	for _, given := range n.Axis {
		if given < -rank || given >= rank {
			guest.Fail("there is no axis %d in an input of rank %d; choose from 1 to %d, or count back from -1", given, rank, rank-1)
		}
		axis := (given + rank) % rank
		if axis == 0 {
			guest.Fail("axis %d is the batch; give the axis of the channels", given)
		}
		if slices.Contains(axes, axis) {
			guest.Fail("axis lists axis %d twice", axis)
		}
		axes = append(axes, axis)
	}
	slices.Sort(axes)
	if len(axes) == 0 {
		guest.Fail("axis is an empty list; give the axis of the channels")
	}
	if n.DataFormat != nil && !slices.Equal(axes, byFormat) {
		guest.Fail("data_format %s means axis %d, but axis is %v; give only one of them", *n.DataFormat, byFormat[0], n.Axis)
	}
	return axes
}

// parameter returns gamma or beta: a variable that starts at neutral, or that constant if it is not wanted.
func (l layout) parameter(name string, wanted bool, neutral float64) guest.Tensor {
	if !wanted {
		return guest.Fill(guest.Float32, neutral, l.variable...)
	}
	return guest.Weight(name, guest.Constant(neutral), l.variable...)
}

// spread reshapes per-channel values to broadcast against the input, grouped or not.
func (l layout) spread(perChannel guest.Tensor) guest.Tensor {
	return perChannel.Reshape(l.broadcast...)
}

// group turns [rows, ...] into [groupSize, groups, ...] for ghost batches, which puts row i in group i mod groups.
func (l layout) group(x guest.Tensor) guest.Tensor {
	if l.groupSize == 0 {
		return x
	}
	rows := l.input[0]
	if rows%l.groupSize != 0 {
		guest.Fail("virtual_batch_size %d does not divide the %d rows that a replica gets; "+
			"choose the batch size to suit, and set data.drop_remainder: true to leave out a short last batch", l.groupSize, rows)
	}
	return x.Reshape(slices.Concat([]int{l.groupSize, rows / l.groupSize}, l.input[1:])...)
}

// measure returns the statistics of each group, which broadcast against grouped.
func (l layout) measure(grouped guest.Tensor) statistics {
	reduced := []int{0}
	for axis := 1; axis < len(l.input); axis++ {
		if !slices.Contains(l.axes, axis) {
			reduced = append(reduced, axis-len(l.input)) // Counted from the end, it is the same with and without groups.
		}
	}
	if l.mask.Exists() {
		return l.measureMasked(grouped, reduced)
	}
	mean, variance := grouped.Moments(reduced...)
	return statistics{mean: mean, variance: variance, count: l.count()}
}

// measureMasked leaves the padding out. The statistics are 0 if there is nothing else.
func (l layout) measureMasked(x guest.Tensor, reduced []int) statistics {
	perPosition := guest.Product(l.input[l.mask.Rank():]) / max(guest.Product(l.broadcast), 1)
	s := statistics{count: l.mask.Cast(guest.Float32).Sum().Scale(float64(perPosition)), mayBeEmpty: true}
	s.mean = x.FillMasked(l.mask, 0).SumKeep(reduced...).Div(s.divisor())
	s.variance = x.Sub(s.mean).FillMasked(l.mask, 0).Square().SumKeep(reduced...).Div(s.divisor())
	return s
}

// count is how many values of each channel a group holds.
func (l layout) count() guest.Tensor {
	rows := cmp.Or(l.groupSize, l.input[0])
	perRow := guest.Product(l.input[1:]) / max(guest.Product(l.broadcast), 1)
	return guest.Fill(guest.Float32, float64(rows*perRow))
}

// overGroups averages statistics over the groups, in the variables' shape.
func (l layout) overGroups(s statistics) statistics {
	if l.groupSize > 0 {
		s.mean, s.variance = s.mean.Mean(1), s.variance.Mean(1)
	}
	s.mean = s.mean.Reshape(l.variable...)
	s.variance = s.variance.Reshape(l.variable...)
	return s
}
