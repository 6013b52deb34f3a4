package graphtest

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// dominant is an input of matrices with small elements around the diagonal 1, 2, 3, ... They are far from singular, their
// eigenvalues and singular values lie well apart, and each vector has one largest element. The square ones can be symmetric.
func dominant(symmetric bool, dims ...int) input {
	return func(c *Case, dtype tensor.DType) *graph.Value {
		t := tensor.New(dtype, dims)
		rows, columns := dims[len(dims)-2], dims[len(dims)-1]
		for at := range t.Shape.Size() {
			row, column := at/columns%rows, at%columns
			x := 0.6*c.Rand.Float64() - 0.3
			switch {
			case row == column:
				x = float64(row + 1)
			case symmetric && row > column:
				x = t.At(at - (row-column)*(columns-1))
			}
			t.Set(at, x)
		}
		return c.Fed(t)
	}
}

func linalgSamples() (samples []Sample) {
	symmetric := func(dims ...int) input { return dominant(true, dims...) }
	general := func(dims ...int) input { return dominant(false, dims...) }
	for _, op := range []string{"eigh", "cholesky"} {
		samples = append(samples,
			sample(op, floats, nil, symmetric(3, 3)), sample(op, single, nil, symmetric(2, 4, 4)), sample(op, single, nil, symmetric(1, 1)),
			sample(op, single, nil, symmetric(0, 3, 3)), sample(op, single, nil, symmetric(2, 0, 0)))
	}
	for _, op := range []string{"qr", "svd"} {
		samples = append(samples,
			sample(op, floats, nil, general(3, 3)), sample(op, floats, nil, general(2, 5, 3)), sample(op, floats, nil, general(2, 2, 4)),
			sample(op, single, nil, general(4, 1)), sample(op, single, nil, general(1, 3)),
			sample(op, single, nil, general(0, 3, 2)), sample(op, single, nil, general(0, 3)), sample(op, single, nil, general(3, 0)))
	}
	return append(samples,
		sample("solve", floats, nil, general(3, 3), random(3, 2)),
		sample("solve", floats, nil, general(2, 4, 4), random(4)),
		sample("solve", single, nil, general(2, 1, 3, 3), random(3, 3, 2)),
		sample("solve", single, nil, general(1, 1), random(1)),
		sample("solve", single, nil, general(3, 3), random(0, 3, 1)),
		sample("solve", single, nil, general(3, 3), random(3, 0)))
}

func einsumSamples() []Sample {
	einsum := func(equation string, dtypes []tensor.DType, inputs ...input) Sample {
		return sample("einsum", dtypes, attrs{"equation": equation}, inputs...)
	}
	return []Sample{
		einsum("bqhd,bkhd->bhqk", floats, random(2, 3, 2, 4), random(2, 2, 2, 4)),
		einsum("...ji,...kj", single, random(2, 1, 3, 2), random(3, 4, 3)),
		einsum("bi,oij,bj->bo", single, random(3, 2), random(2, 2, 4), random(3, 4)),
		einsum("iij,k->kj", floats, random(3, 3, 2), random(4)),
		einsum("i,i,->", single, random(5), random(5), random()),
		einsum("bi,ij->bj", single, random(0, 3), random(3, 2)),
		einsum("bi,bj->ij", single, random(0, 3), random(0, 2)),
	}
}
