package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// Row locates a row of a product in A and in C.
type Row struct{ A, C int }

// Segment locates a run of a product's inner dimension in A and in B.
type Segment struct{ A, B int }

// Product describes, for every row r and column j,
//
//	C[r.C + j] = Σ s in Segments, d < Depth:  A[r.A + s.A + d*AStep] * B[s.B + d*BStep + j]
//
// The two tables let it read a convolution's windows where they lie: rows are pixels and
// segments are filter taps, or the other way round for the filter's gradient.
type Product struct {
	A, B, C             []float32
	Rows                []Row
	Segments            []Segment
	Depth, AStep, BStep int

	// Columns are rounded up to whole vectors. B holds them in panels of Panel columns
	// (see Kernels.Panel) that start PanelStep apart.
	Columns, Panel, PanelStep int

	// The product is repeated Batch times, moving on by these strides.
	Batch, ABatch, BBatch, CBatch int

	Accumulate bool // add to C
	Lanewise   bool // only on NEON, for a LaneProduct: add j to the index of A too; Columns is one vector
	// AdjacentPairs promises that the rows come in pairs whose second follows the first in A.
	AdjacentPairs bool

	ahead, later stream
	upcoming     rowStream

	// The panel at hand, for the kernels.
	bStart, cStart, vectors int
	stepping                int
	tail                    [maxTileRows]Row // the rows past the last whole tile, repeated
}

// Unrolling is what a product's Depth should be a multiple of, for speed.
const Unrolling = 4

const (
	maxTileRows = 16
	goLanes     = 4
	neonLanes   = 4
)

// A tile that is one vector wide spends a load on every multiplication, unless it can load two
// neighbours of A at once. Wider ones on AVX2 take four steps in each turn of their loop if A and B are
// dense, which counts when another thread shares the core and its decoder.
const (
	unpaired = iota
	pairedDepth
	pairedRows
	unrolled
)

// tileRows is the height of the register tile, by level and by its width in vectors.
var tileRows = [...][5]int{
	isa.Go:     {1: 2},
	isa.AVX2:   {1: 8, 2: 6, 3: 4},
	isa.AVX512: {1: 8, 2: 8, 3: 8, 4: 6},
	isa.NEON:   {1: 8, 2: 8, 3: 6, 4: 6},
}

// Panel returns the width of the panels that suit a product with that many columns.
func (k Kernels) Panel(columns int) int {
	vectors, widest := CeilDiv(columns, k.lanes), 1
	switch k.level {
	case isa.AVX512, isa.NEON:
		widest = 4
	case isa.AVX2:
		widest = 2 + vectors%2 // avoids a last panel of one vector, which is slow
	}
	return EvenPart(vectors, widest, 1) * k.lanes
}

// TileRows returns the number of rows that are computed together on panels of that width.
func (k Kernels) TileRows(panel int) int { return tileRows[k.level][panel/k.lanes] }

// Multiply computes the product.
func (k Kernels) Multiply(p *Product) {
	if len(p.Rows) == 0 || p.Batch == 0 {
		return
	}
	if p.Depth == 0 {
		p.Segments = nil
	}
	p.bStart, p.vectors = 0, 0
	for p.cStart = 0; p.cStart < p.Columns; p.cStart += p.Panel {
		if width := min(p.Panel, p.Columns-p.cStart); width != p.vectors*k.lanes {
			p.vectors = CeilDiv(width, k.lanes)
			var height int
			height, p.stepping = k.tile(p, p.vectors)
			p.fillTail(height)
		}
		k.multiplyPanel(p)
		p.bStart += p.PanelStep
	}
}

// tile returns the shape of p's register tiles on a panel of that many vectors. Pairing doubles
// the sums, for which only AVX-512 has the registers.
func (k Kernels) tile(p *Product, vectors int) (height, stepping int) {
	height = tileRows[k.level][vectors]
	switch {
	case k.level == isa.AVX2 && vectors > 1 && p.AStep == 1 && p.BStep == vectors*k.lanes && p.Depth%Unrolling == 0:
		return height, unrolled
	case k.level != isa.AVX512 || vectors > 1:
	case p.AStep == 1 && p.Depth%2 == 0:
		return height, pairedDepth
	case p.AdjacentPairs:
		return 2 * height, pairedRows
	}
	return height, unpaired
}

// fillTail completes the last tile with copies of its rows. A kernel reads all of a
// tile's C before it writes any, so the copies just store the same values again.
func (p *Product) fillTail(height int) {
	if rest := p.Rows[len(p.Rows)-len(p.Rows)%height:]; len(rest) > 0 {
		for i := copy(p.tail[:], rest); i < height; i++ {
			p.tail[i] = p.tail[i-len(rest)]
		}
	}
}

func multiplyGo(p *Product) {
	for n := range p.Batch {
		a, b, c := n*p.ABatch, n*p.BBatch+p.bStart, p.C[n*p.CBatch+p.cStart:]
		for i := 0; i < len(p.Rows); i += 2 {
			upper, lower := p.Rows[i], p.Rows[min(i+1, len(p.Rows)-1)]
			u, l := p.sumPair(a+upper.A, a+lower.A, b)
			if p.Accumulate {
				u, l = u.plus(1, vectorAt(c, upper.C)), l.plus(1, vectorAt(c, lower.C))
			}
			u.store(c, upper.C)
			l.store(c, lower.C)
		}
	}
}

func (p *Product) sumPair(upper, lower, column int) (u, l vector) {
	as, bs, aStep, bStep := p.A, p.B, p.AStep, p.BStep
	for _, s := range p.Segments {
		a, b := s.A, s.B+column
		for range p.Depth {
			v := vectorAt(bs, b)
			u, l = u.plus(as[upper+a], v), l.plus(as[lower+a], v)
			a, b = a+aStep, b+bStep
		}
	}
	return u, l
}

// vector is a struct because the compiler keeps those in registers, unlike arrays.
type vector struct{ x, y, z, w float32 }

func vectorAt(data []float32, i int) vector {
	v := data[i : i+goLanes : len(data)]
	return vector{v[0], v[1], v[2], v[3]}
}

func (v vector) store(data []float32, i int) {
	*(*[goLanes]float32)(data[i:]) = [goLanes]float32{v.x, v.y, v.z, v.w}
}

func (v vector) plus(scale float32, u vector) vector {
	return vector{v.x + scale*u.x, v.y + scale*u.y, v.z + scale*u.z, v.w + scale*u.w}
}
