package product

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// maxPartialFloats bounds the partial sums of a filter gradient, unless one alone is larger.
const maxPartialFloats = 8 << 20

// partials are sums of a filter gradient over fixed shares of the blocks. They are added in
// order, so the result does not depend on which worker took which share.
type partials struct {
	kernels micro.Kernels
	sums    []micro.Region
}

func (c *convCommon) newPartials(blocks, floats int) partials {
	p := partials{kernels: c.kernels}
	for range max(min(c.threads, blocks, maxPartialFloats/floats), 1) {
		p.sums = append(p.sums, c.arena.Shared(floats+micro.Gap(floats)))
	}
	return p
}

// total adds up rows of the partial sums and returns them.
func (p *partials) total(start, stride, rows, columns int) micro.Matrix {
	sum := micro.Floats(p.sums[0].For(0)[start:], stride)
	for _, other := range p.sums[1:] {
		p.kernels.Add(sum, micro.Floats(other.For(0)[start:], stride), rows, columns)
	}
	return sum
}

// directGradient computes the filter gradient as a product whose rows are the filter's taps and
// input channels, and whose segments are the rows of dy.
type directGradient struct {
	*convCommon
	grid        grid
	x, dy       frame
	product     micro.Product // but for its operands and tables
	weights     []micro.Row
	lines       []micro.Segment
	linesAtOnce int
	partials    partials
	slices      int // of the weights, for the threads that get no partial sum of their own
	finishers   int
}

func planDirectGradient(c *convCommon) []stage {
	// The sums are read and written once for each run of lines, which must be worth it; yet a
	// run should stay in the level 1 cache.
	const minPixels, runFloats = 128, 8 << 10
	const finishFloats = 8 << 10 // of the sums that one task adds up
	d := &directGradient{convCommon: c}
	down, _ := c.Height.walk(c.Pass)
	across, _ := c.Width.walk(c.Pass)
	y, unit := c.y(), sweep{0, 1, 1}
	floats := down.step*across.step*c.In + c.Out
	d.grid = c.newGrid(y.height, y.width, floats, minPixels)
	d.x = c.newFrame(c.x(), &d.grid, down, across, frameOptions{})
	d.dy = c.newFrame(y, &d.grid, unit, unit, frameOptions{groups: c.Groups, clipped: true})
	d.linesAtOnce = micro.EvenPart(d.grid.images*d.grid.rows, max(runFloats/floats, minPixels)/max(y.width, 1), 1)

	p, depth := &d.product, c.In/c.Groups
	*p = micro.Product{Depth: y.width, AStep: across.step * d.x.pixel, BStep: d.dy.pixel,
		Columns: c.Out / c.Groups, Batch: c.Groups, ABatch: depth, BBatch: d.dy.group, CBatch: d.dy.group}
	p.Panel = c.kernels.Panel(p.Columns)
	p.PanelStep = p.Panel
	for tap := range c.taps() {
		a := tap/c.Width.Kernel*c.Height.Dilation*d.x.row + tap%c.Width.Kernel*c.Width.Dilation*d.x.pixel
		for channel := range depth {
			d.weights = append(d.weights, micro.Row{A: a + channel, C: len(d.weights) * d.dy.pixel})
		}
	}
	for image := range d.grid.images {
		for row := range d.grid.rows {
			d.lines = append(d.lines, micro.Segment{A: d.x.at(image, row, 0), B: d.dy.at(image, row, 0)})
		}
	}
	sums := len(d.weights) * d.dy.pixel
	d.partials = c.newPartials(len(d.grid.blocks), sums)
	d.slices = min(c.threads/len(d.partials.sums), len(d.weights))
	p.AdjacentPairs = depth%2 == 0 && d.slices == 1
	d.finishers = min(micro.CeilDiv(sums, finishFloats), len(d.weights))
	return []stage{{len(d.partials.sums) * d.slices, d.compute}, {d.finishers, d.finish}}
}

func (d *directGradient) compute(task, worker int) {
	p, partial := d.product, task/d.slices
	p.C, p.Rows = d.partials.sums[partial].For(worker), share(d.weights, task%d.slices, d.slices)
	if len(d.grid.blocks) == 0 {
		d.kernels.Multiply(&p) // an empty sum is zero
	}
	p.Segments, p.Accumulate = d.lines, d.resumed
	blocks, steps := share(d.grid.blocks, partial, len(d.partials.sums)), d.kernels.Steps(&p)
	for i, b := range blocks {
		first, second := d.upcoming(&d.x, &d.dy, blocks, i)
		p.Prefetch(first, second, steps)
		p.A, p.B = d.x.load(d.a, b, worker), d.dy.load(d.b, b, worker)
		for lines := range slices.Chunk(d.lines[:b.images.size*b.rows.size], d.linesAtOnce) {
			p.Segments = lines
			d.kernels.Multiply(&p)
			p.Accumulate = true
		}
	}
}

func (d *directGradient) finish(task, _ int) {
	weights, stride := share(d.weights, task, d.finishers), d.dy.pixel
	sums := d.partials.total(weights[0].C, stride, len(weights), stride)
	out, size := d.filter(d.out[0]).At(weights[0].C/stride, 0), d.Out/d.dy.groups
	out.Stride, sums.Stride = size, d.dy.group
	d.kernels.Finish(out, sums, len(weights)*d.dy.groups, size, nil, d.Accumulate)
}
