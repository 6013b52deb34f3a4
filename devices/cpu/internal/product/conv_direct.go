package product

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// direct computes the forward pass or the input gradient as a product whose rows are the target's
// pixels and whose segments are the filter's taps.
type direct struct {
	*convCommon
	grid           grid
	source, target frame
	phases         []phase
	product        micro.Product // but for its operands and tables
	steps          int           // of all products of a block
	panels         int           // of a group
	packed         micro.Region
}

// A phase is the target pixels that use the same taps. The forward pass has one. The input
// gradient has one for each remainder of the strides, and so multiplies no inserted zeros.
type phase struct {
	row, width          int // its first row in the target, and its pixels in each of its rows
	pixels              []micro.Row
	taps                []micro.Segment
	tapsAtOnce          int
	depth, aStep, bStep int // of a tap, or of a row of them
}

// reach is a tap along one axis, and the distance from the sweep's origin at which it reads.
type reach struct{ tap, offset int }

// walk returns the sweep over the source along one axis, and the taps of each phase.
func (a ConvAxis) walk(pass ConvPass) (sweep, [][]reach) {
	if pass != ConvInputGradient {
		taps := make([]reach, a.Kernel)
		for k := range taps {
			taps[k] = reach{k, k * a.Dilation}
		}
		return sweep{-a.PadBefore, a.Stride, a.span()}, [][]reach{taps}
	}
	// Pixel q*Stride + r of x meets tap k in pixel q + (r + PadBefore - k*Dilation)/Stride of y.
	phases := make([][]reach, min(a.Stride, a.Size))
	low, high := 0, 0
	for r := range phases {
		for k := range a.Kernel {
			if distance := r + a.PadBefore - k*a.Dilation; distance%a.Stride == 0 {
				phases[r] = append(phases[r], reach{k, distance / a.Stride})
				low, high = min(low, distance/a.Stride), max(high, distance/a.Stride)
			}
		}
	}
	for _, taps := range phases {
		for i := range taps {
			taps[i].offset -= low
		}
	}
	return sweep{low, 1, high - low + 1}, phases
}

func planDirect(c *convCommon) (stages []stage) {
	const minPixels = 96 // a block reads the whole filter, which must be worth it
	d := &direct{convCommon: c}
	source, target := c.flow()
	down, rowTaps := c.Height.walk(c.Pass)
	across, columnTaps := c.Width.walk(c.Pass)
	ys, xs := len(rowTaps), len(columnTaps)
	d.grid = c.newGrid(micro.CeilDiv(target.height, ys), micro.CeilDiv(target.width, xs),
		down.step*across.step*source.channels+ys*xs*target.channels, minPixels)
	d.source = c.newFrame(source, &d.grid, down, across, frameOptions{})
	d.target = c.newFrame(target, &d.grid, sweep{0, ys, ys}, sweep{0, xs, xs}, frameOptions{groups: c.Groups, clipped: true})

	p := &d.product
	*p = micro.Product{Depth: source.channels / c.Groups, AStep: 1, Columns: target.channels / c.Groups, Batch: c.Groups}
	p.Panel = c.kernels.Panel(p.Columns)
	d.panels = micro.CeilDiv(p.Columns, p.Panel)
	p.BStep, p.PanelStep = p.Panel, c.taps()*p.Depth*p.Panel
	p.ABatch, p.BBatch, p.CBatch = p.Depth, d.panels*p.PanelStep, d.target.group
	for y := range rowTaps {
		for x := range columnTaps {
			d.addPhase(y, x, rowTaps[y], columnTaps[x])
		}
	}
	floats, pack := c.Groups*p.BBatch, stage{c.Groups * d.panels * c.taps(), d.pack}
	if p.Depth == 0 {
		pack.tasks = 0
	}
	d.packed, stages = c.withPackedFilter(floats, pack, stage{len(d.grid.blocks), d.compute})
	return stages
}

func (d *direct) addPhase(y, x int, rowTaps, columnTaps []reach) {
	ph := phase{row: y, width: micro.CeilDiv(d.target.width-x, d.target.across.step)}
	for image := range d.grid.images {
		for row := range d.phaseRows(&ph, span{0, d.grid.rows}) {
			for column := range ph.width {
				c := d.target.at(image, row, column) + y*d.target.row + x*d.target.pixel
				ph.pixels = append(ph.pixels, micro.Row{A: d.source.at(image, row, column), C: c})
			}
		}
	}
	tapFloats := d.product.Depth * d.product.Panel
	for _, r := range rowTaps {
		for _, c := range columnTaps {
			a := r.offset*d.source.row + c.offset*d.source.pixel
			ph.taps = append(ph.taps, micro.Segment{A: a, B: (r.tap*d.Width.Kernel + c.tap) * tapFloats})
		}
	}
	ph.depth, ph.aStep, ph.bStep = d.product.Depth, d.product.AStep, d.product.BStep
	ph.joinTaps(len(columnTaps))
	const panelFloats = 32 << 10 // a panel's taps are taken in runs that stay in the level 2 cache
	ph.tapsAtOnce = micro.EvenPart(len(ph.taps), panelFloats/max(ph.depth*d.product.Panel, 1), 1)
	d.phases = append(d.phases, ph)

	p := d.product
	p.Rows, p.Segments = ph.pixels, ph.taps
	d.steps += d.kernels.Steps(&p)
}

// joinTaps makes one segment of each row of taps, if they are too shallow to pay for their own
// and their channels are evenly spaced.
func (ph *phase) joinTaps(perRow int) {
	if ph.depth >= micro.Line || perRow < 2 || len(ph.taps) == 0 {
		return
	}
	a, b := ph.taps[1].A-ph.taps[0].A, ph.taps[1].B-ph.taps[0].B
	if ph.depth == 1 {
		ph.aStep, ph.bStep = a, b
	}
	if a != ph.depth*ph.aStep || b != ph.depth*ph.bStep {
		return
	}
	var rows []micro.Segment
	for row := range slices.Chunk(ph.taps, perRow) {
		rows = append(rows, row[0])
	}
	ph.taps, ph.depth = rows, ph.depth*perRow
}

// phaseRows returns how many rows of a band have pixels of the phase.
func (d *direct) phaseRows(ph *phase, band span) int {
	return min(band.size, micro.CeilDiv(d.target.height-ph.row, d.target.down.step)-band.start)
}

// pack lays the filter out as [group, panel, tap, source channel, column of the panel].
func (d *direct) pack(task, worker int) {
	p := &d.product
	tap, panel, group := task%d.taps(), task/d.taps()%d.panels, task/d.taps()/d.panels
	dst := micro.Floats(d.packed.For(worker)[task*p.Depth*p.Panel:], p.Panel)
	d.packFilter(dst, tap, group, span{0, p.Depth}, part(panel, p.Panel, p.Columns))
}

func (d *direct) compute(task, worker int) {
	b, p := d.grid.blocks[task], d.product
	p.A, p.B, p.C = d.source.load(d.a, b, worker), d.packed.For(worker), d.target.open(d.out, b, worker)
	first, second := d.upcoming(&d.source, &d.target, d.grid.blocks, task)
	p.Prefetch(first, second, d.steps)
	for i := range d.phases {
		ph := &d.phases[i]
		p.Depth, p.AStep, p.BStep = ph.depth, ph.aStep, ph.bStep
		p.Rows = ph.pixels[:b.images.size*d.phaseRows(ph, b.rows)*ph.width]
		p.Accumulate = d.Accumulate && !d.target.staged
		if p.Segments = nil; len(ph.taps) == 0 && !p.Accumulate {
			d.kernels.Multiply(&p) // an empty sum is zero
		}
		for taps := range slices.Chunk(ph.taps, ph.tapsAtOnce) {
			p.Segments = taps
			d.kernels.Multiply(&p)
			p.Accumulate = true
		}
	}
	d.target.store(p.C, b)
}
