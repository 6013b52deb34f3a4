package product

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// A depthwise convolution does so little with each value that copying its images to pad them would double its time. So
// the pixels of a block are sorted into patches, by the taps that fall inside the source: the interior, each edge and
// corner, and in the input gradient each remainder of the strides. A patch is one product, with channels in the lanes.
//
// Groups of a few channels, and depth multipliers, run the same way. Their source is first spread into planes: plane i
// has, in the lane of each target channel, the i-th source channel of its group. A plane then counts as another tap.

// depthwiseKernels takes shorter vectors where only those fit the channels, which spares staging the images.
func depthwiseKernels(g *ConvGeometry, level isa.Level) micro.Kernels {
	_, target := g.flow()
	kernels := micro.For(level)
	if level == isa.AVX512 && target.channels%kernels.Lanes() == kernels.Lanes()/2 {
		return micro.For(isa.AVX2)
	}
	return kernels
}

// depthwiseFlow is what all passes share.
type depthwiseFlow struct {
	*convCommon
	grid           grid
	source, target frame
	planes         planes
	blocks         []*patchwork // by block of the grid; most are shared
}

// A patchwork is the products of one block.
type patchwork struct {
	products []laneTables
	steps    int
}

type laneTables struct {
	rows     []micro.Row
	segments []micro.Segment
}

// A stripe is the target's pixels along one axis of a block that use the same taps.
type stripe struct {
	taps   []reach
	pixels []stripePixel
}

// A stripePixel has its distances from the block's origin in the source and in the target.
type stripePixel struct{ source, target int }

// stripes sorts the target's pixels at some positions of an axis, with the most common taps first.
func (a ConvAxis) stripes(pass ConvPass, positions span) []stripe {
	walk, phases := a.walk(pass)
	sourceSize, targetSize := a.Size, a.Out()
	if pass == ConvInputGradient {
		sourceSize, targetSize = targetSize, sourceSize
	}
	var stripes []stripe
	for i := range positions.size * len(phases) {
		if positions.start*len(phases)+i >= targetSize {
			break
		}
		pixel := stripePixel{source: i / len(phases) * walk.step, target: i}
		origin := walk.origin + positions.start*walk.step + pixel.source
		taps := slices.DeleteFunc(slices.Clone(phases[i%len(phases)]), func(r reach) bool {
			return origin+r.offset < 0 || origin+r.offset >= sourceSize
		})
		at := slices.IndexFunc(stripes, func(s stripe) bool { return slices.Equal(s.taps, taps) })
		if at < 0 {
			at = len(stripes)
			stripes = append(stripes, stripe{taps: taps})
		}
		stripes[at].pixels = append(stripes[at].pixels, pixel)
	}
	slices.SortStableFunc(stripes, func(x, y stripe) int { return len(y.pixels) - len(x.pixels) })
	return stripes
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

func (d *depthwiseFlow) newPatchwork(images, corner int, rows, columns []stripe) *patchwork {
	w := &patchwork{}
	for _, down := range rows {
		for _, across := range columns {
			pixels, taps := d.patchPixels(images, corner, down, across), d.patchTaps(down, across)
			if d.Pass == ConvFilterGradient {
				w.products = append(w.products, gradientTables(pixels, taps)...)
			} else {
				w.products = append(w.products, laneTables{pixels, taps})
			}
		}
	}
	for _, tables := range w.products {
		w.steps += d.kernels.LaneSteps(len(tables.rows), d.target.pixel)
	}
	return w
}

func (d *depthwiseFlow) patchPixels(images, corner int, down, across stripe) (pixels []micro.Row) {
	source, target := &d.planes, &d.target
	for image := range images {
		for _, y := range down.pixels {
			for _, x := range across.pixels {
				pixels = append(pixels, micro.Row{
					A: corner + image*source.image + y.source*source.row + x.source*source.pixel,
					C: image*target.image + y.target*target.row + x.target*target.pixel,
				})
			}
		}
	}
	return pixels
}

// patchTaps locates weights in a filter that is laid out as [tap, plane, target channel].
func (d *depthwiseFlow) patchTaps(down, across stripe) (taps []micro.Segment) {
	source := &d.planes
	for _, y := range down.taps {
		for _, x := range across.taps {
			for plane := range source.count {
				taps = append(taps, micro.Segment{
					A: y.offset*source.row + x.offset*source.pixel + plane*d.target.pixel,
					B: ((y.tap*d.Width.Kernel+x.tap)*source.count + plane) * d.target.pixel,
				})
			}
		}
	}
	return taps
}

// gradientTables swaps the roles of a patch's pixels and taps. It takes the pixels in runs that stay in the level 1 cache.
func gradientTables(pixels []micro.Row, taps []micro.Segment) (tables []laneTables) {
	const runPixels = 24
	var rows []micro.Row
	for _, tap := range taps {
		rows = append(rows, micro.Row{A: tap.A, C: tap.B})
	}
	for run := range slices.Chunk(pixels, micro.EvenPart(len(pixels), runPixels, 1)) {
		var segments []micro.Segment
		for _, pixel := range run {
			segments = append(segments, micro.Segment{A: pixel.A, B: pixel.C})
		}
		tables = append(tables, laneTables{rows, segments})
	}
	return tables
}

// filterRows returns the number of rows of target channels that the filter has here.
func (d *depthwiseFlow) filterRows() int { return d.taps() * d.planes.count }

func (d *depthwiseFlow) multiply(p *micro.LaneProduct, block int) {
	for _, tables := range d.blocks[block].products {
		p.Rows, p.Segments = tables.rows, tables.segments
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
