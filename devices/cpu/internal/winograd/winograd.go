// Package winograd holds the matrices of Winograd's F(4x4, 3x3) and F(2x2, 5x5). Both correlate
// a 6x6 tile d with a filter g in 36 multiplications, instead of 144 and 100:
//
//	y  = Output(Input(d) * Filter(g))
//	dg = FilterGradient(Input(d) * OutputGradient(dy))
//
// Each transform maps a square x to M x Mᵀ, and * multiplies element by element.
package winograd

import "math"

// The side of a transformed tile, and its elements.
const (
	Side   = 6
	Points = Side * Side
)

// Transform names a map. They are numbered from 0 up to Transforms.
type Transform int

// Input is the transform that both methods share.
const Input Transform = 0

// Transforms is the number of maps.
const Transforms = Transform(len(matrices))

// Method is the algorithm for one size of filter.
type Method struct {
	Kernel, Tile                                   int // the sides of g and y
	Filter, FilterGradient, OutputGradient, Output Transform
}

// For returns the method for square filters of that side, if there is one.
func For(kernel int) (Method, bool) {
	switch kernel {
	case 3:
		return Method{3, 4, 1, 2, 3, 4}, true
	case 5:
		return Method{5, 2, 5, 6, 7, 8}, true
	}
	return Method{}, false
}

// Matrix returns the rows of the transform's M, which the caller must not change.
func (t Transform) Matrix() [][]float32 { return matrices[t] }

var matrices = [...][][]float32{
	input,
	filter(3), transpose(filter(3)), output(4), transpose(output(4)),
	filter(5), transpose(filter(5)), output(2), transpose(output(2)),
}

// The interpolation points are 0, ±a, ±b and infinity. These are exact in binary and, being
// nearly reciprocal, amplify rounding errors less than the usual 1 and 2.
const (
	a, b   = 0.625, 1.5
	aa, bb = a * a, b * b
)

// input holds, for each point, the polynomial whose roots are the other finite points.
var input = [][]float32{
	{aa * bb, 0, -aa - bb, 0, 1, 0},
	{0, -a * bb, -bb, a, 1, 0},
	{0, a * bb, -bb, -a, 1, 0},
	{0, -b * aa, -aa, b, 1, 0},
	{0, b * aa, -aa, -b, 1, 0},
	{0, aa * bb, 0, -aa - bb, 0, 1},
}

// filter also divides by the value of each of input's polynomials at its own point.
func filter(side int) [][]float32 {
	const atZero, atA, atB = aa * bb, 2 * aa * (aa - bb), 2 * bb * (bb - aa)
	return evaluate(side, [...]float64{atZero, atA, atA, atB, atB})
}

func output(side int) [][]float32 { return evaluate(side, [...]float64{1, 1, 1, 1, 1}) }

// evaluate returns the matrix that evaluates a polynomial of so many terms at the points.
func evaluate(terms int, divisors [Side - 1]float64) (m [][]float32) {
	for i, point := range [...]float64{0, a, -a, b, -b} {
		row := make([]float32, terms)
		for power := range row {
			row[power] = float32(math.Pow(point, float64(power)) / divisors[i])
		}
		m = append(m, row)
	}
	infinity := make([]float32, terms)
	infinity[terms-1] = 1
	return append(m, infinity)
}

func transpose(m [][]float32) [][]float32 {
	t := make([][]float32, len(m[0]))
	for _, row := range m {
		for j, x := range row {
			t[j] = append(t[j], x)
		}
	}
	return t
}
