package micro

import (
	"math"
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
)

// Winograd's inner product takes two terms with one multiplication:
//
//	a0*b0 + a1*b1 = (a0 + b1)*(a1 + b0) - a0*a1 - b0*b1
//
// The sums of a0*a1 and of b0*b1 belong to a row and to a column, so they are taken once, in packing (inner_pack.go). That trades a
// multiplication for two additions, which is a gain where adders work beside the multipliers. A tile is two vectors wide, and
// only its left one is computed this way, which keeps both kinds of unit busy. Every other pair takes (a0 - b1)*(a1 - b0) and is
// subtracted, so that the unwanted products cancel even where all values are positive.
//
// The rounding error follows the lengths of the row and the column, where a plain sum's follows its terms. The two agree unless large
// values meet zeros, as a mask's do. So rows and columns are scaled to one size, exactly, and a tile is computed again, plainly, if
// one of its rows or columns has only small results, or if any result is so tiny that it may be all error. Values without a negative one,
// such as probabilities or a spectrum, are multiplied plainly from the start: nothing cancels in their sums, so even the smallest result
// is accurate, and its logarithm may be taken.

// InnerRun is what the depth of an InnerProduct is a multiple of. A step of a run is paired with the one half a run later.
const InnerRun = 16

// These are shares of a typical result. smallResult bounds how far the error of a row or a column can exceed a plain sum's.
// tinyResult is some hundred times the error, and one in 20,000 results falls below it by chance.
const smallResult, tinyResult = 1. / 64, 1. / (1 << 14)

// InnerProduct describes C = Addend + A·B for one panel.
type InnerProduct struct {
	A, B                  []float32 // from PackTiles and ScalePanel
	C, Addend             []float32 // Addend may be C, or empty for zeros
	CStride, AddendStride int
	Rows, Depth           int

	Plain  bool // multiply every term
	Redone int  // counts the tiles that were computed twice

	small, tiny float32
	upcoming    rowStream
}

// tileHead starts a packed tile. The runs follow, each with InnerRun values of every row.
type tileHead struct {
	scales, pairs [maxTileRows]float32 // the scale of a row of zeros is 0
	excused       [maxTileRows]uint16  // all ones for a row of zeros
	required      uint16               // all ones, unless all rows are zeros
	plain         bool
	nonNegative   bool
	_             [28]byte
}

// panelHead starts a packed panel, and describes its left vector. The panel's rows follow.
type panelHead struct {
	scales, pairs [Line]float32
	live          uint16 // a bit for each column that is not all zeros
	plain         bool
	nonNegative   bool
	_             [60]byte
}

// HeadFloats is the size of a tile's head, and of a panel's.
const HeadFloats = 3 * Line

func headOf[Head tileHead | panelHead](packed []float32) *Head {
	return (*Head)(unsafe.Pointer((*[HeadFloats]float32)(packed)))
}

// InnerTile returns the size of an InnerProduct's tiles. A panel is as wide.
func (k Kernels) InnerTile() (rows, columns int) {
	if k.level == isa.AVX512 {
		return 12, 2 * k.lanes
	}
	return 5, 2 * k.lanes
}

// PrefetchRows is as that of a Product. Each tile is a step.
func (p *InnerProduct) PrefetchRows(m Matrix, rows, columns, steps int) {
	p.upcoming = newRowStream(m, rows, columns, steps)
}

var zeros [2 * Line]float32

// MultiplyInner computes the product, which has rows and depth.
func (k Kernels) MultiplyInner(p *InnerProduct) {
	if len(p.Addend) == 0 {
		p.Addend, p.AddendStride = zeros[:], 0
	}
	typical := float32(math.Sqrt(float64(p.Depth)))
	p.small, p.tiny = typical*smallResult, typical*tinyResult
	wasPlain := p.Plain
	p.Plain = p.Plain || k.meetsNoNegative(p)
	k.multiplyInner(p)
	p.Plain = wasPlain
}

// meetsNoNegative reports whether neither the panel nor one of the tiles has a negative value.
func (k Kernels) meetsNoNegative(p *InnerProduct) bool {
	if !headOf[panelHead](p.B).nonNegative {
		return false
	}
	height, _ := k.InnerTile()
	for tile := range CeilDiv(p.Rows, height) {
		if headOf[tileHead](p.A[tile*(HeadFloats+height*p.Depth):]).nonNegative {
			return true
		}
	}
	return false
}

func (k Kernels) multiplyInnerGo(p *InnerProduct) {
	height, width := k.InnerTile()
	panel := headOf[panelHead](p.B)
	for first := 0; first < p.Rows; first += height {
		packed := p.A[first/height*(HeadFloats+height*p.Depth):]
		tile := innerTile{
			tileHead: headOf[tileHead](packed), a: packed[HeadFloats:], b: p.B[HeadFloats:], height: height, lanes: k.lanes, depth: p.Depth,
		}
		tile.sumPlainly(k.lanes)
		if p.Plain || panel.plain || tile.plain {
			tile.sumPlainly(0)
		} else if tile.sumPairs(panel); !tile.isAccurate(panel, p.small, p.tiny) {
			tile.sumPlainly(0)
			p.Redone++
		}
		for i := range min(height, p.Rows-first) {
			for j := range width {
				scale := tile.scales[i]
				if j < k.lanes {
					scale *= panel.scales[j]
				}
				p.C[(first+i)*p.CStride+j] = p.Addend[(first+i)*p.AddendStride+j] + scale*tile.sums[i][j]
			}
		}
	}
}

// innerTile is the state of the plain Go twin.
type innerTile struct {
	*tileHead
	a, b                 []float32
	height, lanes, depth int
	sums                 [maxTileRows][2 * Line]float32
}

func (t *innerTile) terms(i, j, d int) (a, b float32) {
	return t.a[(d/InnerRun*t.height+i)*InnerRun+d%InnerRun], t.b[d*2*t.lanes+j]
}

// sumPlainly computes the vector that starts at a column.
func (t *innerTile) sumPlainly(column int) {
	for i := range t.height {
		for j := column; j < column+t.lanes; j++ {
			t.sums[i][j] = 0
			for d := range t.depth {
				a, b := t.terms(i, j, d)
				t.sums[i][j] += a * b
			}
		}
	}
}

func (t *innerTile) sumPairs(panel *panelHead) {
	for i := range t.height {
		for j := range t.lanes {
			var sum float32
			forPairs(t.depth, func(first, second int, sign float32) {
				a0, b0 := t.terms(i, j, first)
				a1, b1 := t.terms(i, j, second)
				sum += sign * (a0 + sign*b1) * (a1 + sign*b0)
			})
			t.sums[i][j] = sum - t.pairs[i] - panel.pairs[j]
		}
	}
}

// isAccurate reports whether each row and each column has a result that is not small, and none that is tiny.
// Those of zeros are exact anyway.
func (t *innerTile) isAccurate(panel *panelHead, small, tiny float32) bool {
	var columns uint16
	for i := range t.height {
		large := t.atLeast(i, small)
		if large|t.excused[i] == 0 || panel.live&^(t.atLeast(i, tiny)|t.excused[i]) != 0 {
			return false
		}
		columns |= large
	}
	return t.required&panel.live&^columns == 0
}

// atLeast returns a bit for each of a row's paired sums that has that size.
func (t *innerTile) atLeast(i int, size float32) (columns uint16) {
	for j, sum := range t.sums[i][:t.lanes] {
		if max(sum, -sum) >= size {
			columns |= 1 << j
		}
	}
	return columns
}

func forPairs(depth int, visit func(first, second int, sign float32)) {
	for run := 0; run < depth; run += InnerRun {
		for d := range InnerRun / 2 {
			visit(run+d, run+d+InnerRun/2, float32(1-d%2*2))
		}
	}
}
