package graph_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func square(c *graphtest.Case, elements ...float64) *graph.Value {
	side := int(math.Sqrt(float64(len(elements))))
	return c.Values(f32, shape{side, side}, elements...)
}

func einsum(c *graphtest.Case, equation string, operands ...*graph.Value) *graph.Value {
	return c.Call("einsum", attrs{"equation": equation}, operands...)
}

func identity(c *graphtest.Case, side int) *graph.Value {
	return c.Call("one_hot", attrs{"depth": side}, c.Call("iota", attrs{"length": side}))
}

// runError returns the error of computing values.
func runError(t *testing.T, c *graphtest.Case, values ...*graph.Value) error {
	t.Helper()
	must(t, c.Err())
	g, err := graph.Extract(values...)
	must(t, err)
	it := c.Interpreter()
	it.Start(g)
	return it.Run(t.Context(), g.Nodes)
}

func TestLinearAlgebraFollowsItsConventions(t *testing.T) {
	c := graphtest.NewCase(1)
	h := math.Sqrt(0.5)
	for name, test := range map[string]struct {
		results []*graph.Value
		want    [][]float64
	}{
		"eigh":     {c.Calls("eigh", nil, square(c, 2, 1, 1, 2)), [][]float64{{1, 3}, {h, h, -h, h}}},
		"svd":      {c.Calls("svd", nil, square(c, 0, -2, -3, 0)), [][]float64{{0, 1, 1, 0}, {3, 2}, {-1, 0, 0, -1}}},
		"qr":       {c.Calls("qr", nil, square(c, 3, 0, 4, -5)), [][]float64{{0.6, 0.8, 0.8, -0.6}, {5, -4, 0, 3}}},
		"cholesky": {c.Calls("cholesky", nil, square(c, 4, -2, -2, 10)), [][]float64{{2, 0, -1, 3}}},
		"solve":    {c.Calls("solve", nil, square(c, 0, 2, 4, 0), vector(c, 6, 4)), [][]float64{{1, 3}}},
		"solve, badly scaled": {
			c.Calls("solve", nil, square(c, 0x1p-90, 0x1p-90, 0x1p90, -0x1p90), vector(c, 0x1p-88, 0x1p91)), [][]float64{{3, 1}},
		},
		"eigh of zeros": {c.Calls("eigh", nil, square(c, 0, 0, 0, 0)), [][]float64{{0, 0}, {1, 0, 0, 1}}},
	} {
		t.Run(name, func(t *testing.T) { equalValues(t, evaluate(t, c, test.results...), test.want) })
	}
}

// The shapes reach LAPACK's blocked paths, and those for much longer than wide.
func TestFactorsMultiplyToTheirMatrix(t *testing.T) {
	for _, dims := range []shape{{32, 32}, {40, 33}, {33, 40}, {200, 3}, {3, 200}, {90, 34}, {34, 90}, {131, 131}} {
		c := graphtest.NewCase(1)
		x := c.Random(f32, dims...)
		eye := identity(c, min(dims[0], dims[1]))
		gram := einsum(c, "ik,jk->ij", x, x)
		definite := c.Add(gram, identity(c, dims[0]))
		svd, qr, eigh, l := c.Calls("svd", nil, x), c.Calls("qr", nil, x), c.Calls("eigh", nil, gram), c.Op("cholesky", definite)
		pairs := map[string][]*graph.Value{
			"svd":      {einsum(c, "ik,k,kj->ij", svd...), x},
			"u":        {einsum(c, "ki,kj->ij", svd[0], svd[0]), eye},
			"qr":       {einsum(c, "ik,kj->ij", qr...), x},
			"q":        {einsum(c, "ki,kj->ij", qr[0], qr[0]), eye},
			"eigh":     {einsum(c, "ik,k,jk->ij", eigh[1], eigh[0], eigh[1]), gram},
			"cholesky": {einsum(c, "ik,jk->ij", l, l), definite},
			"solve":    {einsum(c, "ik,kj->ij", definite, c.Op("solve", definite, x)), x},
		}
		for name, pair := range pairs {
			worst := evaluate(t, c, c.Op("max", c.Op("abs", c.Sub(pair[0], pair[1]))))[0][0]
			if !(worst < 1e-9) {
				t.Errorf("%s of %v is off by %g", name, dims, worst)
			}
		}
	}
}

func TestAMatrixThatDoesNotSuitIsAnError(t *testing.T) {
	c := graphtest.NewCase(1)
	c.Origin = graph.Origin{Scope: "white", Component: "mine (my.wasm)"}
	flat := square(c, 1, 0, 2, 0)
	for want, y := range map[string]*graph.Value{
		"eigh: the matrix is not symmetric: element [0, 1] is 2, but [1, 0] is 3; average it with its transpose if that is meant": c.Op(
			"eigh", square(c, 1, 2, 3, 4)),
		"cholesky: the matrix is not symmetric: element [0, 1] is 1, but [1, 0] is 0; average it with its transpose if that is meant": c.Op(
			"cholesky", square(c, 1000, 1, 0, 1)),
		"cholesky: matrix 2 of 2 is not positive definite; if it should be, add a small multiple of the identity": c.Op(
			"cholesky", c.Values(f32, shape{2, 2, 2}, 2, 1, 1, 2, 1, 2, 2, 1)),
		"solve: the matrix is singular; add a small multiple of the identity, or use svd": c.Op(
			"solve", square(c, 1, 2, 3, 4, 5, 6, 7, 8, 9), vector(c, 1, 0, 0)),
		"the gradient of qr: the matrix is singular; add a small multiple of the identity, or use svd": gradientOfSum(
			t, c, c.Op("qr", flat), flat),
	} {
		mustSay(t, runError(t, c, y), `in "white", mine (my.wasm): `+want)
	}
}

func TestRoundingDoesNotMakeAMatrixAsymmetric(t *testing.T) {
	c := graphtest.NewCase(1)
	g, weights := c.Random(f32, 20, 30), c.Uniform(f32, shape{30}, 0, 100)
	for _, dtype := range []tensor.DType{f32, tensor.Float16, tensor.BFloat16} {
		// The two triangles round differently, since only the left factor is scaled.
		scaled := c.Cast(c.Mul(g, weights), dtype)
		gram := einsum(c, "ik,jk->ij", scaled, c.Cast(g, dtype))
		must(t, runError(t, c, c.Op("eigh", gram), c.Op("eigh", c.Cast(gram, f32))))
	}
}

func TestShapesThatLinearAlgebraRefuses(t *testing.T) {
	c := graphtest.NewCase(1)
	zeros := func(dims ...int) *graph.Value { return c.Fill(tensor.Type{DType: f32, Shape: dims}, 0) }
	for _, test := range []struct {
		op   string
		in   []*graph.Value
		want string
	}{
		{"eigh", list(zeros(2, 3)), "eigh(float32[2, 3]): the matrix must be square, not 2 by 3"},
		{"qr", list(zeros(3)), "qr(float32[3]): a matrix needs at least 2 axes"},
		{"cholesky", list(c.Random(tensor.Int32, 1, 1)), "cholesky(int32[1, 1]): it needs floating-point values, not int32; cast first"},
		{"svd", list(zeros(2049, 2048)), "svd(float32[2049, 2048]): a matrix of 2049 by 2048 is too large: " +
			"the limit is the work of 2048 by 2048; split it into blocks"},
		{"solve", list(zeros(5, 3, 3), zeros(5, 3)), "solve(float32[5, 3, 3], float32[5, 3]): a has 3 rows but b has 5; " +
			"give a batch of vectors a last axis of length 1"},
	} {
		_, err := c.Apply(graph.Lookup(test.op), test.in, nil)
		mustSay(t, err, test.want)
	}
}

func TestAMatrixThatIsNotFiniteGivesNaNAlone(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Values(f32, shape{2, 2, 2}, 1, math.Inf(1), 0, 1, 2, 1, 1, 2)
	for _, op := range []string{"eigh", "svd", "qr", "cholesky", "solve"} {
		in := slices.Repeat(list(x), len(graph.Lookup(op).Inputs))
		for _, result := range evaluate(t, c, c.Calls(op, nil, in...)...) {
			for i, element := range result {
				if math.IsNaN(element) != (i < len(result)/2) {
					t.Fatalf("%s gives %v", op, result)
				}
			}
		}
	}
}

func TestGradientsStayFiniteAtRepeatedValues(t *testing.T) {
	c := graphtest.NewCase(1)
	for name, x := range map[string]*graph.Value{
		"identity": square(c, 1, 0, 0, 1),
		"zeros":    square(c, 0, 0, 0, 0),
		"rank one": square(c, 1, 2, 3, 2, 4, 6, 3, 6, 9),
		"tall":     c.Values(f32, shape{4, 3}, 1),
		"wide":     c.Values(f32, shape{3, 4}, 1),
	} {
		results := c.Calls("svd", nil, x)
		if x.Shape[0] == x.Shape[1] {
			results = append(results, c.Calls("eigh", nil, x)...)
		}
		first := gradientOfSum(t, c, c.Loss(results...), x)
		second := gradientOfSum(t, c, c.Loss(first), x)
		got := slices.Concat(evaluate(t, c, first, second)...)
		if slices.ContainsFunc(got, func(x float64) bool { return !(math.Abs(x) < 100) }) {
			t.Errorf("%s: the gradients are %v", name, got)
		}
	}
}

// At the identity the true gradient is [2 8; 8 8]. docs/ops.md says which part of it is left.
func TestAMatrixFunctionLosesOnlyTheTermsBetweenEqualEigenvalues(t *testing.T) {
	for name, test := range map[string]struct{ x, want []float64 }{
		"equal":    {[]float64{1, 0, 0, 1}, []float64{2, 0, 0, 8}},
		"distinct": {[]float64{1, 0, 0, 2}, []float64{2, 12, 12, 16}},
	} {
		t.Run(name, func(t *testing.T) {
			c := graphtest.NewCase(1)
			x := square(c, test.x...)
			eigh := c.Calls("eigh", nil, x)
			squared := einsum(c, "ik,k,jk->ij", eigh[1], c.Mul(eigh[0], eigh[0]), eigh[1])
			y := c.Mul(squared, square(c, 1, 2, 6, 4))
			equalValues(t, evaluate(t, c, gradientOfSum(t, c, y, x)), [][]float64{test.want})
		})
	}
}

func TestTheNearestOrthogonalMatrixHasItsTrueGradientAtRepeatedValues(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Values(f32, shape{3, 2}, 2, 0, 0, 2, 0, 0)
	svd := c.Calls("svd", nil, x)
	y := c.Mul(c.Op("matmul", svd[0], svd[2]), c.Values(f32, x.Shape, 1, 2, 6, 4, 5, 6))
	equalValues(t, evaluate(t, c, gradientOfSum(t, c, y, x)), [][]float64{{0, -1, 1, 0, 2.5, 3}})
}
