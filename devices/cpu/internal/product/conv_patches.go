package product

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// A patchwork is the products of one block.
type patchwork struct {
	products []laneTables
	steps    int
}

type laneTables struct {
	rows     []micro.Row
	segments []micro.Segment
	slide    micro.Slide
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

func (d *depthwiseFlow) newPatchwork(images, corner int, rows, columns []stripe) *patchwork {
	w := &patchwork{}
	for _, down := range rows {
		for _, across := range columns {
			sliding, slide, rest := d.splitSlide(across)
			w.add(d.Pass, d.patchPixels(images, corner, down, sliding), d.patchTaps(down, sliding), slide)
			w.add(d.Pass, d.patchPixels(images, corner, down, rest), d.patchTaps(down, rest), micro.Slide{})
		}
	}
	for _, tables := range w.products {
		w.steps += d.kernels.LaneSteps(len(tables.rows), d.target.pixel, tables.slide)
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

// splitSlide takes from a stripe of columns the part whose neighbouring sums read the same pixels but one. Those are sums for
// pixels, or in a filter gradient for taps. sliding has only the first of each set of neighbours, and the first step of each run.
func (d *depthwiseFlow) splitSlide(across stripe) (sliding stripe, slide micro.Slide, rest stripe) {
	if !d.kernels.Slides() || d.Width.Stride > 1 || d.Width.Dilation > 1 || min(len(across.pixels), len(across.taps)) < 2 {
		return stripe{}, micro.Slide{}, across
	}
	pixel, tap := d.target.pixel, d.planes.count*d.target.pixel
	sliding, rest = stripe{taps: across.taps[:1], pixels: across.pixels[:1]}, across
	if d.Pass == ConvFilterGradient {
		sliding.taps, rest.taps = firstNeighbours(across.taps)
		return sliding, micro.Slide{Length: len(across.pixels), AStep: d.planes.pixel, BStep: pixel, CStep: tap}, rest
	}
	if d.Pass == ConvInputGradient { // its taps read from right to left
		sliding.taps, tap = across.taps[len(across.taps)-1:], -tap
	}
	sliding.pixels, rest.pixels = firstNeighbours(across.pixels)
	return sliding, micro.Slide{Length: len(across.taps), AStep: d.planes.pixel, BStep: tap, CStep: pixel}, rest
}

func firstNeighbours[T any](items []T) (firsts, rest []T) {
	for ; len(items) >= micro.SlideRows; items = items[micro.SlideRows:] {
		firsts = append(firsts, items[0])
	}
	return firsts, items
}

// add adds the products of a patch. A filter gradient swaps the roles of pixels and taps, and takes the pixels in runs that
// stay in the level 1 cache.
func (w *patchwork) add(pass ConvPass, pixels []micro.Row, taps []micro.Segment, slide micro.Slide) {
	const runPixels = 32
	if len(pixels) == 0 || pass == ConvFilterGradient && len(taps) == 0 {
		return
	}
	if pass != ConvFilterGradient {
		w.products = append(w.products, laneTables{pixels, taps, slide})
		return
	}
	var rows []micro.Row
	for _, tap := range taps {
		rows = append(rows, micro.Row{A: tap.A, C: tap.B})
	}
	for run := range slices.Chunk(pixels, micro.EvenPart(len(pixels), runPixels/max(slide.Length, 1), 1)) {
		var segments []micro.Segment
		for _, pixel := range run {
			segments = append(segments, micro.Segment{A: pixel.A, B: pixel.C})
		}
		w.products = append(w.products, laneTables{rows, segments, slide})
	}
}
