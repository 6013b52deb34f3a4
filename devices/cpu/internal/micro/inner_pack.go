package micro

import (
	"math"
	"slices"
)

// scaling is the argument of the kernels that measure and scale the rows of a tile, or the columns of a panel's left vector.
type scaling struct {
	src, dst     []float32
	stride       int // between the rows of src
	count, depth int
	height       int              // of the tile
	starts       [maxTileRows]int // of its rows in src

	squares [Line]float32 // their sums
	bits    [Line]uint32  // of all values, joined by or
	factors [Line]float32
	pairs   [Line]float32 // the signed sums of the scaled pairs' products
}

// PackTiles packs the rows of a, which are stride apart, for an InnerProduct. A tile takes HeadFloats and its rows.
func (k Kernels) PackTiles(packed, a []float32, stride, rows, depth int) {
	height, _ := k.InnerTile()
	s := scaling{stride: stride, depth: depth, height: height}
	for first := 0; first < rows; first += height {
		tile := packed[first/height*(HeadFloats+height*depth):][:HeadFloats+height*depth]
		s.src, s.dst, s.count = a[first*stride:], tile[HeadFloats:], min(height, rows-first)
		for i := range height { // rows past the last are that one, times 0
			s.starts[i], s.factors[i] = min(i, s.count-1)*stride, 0
		}
		k.measureRows(&s)
		head := headOf[tileHead](tile)
		*head = tileHead{}
		live, pairable := s.chooseFactors(&head.scales)
		k.scaleRows(&s)
		head.pairs, head.plain, head.nonNegative = s.pairs, !pairable, live != 0 && !s.hasNegative()
		for i := range height {
			if live>>i&1 == 0 {
				head.excused[i] = math.MaxUint16
			}
		}
		if live != 0 {
			head.required = math.MaxUint16
		}
	}
}

// ScalePanel prepares a panel for an InnerProduct. Its rows follow HeadFloats of room.
func (k Kernels) ScalePanel(panel []float32, depth int) {
	s := scaling{src: panel[HeadFloats:], stride: 2 * k.lanes, count: k.lanes, depth: depth}
	k.measureColumns(&s)
	head := headOf[panelHead](panel)
	live, pairable := s.chooseFactors(&head.scales)
	k.scaleColumns(&s)
	head.pairs, head.live, head.plain = s.pairs, live, !pairable || live == 0
	head.nonNegative = !s.hasNegative()
}

func (s *scaling) hasNegative() bool {
	return slices.ContainsFunc(s.bits[:s.count], func(bits uint32) bool { return bits>>31 == 1 })
}

// chooseFactors picks the powers of two that bring each mean square near 1, and stores their inverses in scales. It returns a bit for
// each row or column that is not all zeros, and whether all may be paired. Infinities, NaN and extreme sizes may not. Nor may
// a row that has only powers of two, such as a one-hot row: it selects or counts, and its results are expected to be exact.
func (s *scaling) chooseFactors(scales *[Line]float32) (live uint16, pairable bool) {
	const (
		bias, fractionBits = 127, 23
		farthest           = 55 // leaves the product of two scales far from the ends of float32's range
	)
	pairable = true
	share := 1 / float32(s.depth)
	for i := range s.count {
		exponent := (int(math.Float32bits(s.squares[i]*share)<<1>>(fractionBits+1)) - bias + 1) >> 1
		switch {
		case s.bits[i]<<1 == 0:
			s.factors[i], scales[i] = 1, 0
			continue
		case exponent < -farthest || exponent > farthest:
			exponent, pairable = 0, false
		case s.bits[i]&(1<<fractionBits-1) == 0:
			pairable = false
		}
		s.factors[i] = math.Float32frombits(uint32(bias-exponent) << fractionBits)
		scales[i] = math.Float32frombits(uint32(bias+exponent) << fractionBits)
		live |= 1 << i
	}
	return live, pairable
}

// measureGo measures count vectors that start apart from each other, and whose values are step apart.
func (s *scaling) measureGo(apart, step int) {
	for i := range s.count {
		s.squares[i], s.bits[i] = 0, 0
		for d := range s.depth {
			x := s.src[i*apart+d*step]
			s.squares[i] += x * x
			s.bits[i] |= math.Float32bits(x)
		}
	}
}

func (s *scaling) scaleRowsGo() {
	for i := range s.height {
		s.scaleGo(i, func(d int) (from, to *float32) {
			return &s.src[s.starts[i]+d], &s.dst[(d/InnerRun*s.height+i)*InnerRun+d%InnerRun]
		})
	}
}

func (s *scaling) scaleColumnsGo() {
	for j := range s.count {
		s.scaleGo(j, func(d int) (from, to *float32) { return &s.src[d*s.stride+j], &s.src[d*s.stride+j] })
	}
}

func (s *scaling) scaleGo(i int, at func(d int) (from, to *float32)) {
	scaled := func(d int) float32 {
		from, to := at(d)
		*to = *from * s.factors[i]
		return *to
	}
	s.pairs[i] = 0
	forPairs(s.depth, func(first, second int, sign float32) { s.pairs[i] += sign * scaled(first) * scaled(second) })
}
