package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// withPackedFilter reserves room for the filter in a method's own layout, and returns stages
// that fill it before computing.
//
// Where memory allows, each worker packs a copy of its own. That is quicker than fetching a
// shared one from the other cores' caches, and saves a dispatch.
func (c *convCommon) withPackedFilter(floats int, packing, computing stage) (micro.Region, []stage) {
	const alwaysPrivate, privateTotal = 160 << 10, 2 << 20
	if !c.banded && floats > alwaysPrivate && floats*c.threads > privateTotal {
		return c.arena.Shared(floats), []stage{packing, computing}
	}
	c.hasFilter = make([]bool, c.threads)
	both := func(task, worker int) {
		if !c.hasFilter[worker] {
			c.hasFilter[worker] = true
			for i := range packing.tasks {
				packing.do(i, worker)
			}
		}
		computing.do(task, worker)
	}
	return c.arena.Private(floats), []stage{{computing.tasks, both}}
}

// filter views a buffer of the filter's shape as rows of output channels.
func (c *convCommon) filter(data []byte) micro.Matrix {
	if c.banded && c.Pass == ConvFilterGradient {
		return micro.Matrix{Data: data, DType: tensor.Float32, Stride: c.Out}
	}
	return micro.Matrix{Data: data, DType: c.DType, Stride: c.Out}
}

// packFilter copies part of one tap and group of the filter to dst, with a row for each source
// channel and a column for each target channel.
func (c *convCommon) packFilter(dst micro.Matrix, tap, group int, sources, targets span) {
	w := c.filter(c.b[0]).At(tap*(c.In/c.Groups), group*(c.Out/c.Groups))
	if c.Pass == ConvInputGradient {
		c.kernels.Transpose(dst, w.At(targets.start, sources.start), targets.size, sources.size)
	} else {
		c.kernels.Copy(dst, w.At(sources.start, targets.start), sources.size, targets.size)
	}
}
