package initializer

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/trainhost/trainhost/internal/tensor"
)

func TestOrthogonalHasOrthogonalLinesOfLengthGain(t *testing.T) {
	for _, shape := range []tensor.Shape{{5, 5}, {3, 12}, {2, 3, 4}, {70, 140}} {
		got, err := Generate(Spec{"orthogonal", map[string]float64{"gain": 2}}, tensor.Type{DType: tensor.Float32, Shape: shape}, 1, "w")
		if err != nil {
			t.Fatal(err)
		}
		rows, columns := matrixOf(shape)
		var tall mat.Matrix = mat.NewDense(rows, columns, got.Float64s())
		if rows < columns {
			tall = tall.T()
		}
		var gram mat.Dense
		gram.Mul(tall.T(), tall)
		for i := range min(rows, columns) {
			gram.Set(i, i, gram.At(i, i)-4)
		}
		if off := mat.Norm(&gram, math.Inf(1)); off > 1e-5 {
			t.Errorf("%v: the products of its lines are off by %g", shape, off)
		}
	}
}

// LAPACK's own Q always starts with a negative number.
func TestOrthogonalPrefersNoSign(t *testing.T) {
	positive := 0
	for seed := range int64(100) {
		got, _ := Generate(Spec{Type: "orthogonal"}, tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{3, 3}}, seed, "w")
		if got.At(0) > 0 {
			positive++
		}
	}
	if positive < 35 || positive > 65 {
		t.Errorf("%d of 100 matrices start with a positive number", positive)
	}
}

func TestOrthogonalRefusesShapes(t *testing.T) {
	spec := Spec{Type: "orthogonal"}
	if spec.CheckShape(tensor.Shape{8}) == nil || spec.CheckShape(tensor.Shape{5000, 5000}) == nil {
		t.Error("a vector and a huge matrix must be refused")
	}
	if err := spec.CheckShape(tensor.Shape{2560, 4 * 2560}); err != nil {
		t.Error(err)
	}
}
