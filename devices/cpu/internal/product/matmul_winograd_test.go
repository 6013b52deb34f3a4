package product

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// winogradPlan takes the method whether or not it pays. It needs no instruction of its own, so any machine can test it.
func winogradPlan(t *testing.T, g MatMulGeometry, level isa.Level, threads int) Plan {
	t.Helper()
	plan, err := newMatMul(g, level, threads, func(*MatMulGeometry, micro.Kernels) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(plan.Name(), "winograd") {
		t.Fatalf("%+v takes %s", g, plan.Name())
	}
	return plan
}

func TestWinogradsInnerProductAgainstReference(t *testing.T) {
	f32, f16, bf16 := tensor.Float32, tensor.Float16, tensor.BFloat16
	for i, g := range []MatMulGeometry{
		{DType: f32, M: 60, N: 256, K: 304, Bias: true},
		{DType: f32, M: 119, N: 253, K: 127, TransposeB: true, Accumulate: true},
		{DType: f32, M: 59, N: 254, K: 300, TransposeA: true, Bias: true, Accumulate: true},
		{DType: f32, MShards: []int{59, 0, 60}, N: 255, K: 128, BType: bf16, Bias: true},
		{DType: f32, KShards: []int{127, 0, 128}, M: 120, N: 256, TransposeA: true},
		{DType: bf16, M: 60, N: 607, K: 96, BType: f32, TransposeB: true},
		{DType: f16, M: 60, N: 256, K: 128, AType: f32, Accumulate: true, Batch: 2},
		{DType: f32, M: 540, N: 160, K: 96, AType: f16},
	} {
		g.Batch = max(g.Batch, 1)
		t.Run(fmt.Sprintf("%+v", g), func(t *testing.T) {
			threads := 1 + i%3
			pool := parallel.NewPool(threads)
			defer pool.Close()
			c := newMatMulCase(rand.New(rand.NewPCG(uint64(i), 0)), g, 16)
			want := referenceMatMul(g, c)
			for _, level := range isa.Available() {
				if hasInnerAssembly(level) || i < 2 { // the plain twin is slow
					c.Check(t, pool, winogradPlan(t, g, level, threads), want, 2e-6)
				}
			}
		})
	}
}

func TestOnlyLargeProductsOnCoresWithSplitAddersTakeWinogradsInnerProduct(t *testing.T) {
	for _, c := range []struct {
		m, n, k  int
		features isa.Features
		want     bool
	}{
		{512, 1024, 512, isa.SplitAdders, true}, {512, 1024, 512, 0, false},
		{16, 1024, 512, isa.SplitAdders, false}, {512, 32, 512, isa.SplitAdders, false}, {512, 1024, 20, isa.SplitAdders, false},
	} {
		g := MatMulGeometry{DType: tensor.Float32, Batch: 1, M: c.m, N: c.n, K: c.k, Features: c.features}
		for _, level := range []isa.Level{isa.AVX2, isa.AVX512} {
			if plan, err := NewMatMul(g, level, 2); err != nil || strings.Contains(plan.Name(), "winograd") != c.want {
				t.Errorf("%v: %+v takes the other way, or fails with %v", level, c, err)
			}
		}
	}
}

func hasInnerAssembly(level isa.Level) bool { return level == isa.AVX2 || level == isa.AVX512 }

// These are too large for the reference, so the plain product stands in for it.
func TestWinogradsInnerProductInSeveralRounds(t *testing.T) {
	pool := parallel.NewPool(3)
	defer pool.Close()
	for _, g := range []MatMulGeometry{
		{MShards: []int{300, 241}, N: 159, K: 2600, Bias: true}, // two rounds of K, with sums that last
		{M: 5300, N: 128, K: 256, Accumulate: true},             // two rounds of rows
	} {
		g.DType, g.Batch = tensor.Float32, 1
		level := isa.Available()[len(isa.Available())-1]
		if !hasInnerAssembly(level) {
			t.Skip("the plain twin is too slow")
		}
		c := newMatMulCase(rand.New(rand.NewPCG(1, 0)), g, 16)
		plain, err := NewMatMul(g, level, pool.Threads())
		if err != nil {
			t.Fatal(err)
		}
		if err := plain.Run(pool, c.Out.Buffers, c.A.Buffers, c.B.Buffers, c.Bias.Buffers[0], make([]byte, plain.ScratchBytes())); err != nil {
			t.Fatal(err)
		}
		var want [][]float64
		for _, out := range c.Out.Buffers {
			want = append(want, (&tensor.Tensor{DType: g.DType, Shape: tensor.Shape{len(out) / 4}, Data: out}).Float64s())
		}
		plan := winogradPlan(t, g, level, pool.Threads())
		if w := plan.(*matmulPlan).job.winograd; w.roundBands >= len(w.bands) && w.roundInners >= len(w.inners) {
			t.Fatalf("%+v takes one round", g)
		}
		c.Check(t, pool, plan, want, 2e-6)
	}
}

// Each case changes normal values of a[i, k] and b[k, j] to some on which the bare method fails.
func TestWinogradsInnerProductIsAsAccurateAsASumOfTerms(t *testing.T) {
	const m, n, k = 60, 256, 128
	type change func(x float64, outer, inner int) float64
	same := func(x float64, _, _ int) float64 { return x }
	where := func(test func(outer, inner int) bool, value float64) change {
		return func(x float64, outer, inner int) float64 {
			if test(outer, inner) {
				return value
			}
			return x
		}
	}
	times := func(factor float64) change { return func(x float64, _, _ int) float64 { return x * factor } }
	ramp := func(x float64, outer, _ int) float64 { return x * math.Pow(10, float64(outer%31-15)) }
	positive := func(x float64, _, _ int) float64 { return 3 + math.Abs(x) }
	negative := func(x float64, _, _ int) float64 { return -3 - math.Abs(x) }
	exponential := func(x float64, _, _ int) float64 { return math.Exp(5 * x) }
	padding := func(_, inner int) bool { return inner >= 100 }
	somePadding := func(outer, inner int) bool { return outer%19 == 1 && inner >= 100 }
	otherPadding := func(outer, inner int) bool { return outer%2 == 0 && inner >= 100 }
	onePlace := func(outer, inner int) bool { return outer == 17 && inner == 40 }
	oneHot := func(_ float64, outer, inner int) float64 { return float64(max(1-(inner-outer%k)*(inner-outer%k), 0)) }
	for name, c := range map[string]struct {
		a, b  change
		exact bool
	}{
		"sizes that differ":     {a: ramp, b: ramp},
		"tiny and huge":         {a: times(1e-30), b: times(1e30)},
		"positive":              {a: positive, b: positive},
		"of one sign each":      {a: positive, b: negative},
		"probabilities":         {a: exponential, b: exponential},
		"rows of zeros":         {a: where(func(i, _ int) bool { return i%3 == 0 || i > 30 }, 0), b: same},
		"columns of zeros":      {a: same, b: where(func(j, _ int) bool { return j%3 == 0 || j > 100 }, 0)},
		"masked padding":        {a: where(padding, 0), b: where(padding, -1e9)},
		"in some rows":          {a: where(somePadding, 9999), b: where(padding, 0)},
		"in some columns":       {a: where(padding, 0), b: where(somePadding, 9999)},
		"in some of both":       {a: where(otherPadding, 0), b: where(somePadding, -1e9)},
		"an infinity in a":      {a: where(onePlace, math.Inf(1)), b: same},
		"an infinity in b":      {a: where(func(i, _ int) bool { return i < 24 }, 0), b: where(onePlace, math.Inf(-1))},
		"a NaN in each":         {a: where(onePlace, math.NaN()), b: where(onePlace, math.NaN())},
		"a selection of rows":   {a: oneHot, b: same, exact: true},
		"a selection of values": {a: same, b: oneHot, exact: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 0))
			a, b := make([]float64, m*k), make([]float64, n*k)
			for i := range a {
				a[i] = tensor.Float32.Convert(c.a(r.NormFloat64(), i/k, i%k))
			}
			for i := range b {
				b[i] = tensor.Float32.Convert(c.b(r.NormFloat64(), i/k, i%k))
			}
			g := MatMulGeometry{DType: tensor.Float32, Batch: 1, M: m, N: n, K: k, TransposeB: true}
			for _, level := range isa.Available() {
				for at, got := range multiplied(t, winogradPlan(t, g, level, 1), a, b, m*n) {
					var want, terms float64
					for d := range k {
						term := a[at/n*k+d] * b[at%n*k+d]
						want, terms = want+term, terms+math.Abs(term)
					}
					near := !c.exact && !math.IsInf(want, 0) && math.Abs(got-want) <= 1e-6*terms
					if !near && got != want && (!math.IsNaN(got) || !math.IsNaN(want)) {
						t.Fatalf("%v: row %d and column %d give %v, want %v", level, at/n, at%n, got, want)
					}
				}
			}
		})
	}
}

func multiplied(t *testing.T, plan Plan, a, b []float64, size int) []float64 {
	t.Helper()
	pool := parallel.NewPool(1)
	defer pool.Close()
	stored := func(values []float64) [][]byte {
		return [][]byte{tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(values)}, values).Data}
	}
	out := tensor.FromFloat64s(tensor.Float32, tensor.Shape{size}, make([]float64, size))
	if err := plan.Run(pool, [][]byte{out.Data}, stored(a), stored(b), nil, make([]byte, plan.ScratchBytes())); err != nil {
		t.Fatal(err)
	}
	return out.Float64s()
}
