package product

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// A depthwise convolution does so little with each value that copying its images to pad them would double its time. So
// the pixels of a block are sorted into patches, by the taps that fall inside the source: the interior, each edge and
// corner, and in the input gradient each remainder of the strides. A patch is one product, with channels in the lanes
// (conv_patches.go).
//
// Groups of a few channels, and depth multipliers, run the same way. Their source is first spread into planes: plane i
// has, in the lane of each target channel, the i-th source channel of its group. A plane then counts as another tap.

// depthwiseFlow is what all passes share.
type depthwiseFlow struct {
	*convCommon
	grid           grid
	source, target frame
	planes         planes
	blocks         []*patchwork // by block of the grid; most are shared
}

func (c *convCommon) newDepthwiseFlow() depthwiseFlow {
	const minPixels = 64 // so that the edges fill tiles
	d := depthwiseFlow{convCommon: c}
	source, target := c.flow()
	down, rowPhases := c.Height.walk(c.Pass)
	across, columnPhases := c.Width.walk(c.Pass)
	ys, xs := len(rowPhases), len(columnPhases)
	floats := down.step*across.step*source.channels/c.Groups*target.channels + ys*xs*target.channels
	d.grid = c.newGrid(micro.CeilDiv(target.height, ys), micro.CeilDiv(target.width, xs), floats, minPixels)
	options := frameOptions{groups: 1, clipped: true}
	d.target = c.newFrame(target, &d.grid, sweep{0, ys, ys}, sweep{0, xs, xs}, options)
	if !c.depthwise() {
		options.groups = 0
	}
	d.source = c.newFrame(source, &d.grid, down, across, options)
	d.planes = c.newPlanes(&d.source, &d.target, &d.grid)

	columns, known := c.Width.stripes(c.Pass, span{0, d.grid.width}), map[string]*patchwork{}
	for _, b := range d.grid.blocks {
		rows, corner := c.Height.stripes(c.Pass, b.rows), d.planes.corner(b)
		key := fmt.Sprint(b.images.size, corner, rows)
		if known[key] == nil {
			known[key] = d.newPatchwork(b.images.size, corner, rows, columns)
		}
		d.blocks = append(d.blocks, known[key])
	}
	return d
}

// filterRows returns the number of rows of target channels that the filter has here.
func (d *depthwiseFlow) filterRows() int { return d.taps() * d.planes.count }

func (d *depthwiseFlow) multiply(p *micro.LaneProduct, block int) {
	for _, tables := range d.blocks[block].products {
		p.Rows, p.Segments, p.Slide = tables.rows, tables.segments, tables.slide
		d.kernels.MultiplyLanes(p)
	}
}

// depthwisePass computes the forward pass or the input gradient.
type depthwisePass struct {
	depthwiseFlow
	packed micro.Region
}

func planDepthwise(c *convCommon) (stages []stage) {
	d := &depthwisePass{depthwiseFlow: c.newDepthwiseFlow()}
	d.packed, stages = c.withPackedFilter(d.filterRows()*d.target.pixel, stage{1, d.pack}, stage{len(d.grid.blocks), d.compute})
	return stages
}

func (d *depthwisePass) pack(_, worker int) {
	packed := micro.Floats(d.packed.For(worker), d.target.pixel)
	if d.Pass == ConvForward || d.depthwise() {
		d.kernels.Copy(packed, d.filter(d.b[0]), d.filterRows(), d.target.channels)
		return
	}
	in := d.In / d.Groups
	for tap := range d.taps() {
		for group := range d.Groups {
			d.packFilter(packed.At(tap*d.planes.count, group*in), tap, group, span{0, d.planes.count}, span{0, in})
		}
	}
}

func (d *depthwisePass) compute(task, worker int) {
	b := d.grid.blocks[task]
	p := micro.LaneProduct{
		A: d.planes.load(d.a, b, worker), B: d.packed.For(worker), C: d.target.open(d.out, b, worker),
		Channels: d.target.pixel, Accumulate: d.Accumulate && !d.target.staged,
	}
	first, second := d.upcoming(&d.source, &d.target, d.grid.blocks, task)
	p.Prefetch(first, second, d.blocks[task].steps)
	d.multiply(&p, task)
	d.target.store(p.C, b)
}

// depthwiseGradient computes the filter gradient.
type depthwiseGradient struct {
	depthwiseFlow
	partials partials
}

func planDepthwiseGradient(c *convCommon) []stage {
	d := &depthwiseGradient{depthwiseFlow: c.newDepthwiseFlow()}
	d.partials = c.newPartials(len(d.grid.blocks), d.filterRows()*d.target.pixel)
	return []stage{{len(d.partials.sums), d.compute}, {1, d.finish}}
}

func (d *depthwiseGradient) compute(task, worker int) {
	p := micro.LaneProduct{C: d.partials.sums[task].For(worker), Channels: d.target.pixel, Accumulate: true}
	if !d.resumed {
		clear(p.C[:d.filterRows()*d.target.pixel])
	}
	blocks, shares := d.grid.blocks, len(d.partials.sums)
	begin, end := len(blocks)*task/shares, len(blocks)*(task+1)/shares
	for i := begin; i < end; i++ {
		p.A, p.B = d.planes.load(d.a, blocks[i], worker), d.target.load(d.b, blocks[i], worker)
		first, second := d.upcoming(&d.source, &d.target, blocks[:end], i)
		p.Prefetch(first, second, d.blocks[i].steps)
		d.multiply(&p, i)
	}
}

func (d *depthwiseGradient) finish(_, _ int) {
	sums := d.partials.total(0, d.target.pixel, d.filterRows(), d.target.pixel)
	d.kernels.Finish(d.filter(d.out[0]), sums, d.filterRows(), d.Out, nil, d.Accumulate)
}
