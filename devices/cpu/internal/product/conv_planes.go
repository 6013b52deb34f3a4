package product

import "github.com/trainhost/trainhost/devices/cpu/internal/micro"

// planes presents the source of a depthwise method with each channel in the lanes of the target channels that it feeds.
// Where every channel feeds only itself, that is the frame as it is.
type planes struct {
	frame             *frame
	count             int // the source channels of a group
	pixel, row, image int // strides

	shuffle *micro.Shuffle // nil unless the source is spread
	spread  micro.Region
}

func (c *convCommon) newPlanes(source, target *frame, g *grid) planes {
	p := planes{frame: source, count: source.channels / c.Groups, pixel: source.pixel, row: source.row, image: source.image}
	if c.depthwise() {
		return p
	}
	p.pixel = micro.Stagger(p.count * target.pixel)
	p.row = source.across.reach(g.width) * p.pixel
	p.image = source.down.reach(g.rows) * p.row
	channels := make([]int, p.count*target.pixel)
	for plane := range p.count {
		for channel := range target.channels {
			group := channel / (target.channels / c.Groups)
			channels[plane*target.pixel+channel] = group*p.count + plane
		}
	}
	p.spread, p.shuffle = c.arena.Private(g.images*p.image), micro.NewShuffle(channels, source.channels)
	return p
}

// corner returns the offset of a block's origin from the start of what load returns.
func (p *planes) corner(b convBlock) int {
	if p.shuffle != nil {
		return 0
	}
	return p.frame.corner(b)
}

// load returns the values of a block. What lies outside the image may be missing or garbage.
func (p *planes) load(shards [][]byte, b convBlock, worker int) []float32 {
	f := p.frame
	values := f.load(shards, b, worker)
	if p.shuffle == nil {
		return values
	}
	spread := p.spread.For(worker)
	rows, columns := f.overlap(b)
	top, left := rows.start-f.top(b), columns.start-f.across.origin
	for image := range b.images.size {
		for y := top; y < top+rows.size && columns.size > 0; y++ {
			dst, src := image*p.image+y*p.row+left*p.pixel, f.corner(b)+image*f.image+y*f.row+left*f.pixel
			f.kernels.Shuffle(p.shuffle, spread[dst:], values[src:], columns.size, p.pixel, f.pixel)
		}
	}
	return spread
}
