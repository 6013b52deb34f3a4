// Package winograd holds the matrices of Winograd's F(4x4, 3x3), F(5x5, 3x3) and F(4x4, 5x5). They correlate a 6x6,
// 7x7 or 8x8 tile d with a filter g in 36, 49 or 64 multiplications, instead of 144, 225 or 400:
//
//	y  = Output(Input(d) * Filter(g))
//	dg = FilterGradient(Input(d) * OutputGradient(dy))
//
// Each transform maps a square x to M x Mᵀ, and * multiplies element by element.
package winograd

import (
	"math"
	"slices"
)

// MaxSide is that of the largest transformed tile.
const MaxSide = 8

// Transform names a map. They are numbered from 0 up to Transforms.
type Transform int

// Transforms is the number of maps.
const Transforms Transform = 15

// Method is the algorithm for one size of filter and of tile.
type Method struct {
	Kernel, Tile, Side                                    int // the sides of g, y and d
	Input, Filter, FilterGradient, OutputGradient, Output Transform
}

// Points returns the number of elements in a transformed tile.
func (m Method) Points() int { return m.Side * m.Side }

// For returns the methods for square filters of that side, the most accurate first.
func For(kernel int) []Method {
	switch kernel {
	case 3:
		return []Method{{3, 4, 6, 0, 1, 2, 3, 4}, {3, 5, 7, 5, 6, 7, 8, 9}}
	case 5:
		return []Method{{5, 4, 8, 10, 11, 12, 13, 14}}
	}
	return nil
}

// FirstPair returns where the opposite pairs start among so many points. An even number has the point 0 before them.
func FirstPair(points int) int { return 1 - points%2 }

// Matrix returns the rows of the transform's M, which the caller must not change. Of the rows or
// columns that stand for points, the last is for infinity, and those from FirstPair on are in opposite pairs.
func (t Transform) Matrix() [][]float32 { return matrices[t] }

// These points are exact in binary and, being nearly reciprocal, amplify rounding errors the least.
var matrices = slices.Concat(
	transforms(3, []float64{0, 0.625, -0.625, 1.5, -1.5}),
	transforms(3, []float64{0.25, -0.25, 0.875, -0.875, 1.75, -1.75}),
	transforms(5, []float64{0, 0.5, -0.5, 1, -1, 2, -2}),
)

// transforms returns a method's matrices in the order of its fields, from its finite interpolation points.
func transforms(kernel int, points []float64) [][][]float32 {
	var input, filter, output [][]float32
	tile := len(points) + 2 - kernel
	for i, point := range points {
		others := slices.Delete(slices.Clone(points), i, i+1)
		divisor := 1.0
		for _, other := range others {
			divisor *= point - other
		}
		row := append(withRoots(others), 0)
		if len(others)%2 == 1 && point < 0 { // so that the rows of a pair differ only in their odd parts
			divisor = -divisor
			for j := range row {
				row[j] = -row[j]
			}
		}
		input = append(input, row)
		filter, output = append(filter, powers(point, kernel, divisor)), append(output, powers(point, tile, 1))
	}
	infinity := func(terms int) []float32 { return append(make([]float32, terms-1), 1) }
	input, filter, output = append(input, withRoots(points)), append(filter, infinity(kernel)), append(output, infinity(tile))
	return [][][]float32{input, filter, transpose(filter), output, transpose(output)}
}

// withRoots returns the coefficients, lowest first, of the product of x - root.
func withRoots(roots []float64) []float32 {
	product := []float32{1}
	for _, root := range roots {
		product = slices.Insert(product, 0, 0)
		for i := range len(product) - 1 {
			product[i] -= float32(root) * product[i+1]
		}
	}
	return product
}

func powers(point float64, terms int, divisor float64) []float32 {
	row := make([]float32, terms)
	for power := range row {
		row[power] = float32(math.Pow(point, float64(power)) / divisor)
	}
	return row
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
