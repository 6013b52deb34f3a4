// Package winograd holds the matrices of Winograd's F(4x4, 3x3), which correlates a 6x6 tile d
// with a 3x3 filter g in 36 multiplications instead of 144:
//
//	y  = Output(Input(d) * Filter(g))
//	dg = FilterGradient(Input(d) * OutputGradient(dy))
//
// Each transform maps a square x to M x Mᵀ, and * multiplies element by element.
package winograd

// The sides of an output tile and of a transformed tile, and the elements of the latter.
const (
	Tile   = 4
	Side   = 6
	Points = Side * Side
)

// Transform names one of the five maps.
type Transform int

const (
	Input          Transform = iota // 6x6 to 6x6
	Filter                          // 3x3 to 6x6
	OutputGradient                  // 4x4 to 6x6
	Output                          // 6x6 to 4x4
	FilterGradient                  // 6x6 to 3x3
)

// The interpolation points are 0, ±a, ±b and infinity. These are exact in binary and, being
// nearly reciprocal, amplify rounding errors less than the usual 1 and 2.
const (
	a, b   = 0.625, 1.5
	aa, bb = a * a, b * b
	// The products of each point's distances to the other finite points.
	n0, na, nb = aa * bb, 2 * aa * (aa - bb), 2 * bb * (bb - aa)
)

var (
	input = [][]float32{
		{aa * bb, 0, -aa - bb, 0, 1, 0},
		{0, -a * bb, -bb, a, 1, 0},
		{0, a * bb, -bb, -a, 1, 0},
		{0, -b * aa, -aa, b, 1, 0},
		{0, b * aa, -aa, -b, 1, 0},
		{0, aa * bb, 0, -aa - bb, 0, 1},
	}
	filter = [][]float32{
		{1 / n0, 0, 0},
		{1 / na, a / na, aa / na},
		{1 / na, -a / na, aa / na},
		{1 / nb, b / nb, bb / nb},
		{1 / nb, -b / nb, bb / nb},
		{0, 0, 1},
	}
	output = [][]float32{
		{1, 1, 1, 1, 1, 0},
		{0, a, -a, b, -b, 0},
		{0, aa, aa, bb, bb, 0},
		{0, a * aa, -a * aa, b * bb, -b * bb, 1},
	}
	matrices = [...][][]float32{
		Input: input, Filter: filter, OutputGradient: transpose(output),
		Output: output, FilterGradient: transpose(filter),
	}
)

// Matrix returns the rows of the transform's M, which the caller must not change.
func (t Transform) Matrix() [][]float32 { return matrices[t] }

func transpose(m [][]float32) [][]float32 {
	t := make([][]float32, len(m[0]))
	for _, row := range m {
		for j, x := range row {
			t[j] = append(t[j], x)
		}
	}
	return t
}
