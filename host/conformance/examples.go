package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// What an input gets where its description is silent.
const (
	defaultFeatures = 6
	defaultBound    = 2
	largeBound      = 1000
)

const inputPrefix = "input "

func inputName(i int) string { return fmt.Sprint(inputPrefix, i) }

// span is the range of an input's values.
type span struct {
	// Examples lie from low to high. least and most are the declared bounds, or infinite.
	low, high, least, most float64
	isInt                  bool
}

func (s *subject) spanOf(i int) span {
	input := s.inputs[i]
	of := span{low: -defaultBound, high: defaultBound, least: math.Inf(-1), most: math.Inf(1), isInt: input.DType == "int"}
	if of.isInt {
		of.low = 0
		if predictions := s.rowShape(0); !s.is(abi.KindLayer) && len(predictions) > 0 {
			of.high = float64(predictions[len(predictions)-1] - 1)
		}
	}
	if input.Min != nil {
		of.least = *input.Min
		of.high = max(of.high, of.least+(of.high-of.low)/2)
		of.low = of.least
	}
	if input.Max != nil {
		of.most = *input.Max
		of.high = of.most
		of.low = min(of.low, of.most)
	}
	if of.isInt {
		of.low, of.high = math.Ceil(of.low), math.Floor(of.high)
	}
	return of
}

// at maps a number from [0, 1) evenly to the examples' range.
func (of span) at(u float64) float64 {
	if of.isInt {
		return math.Floor(between(of.low, of.high+1)(u))
	}
	return between(of.low, of.high)(u)
}

// limit keeps x a little inside the declared bounds.
func (of span) limit(x float64) float64 {
	margin := (of.high - of.low) / 100
	return min(max(x, of.least+margin), of.most-margin)
}

// rowShape is an input's example. Without one it is the first input's, less the classes if it holds class numbers.
func (s *subject) rowShape(i int) tensor.Shape {
	input := s.inputs[i]
	switch {
	case input.Shape != nil:
		shape := make(tensor.Shape, len(input.Shape))
		for axis, length := range input.Shape {
			shape[axis] = int(length)
		}
		return shape
	case i == 0:
		return tensor.Shape{defaultFeatures}
	}
	first := s.rowShape(0)
	if input.DType == "int" && !s.is(abi.KindLayer) && s.inputs[0].DType != "int" && len(first) > 0 {
		return first[:len(first)-1]
	}
	return first
}

func (s *subject) inputType(i, rows int) tensor.Type {
	of := tensor.Type{DType: tensor.Float32, Shape: slices.Concat(tensor.Shape{rows}, s.rowShape(i))}
	if s.spanOf(i).isInt {
		of.DType = tensor.Int32
	}
	return of
}

func (r *rig) feedInput(rec *recording, i int) *graph.Value {
	rec.feeds[inputName(i)] = func(b batch) *tensor.Tensor { return r.example(i, b) }
	return rec.Input(inputName(i), r.inputType(i, rec.Rows()), true)
}

// example returns a batch's rows of input i.
func (s *subject) example(i int, b batch) *tensor.Tensor {
	of := s.spanOf(i)
	if b.large && !of.isInt && s.inputs[i].Min == nil && s.inputs[i].Max == nil {
		of.low, of.high = -largeBound, largeBound
	}
	values := b.draw(inputName(i), s.inputType(i, b.rows), 0, of.at)
	if s.is(abi.KindArchitecture) {
		s.replacePadID(values)
	}
	if s.definite && holdsSquareMatrices(values.Type()) {
		makeDefinite(values, max(-of.low, of.high))
	}
	for at, x := range values.Float64s() {
		if b.distortion != nil {
			values.Set(at, b.distortion.apply(i, of, at, x))
		} else if b.rounded && !of.isInt {
			values.Set(at, min(max(tensor.BFloat16.Convert(x), of.least), of.most))
		}
	}
	return values
}

func (s *subject) takesSquareMatrices() bool {
	for i := range s.inputs {
		if holdsSquareMatrices(s.inputType(i, usualRows)) {
			return true
		}
	}
	return false
}

// mirror adds each matrix's transpose to it.
func mirror(matrices []float64, side int) {
	for matrix := range slices.Chunk(matrices, side*side) {
		for row := range side {
			for column := range row + 1 {
				sum := matrix[row*side+column] + matrix[column*side+row]
				matrix[row*side+column] = sum
				matrix[column*side+row] = sum
			}
		}
	}
}

func holdsSquareMatrices(of tensor.Type) bool {
	rank := len(of.Shape)
	return of.DType.IsFloat() && rank >= 3 && of.Shape[rank-1] == of.Shape[rank-2]
}

// makeDefinite makes each matrix symmetric, with a diagonal that outweighs the rest of its row. No element exceeds bound at first.
func makeDefinite(matrices *tensor.Tensor, bound float64) {
	n := matrices.Shape[len(matrices.Shape)-1]
	for first := 0; first < matrices.Shape.Size(); first += n * n {
		for row := range n {
			for column := range row {
				x := matrices.At(first+row*n+column) / float64(2*n)
				matrices.Set(first+row*n+column, x)
				matrices.Set(first+column*n+row, x)
			}
			diagonal := first + row*n + row
			matrices.Set(diagonal, 0.75*bound+matrices.At(diagonal)/4)
		}
	}
}
