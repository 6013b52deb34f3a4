package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A sweep says how a method moves along one axis of an image: at each of its positions (a pixel,
// a tile, or one period of a stride) it touches the extent pixels from origin + position*step.
type sweep struct{ origin, step, extent int }

// reach returns the number of pixels that so many positions touch.
func (s sweep) reach(positions int) int { return max(positions-1, 0)*s.step + s.extent }

func (s sweep) inside(positions, size int) bool {
	return s.origin >= 0 && s.origin+s.reach(positions) <= size
}

// A convBlock is a band of rows of positions in one image, or several whole images.
type convBlock struct {
	shard        int
	images, rows span
}

// A grid is the positions of an image, and their division into blocks.
type grid struct {
	height, width int
	images, rows  int // of a whole block
	blocks        []convBlock
}

// blockFloats is the size that the images of a block aim for.
const blockFloats = 24 << 10

// newGrid divides the batch so that a block has at least minPositions where the threads can
// spare them. A position stands for so many floats of the images.
func (c *convCommon) newGrid(height, width, floats, minPositions int) grid {
	g := grid{height: height, width: width, images: 1, rows: 1}
	if height == 0 || width == 0 {
		return g
	}
	rows := max(blockFloats/max(floats*width, 1), micro.CeilDiv(minPositions, width))
	rows = min(rows, micro.CeilDiv(c.images()*height, c.threads))
	g.rows = micro.EvenPart(height, rows, 1)
	if rows >= 2*height {
		g.images = rows / height
	}
	for shard, batch := range c.Batches {
		for i := range micro.CeilDiv(batch, g.images) {
			for band := range micro.CeilDiv(height, g.rows) {
				g.blocks = append(g.blocks, convBlock{shard, part(i, g.images, batch), part(band, g.rows, height)})
			}
		}
	}
	return g
}

// positions returns the number of positions in b. Tables list those of a whole block by image,
// row and column, so a smaller block uses a prefix.
func (g *grid) positions(b convBlock) int { return b.images.size * b.rows.size * g.width }

// A frame presents one tensor's part of a block as float32, with zeros around the image and
// with room after each group of channels. It copies only if the tensor is not like that already.
type frame struct {
	*convCommon
	imageShape
	down, across sweep
	groups       int // that are padded separately

	staged                   bool
	columns                  int
	group, pixel, row, image int // strides
	staging                  micro.Region
}

// frameOptions say what a method needs of a frame.
type frameOptions struct {
	groups  int  // of channels; 0 leaves the channels unpadded
	stage   bool // even if the tensor could be used in place
	clipped bool // the method itself keeps within the image
}

func (c *convCommon) newFrame(s imageShape, g *grid, down, across sweep, o frameOptions) frame {
	f := frame{convCommon: c, imageShape: s, down: down, across: across, groups: 1, group: s.channels}
	if o.groups > 0 {
		f.groups, f.group = o.groups, c.kernels.Pad(s.channels/o.groups)
	}
	f.pixel = f.groups * f.group
	inside := o.clipped || down.inside(g.height, s.height) && across.inside(g.width, s.width)
	f.staged = o.stage || !inside || c.DType != tensor.Float32 || f.pixel != s.channels
	f.row, f.image, f.columns = s.width*f.pixel, s.size(), across.reach(g.width)
	if f.staged {
		f.row = f.columns * f.pixel
		f.image = down.reach(g.rows) * f.row
		f.staging = c.arena.Private(g.images * f.image)
	}
	return f
}

// at returns the offset of a position within a block.
func (f *frame) at(image, row, column int) int {
	return image*f.image + row*f.down.step*f.row + column*f.across.step*f.pixel
}

// pixels returns the tensor from one pixel on, with a row for each pixel.
func (f *frame) pixels(data []byte, image, y, x int) micro.Matrix {
	return micro.Matrix{Data: data, DType: f.DType, Stride: f.channels}.At((image*f.height+y)*f.width+x, 0)
}

// open returns the memory of a block, without filling it.
func (f *frame) open(shards [][]byte, b convBlock, worker int) []float32 {
	if f.staged {
		return f.staging.For(worker)
	}
	return f.pixels(shards[b.shard], b.images.start, f.firstRow(b), 0).Floats()
}

// firstRow returns the row of the image that is nearest to the top of b.
func (f *frame) firstRow(b convBlock) int { return min(max(f.top(b), 0), f.height) }

// corner returns the offset of a block's origin in its memory. That is 0 but in a clipped frame that is used in place.
func (f *frame) corner(b convBlock) int {
	if f.staged {
		return 0
	}
	return (f.top(b)-f.firstRow(b))*f.row + f.across.origin*f.pixel
}

func (f *frame) top(b convBlock) int { return f.down.origin + b.rows.start*f.down.step }

// overlap returns the rows and columns of the image that b covers.
func (f *frame) overlap(b convBlock) (rows, columns span) {
	clip := func(start, size, limit int) span {
		return span{max(start, 0), max(min(start+size, limit)-max(start, 0), 0)}
	}
	return clip(f.top(b), f.down.reach(b.rows.size), f.height), clip(f.across.origin, f.columns, f.width)
}

// upcoming returns the bytes that the first of the blocks covers, for prefetching.
func (f *frame) upcoming(shards [][]byte, blocks []convBlock) []byte {
	if len(blocks) == 0 {
		return nil
	}
	b := blocks[0]
	rows, _ := f.overlap(b)
	if rows.size == 0 {
		return nil
	}
	size := ((b.images.size-1)*f.height + rows.size) * f.width * f.channels * f.DType.Size()
	return f.pixels(shards[b.shard], b.images.start, rows.start, 0).Data[:size]
}

// load returns the values of a block.
func (f *frame) load(shards [][]byte, b convBlock, worker int) []float32 {
	values := f.open(shards, b, worker)
	if !f.staged {
		return values
	}
	rows, columns := f.overlap(b)
	if columns.size == 0 {
		rows.size = 0
	}
	first := (rows.start-f.top(b))*f.row + (columns.start-f.across.origin)*f.pixel
	filled := 0
	for i := range b.images.size {
		for y := range rows.size {
			start := first + i*f.image + y*f.row
			clear(values[filled:start])
			filled = start + columns.size*f.pixel
		}
		if rows.size > 0 {
			src := f.pixels(shards[b.shard], b.images.start+i, rows.start, columns.start)
			f.loadImage(values[first+i*f.image:], src, rows.size, columns.size)
		}
	}
	clear(values[filled : (b.images.size-1)*f.image+f.down.reach(b.rows.size)*f.row])
	return values
}

func (f *frame) loadImage(dst []float32, src micro.Matrix, rows, columns int) {
	if f.pixel == f.channels {
		src.Stride = f.width * f.channels
		f.kernels.Copy(micro.Floats(dst, f.row), src, rows, columns*f.channels)
		return
	}
	src.Stride = f.channels / f.groups
	for y := range rows {
		f.kernels.Copy(micro.Floats(dst[y*f.row:], f.group), src.At(y*f.width*f.groups, 0), columns*f.groups, src.Stride)
	}
}

// store completes a block of the output, whose sweeps start at pixel 0.
func (f *frame) store(sums []float32, b convBlock) {
	rows, _ := f.overlap(b)
	if !f.staged {
		if f.bias != nil {
			bias := micro.Matrix{Data: f.bias, DType: f.DType}
			f.kernels.Add(micro.Floats(sums, f.pixel), bias, b.images.size*rows.size*f.width, f.channels)
		}
		return
	}
	for i := range b.images.size {
		out, sums := f.pixels(f.out[b.shard], b.images.start+i, rows.start, 0), sums[i*f.image:]
		if f.pixel == f.channels && f.bias == nil {
			out.Stride = f.width * f.channels
			f.kernels.Finish(out, micro.Floats(sums, f.row), rows.size, out.Stride, nil, f.Accumulate)
			continue
		}
		for y := range rows.size {
			f.storeRow(out.At(y*f.width, 0), sums[y*f.row:])
		}
	}
}

func (f *frame) storeRow(out micro.Matrix, sums []float32) {
	size := f.channels / f.groups
	for g := range f.groups {
		bias := f.bias
		if bias != nil {
			bias = bias[g*size*f.DType.Size():]
		}
		f.kernels.Finish(out.At(0, g*size), micro.Floats(sums[g*f.group:], f.pixel), f.width, size, bias, f.Accumulate)
	}
}
