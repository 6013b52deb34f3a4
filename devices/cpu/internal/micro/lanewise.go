package micro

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

	ahead, later stream
}

// laneTileRows is the height of most tiles. The last may have one more, which suits the taps of a 3x3 filter.
const laneTileRows = 8

// MultiplyLanes computes the product.
func (k Kernels) MultiplyLanes(p *LaneProduct) {
	if len(p.Rows) > 0 && p.Channels > 0 {
		k.multiplyLanes(p)
	}
}

// LaneSteps returns how many chances to prefetch a product of that size has.
func (k Kernels) LaneSteps(rows, channels int) int {
	if rows == 0 {
		return 0
	}
	return max(CeilDiv(rows-1, laneTileRows), 1) * channels / k.lanes
}

// Prefetch is like that of a Product, over so many LaneSteps.
func (p *LaneProduct) Prefetch(first, second []byte, steps int) {
	p.ahead, p.later = newStreams(first, second, steps)
}

func multiplyLanesGo(p *LaneProduct) {
	for _, r := range p.Rows {
		for j := 0; j < p.Channels; j += goLanes {
			var sum vector
			for _, s := range p.Segments {
				a, b := vectorAt(p.A, r.A+s.A+j), vectorAt(p.B, s.B+j)
				sum = vector{sum.x + a.x*b.x, sum.y + a.y*b.y, sum.z + a.z*b.z, sum.w + a.w*b.w}
			}
			if p.Accumulate {
				sum = sum.plus(1, vectorAt(p.C, r.C+j))
			}
			sum.store(p.C, r.C+j)
		}
	}
}
