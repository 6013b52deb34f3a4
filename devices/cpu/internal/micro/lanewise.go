package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// LaneProduct describes a product in which channels do not mix, as in a depthwise convolution. For every row r and channel j,
//
//	C[r.C + j] = Σ s in Segments:  A[r.A + s.A + j] * B[s.B + j]
//
// A tile of rows goes through all its channels before the next, so memory is read in order.
type LaneProduct struct {
	A, B, C    []float32
	Rows       []Row
	Segments   []Segment
	Channels   int  // whole vectors
	Accumulate bool // add to C
	Slide      Slide

	ahead, later stream
}

// A Slide, if its Length is set, makes each row stand for SlideRows neighbours, and each segment for a run of at least 2 steps.
// A value of A then serves all the neighbours once it is loaded. For the i-th of them,
//
//	C[r.C + i*CStep + j] = Σ s in Segments, d < Length:  A[r.A + s.A + (d+i)*AStep + j] * B[s.B + d*BStep + j]
type Slide struct{ Length, AStep, BStep, CStep int }

// SlideRows is the number of neighbours in a Slide.
const SlideRows = 3

// Slides reports whether a LaneProduct may have a Slide.
func (k Kernels) Slides() bool { return k.level != isa.NEON }

// These are the heights of most tiles. Without a slide the last may have one more, which suits the taps of a 3x3 filter.
const laneTileRows, slideTileRows = 8, 4

// MultiplyLanes computes the product.
func (k Kernels) MultiplyLanes(p *LaneProduct) {
	if len(p.Rows) > 0 && p.Channels > 0 {
		k.multiplyLanes(p)
	}
}

// LaneSteps returns how many chances to prefetch a product of that size has.
func (k Kernels) LaneSteps(rows, channels int, slide Slide) int {
	tiles := CeilDiv(rows, slideTileRows)
	if slide.Length == 0 && rows > 1 {
		tiles = CeilDiv(rows-1, laneTileRows)
	}
	return tiles * channels / k.lanes
}

// Prefetch is like that of a Product, over so many LaneSteps.
func (p *LaneProduct) Prefetch(first, second []byte, steps int) {
	p.ahead, p.later = newStreams(first, second, steps)
}

func multiplyLanesGo(p *LaneProduct) {
	neighbours := 1
	if p.Slide.Length > 0 {
		neighbours = SlideRows
	}
	for _, r := range p.Rows {
		for i := range neighbours {
			p.multiplyRow(r.A+i*p.Slide.AStep, r.C+i*p.Slide.CStep)
		}
	}
}

func (p *LaneProduct) multiplyRow(row, c int) {
	for j := 0; j < p.Channels; j += goLanes {
		var sum vector
		for _, s := range p.Segments {
			for d := range max(p.Slide.Length, 1) {
				a, b := vectorAt(p.A, row+s.A+d*p.Slide.AStep+j), vectorAt(p.B, s.B+d*p.Slide.BStep+j)
				sum = vector{sum.x + a.x*b.x, sum.y + a.y*b.y, sum.z + a.z*b.z, sum.w + a.w*b.w}
			}
		}
		if p.Accumulate {
			sum = sum.plus(1, vectorAt(p.C, c+j))
		}
		sum.store(p.C, c+j)
	}
}
