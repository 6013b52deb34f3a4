package product

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

func newMatMulCase(r *rand.Rand, g MatMulGeometry, misalign int) testCase {
	stored := func(dtype tensor.DType, rows []int, size int) *testOperand {
		return newTestOperand(r, cmp.Or(dtype, g.DType), rows, size, misalign)
	}
	operand := func(rows []int, size int) *testOperand { return stored(g.DType, rows, size) }
	ms, m := shards(g.MShards, g.M)
	ks, k := shards(g.KShards, g.K)
	c := testCase{Out: operand(ms, g.Batch*g.N), A: stored(g.AType, ms, g.Batch*k), B: stored(g.BType, ks, g.Batch*g.N),
		Bias: operand([]int{0}, 0), Accumulate: g.Accumulate}
	if g.KShards != nil {
		c.A = stored(g.AType, ks, g.Batch*m)
	}
	if g.Bias {
		c.Bias = operand([]int{1}, g.N)
	}
	return c
}

func referenceMatMul(g MatMulGeometry, c testCase) [][]float64 {
	index := func(transposed bool, batch, i, rows, j, columns int) int {
		if transposed {
			return (batch*columns+j)*rows + i
		}
		return (batch*rows+i)*columns + j
	}
	converted := func(values []float64) []float64 {
		return tensor.FromFloat64s(g.DType, tensor.Shape{len(values)}, values).Float64s()
	}
	sums := c.Sums()
	ms, _ := shards(g.MShards, g.M)
	ks, _ := shards(g.KShards, g.K)
	for mShard, m := range ms {
		for kShard, k := range ks {
			a, b := converted(c.A.Values[mShard+kShard]), converted(c.B.Values[kShard])
			for at := range sums[mShard] {
				batch, i, j := at/g.N/m, at/g.N%m, at%g.N
				for d := range k {
					sums[mShard][at] += a[index(g.TransposeA, batch, i, m, d, k)] * b[index(g.TransposeB, batch, d, k, j, g.N)]
				}
			}
		}
	}
	return sums
}

func randomMatMul(r *rand.Rand) MatMulGeometry {
	size := func() int { return []int{0, 1, 1, 2, 3, 5, 7, 8, 10, 13, 16, 17, 24, 32, 40, 48, 64, 100}[r.IntN(18)] }
	flip := func() bool { return r.IntN(2) == 0 }
	g := MatMulGeometry{DType: testDTypes[r.IntN(5)%3], Batch: []int{1, 1, 1, 1, 1, 2, 5, 0}[r.IntN(8)],
		M: size(), N: size(), K: size(), TransposeA: flip(), TransposeB: flip(), Bias: r.IntN(4) == 0, Accumulate: flip()}
	for _, large := range []*int{&g.M, &g.N, &g.K} {
		if r.IntN(8) == 0 {
			*large, g.Batch = 256+8*r.IntN(40)+r.IntN(2), 1
		}
	}
	switch r.IntN(5) {
	case 0:
		g.MShards = []int{size(), g.M, size()}
	case 1:
		g.KShards = []int{size(), g.K, size()}
	}
	return g
}

// randomWeightProduct has a large b that is stored in any dtype, and few rows more often than not.
func randomWeightProduct(r *rand.Rand) MatMulGeometry {
	g := randomMatMul(r)
	g.AType, g.BType = testDTypes[r.IntN(5)%3], testDTypes[r.IntN(3)]
	g.Batch, g.M, g.TransposeA, g.MShards, g.KShards = 1+r.IntN(4)/3, 1+r.IntN(9), false, nil, nil
	sizes := [][2]int{{33, 130}, {64, 72}, {5, 1000}, {100, 808}, {259, 261}, {9, 4200}, {16, 4200}}[r.IntN(7)]
	first := r.IntN(2)
	g.N, g.K = sizes[first], sizes[1-first]
	if r.IntN(4) == 0 {
		g.MShards = []int{1, 0, g.M}
	}
	return g
}

func TestMatMulAgainstReference(t *testing.T) {
	for seed := range uint64(620) {
		r, random := rand.New(rand.NewPCG(seed, 0)), randomMatMul
		if seed >= 500 {
			random = randomWeightProduct
		}
		g, threads := random(r), 1+r.IntN(5)
		t.Run(fmt.Sprintf("%+v", g), func(t *testing.T) {
			pool := parallel.NewPool(threads)
			defer pool.Close()
			c := newMatMulCase(r, g, 16)
			want := referenceMatMul(g, c)
			for _, level := range isa.Available() {
				plan, err := NewMatMul(g, level, threads)
				if err != nil {
					t.Fatal(err)
				}
				c.Check(t, pool, plan, want, 2e-6)
			}
		})
	}
}

func TestAWeightsGradientIsSummedByEachThreadForItsOwnRows(t *testing.T) {
	for i, g := range []MatMulGeometry{
		{DType: tensor.Float32, M: 33, N: 20, K: 1031, Accumulate: true},
		{DType: tensor.BFloat16, M: 2, N: 300, KShards: []int{100, 0, 700, 301}, Bias: true},
		{DType: tensor.Float32, M: 1, N: 513, K: 1024, AType: tensor.Float16},
	} {
		g.Batch, g.TransposeA = 1, true
		pool := parallel.NewPool(2 + i)
		c := newMatMulCase(rand.New(rand.NewPCG(uint64(i), 0)), g, 16)
		want := referenceMatMul(g, c)
		for _, level := range isa.Available() {
			plan, err := NewMatMul(g, level, pool.Threads())
			if _, isSplit := plan.(*depthPlan); !isSplit {
				t.Fatalf("%+v is not divided, or fails with %v", g, err)
			}
			c.Check(t, pool, plan, want, 2e-6)
		}
		pool.Close()
	}
}

func TestMatMulRefusals(t *testing.T) {
	for _, g := range []MatMulGeometry{
		{DType: tensor.Int32}, {DType: tensor.Float32, K: -1}, {DType: tensor.Float32, MShards: []int{1}, KShards: []int{1}},
	} {
		if _, err := NewMatMul(g, isa.Go, 1); err == nil {
			t.Errorf("NewMatMul accepts %+v", g)
		}
	}
	plan, err := NewMatMul(MatMulGeometry{DType: tensor.Float32, Batch: 1, M: 2, N: 2, K: 2}, isa.Go, 1)
	if err != nil {
		t.Fatal(err)
	}
	pool := parallel.NewPool(2)
	defer pool.Close()
	whole := [][]byte{make([]byte, 16)}
	for want, b := range map[string][][]byte{
		"matmul/go: b has 0 buffers, but needs 1":              nil,
		"matmul/go: buffer 0 of b has 12 bytes, but needs 16":  {make([]byte, 12)},
		"matmul/go: planned for 1 threads, but the pool has 2": whole,
	} {
		if err := plan.Run(pool, whole, whole, b, nil, make([]byte, plan.ScratchBytes())); err == nil || err.Error() != want {
			t.Errorf("Run fails with %v, want %s", err, want)
		}
	}
}

// BenchmarkMatMul times the three products of the example jobs' dense layers, and some odd ones.
func BenchmarkMatMul(b *testing.B) {
	pool := parallel.NewPool(runtime.GOMAXPROCS(0))
	defer pool.Close()
	for _, s := range [][4]int{
		{1, 128, 784, 512}, {1, 128, 512, 256}, {1, 128, 256, 10}, {1, 128, 3136, 128}, {1, 32, 784, 512},
		{1, 512, 784, 512}, {1, 100, 784, 100}, {1, 1024, 1024, 1024}, {1, 1, 1024, 1024}, {256, 32, 16, 32},
	} {
		batch, rows, in, out := s[0], s[1], s[2], s[3]
		for pass, g := range []MatMulGeometry{
			{M: rows, K: in, N: out}, {M: rows, K: out, N: in, TransposeB: true}, {M: in, K: rows, N: out, TransposeA: true},
		} {
			for _, dtype := range testDTypes {
				for _, level := range isa.Available() {
					g.Batch, g.DType, g.Features = batch, dtype, level.Supported()
					b.Run(fmt.Sprintf("%v/%v/%dx%dx%dx%d/%s", level, dtype, batch, rows, in, out, []string{"y", "dx", "dw"}[pass]), func(b *testing.B) {
						plan, err := NewMatMul(g, level, pool.Threads())
						if err != nil {
							b.Fatal(err)
						}
						newMatMulCase(rand.New(rand.NewPCG(1, 0)), g, 1).Benchmark(b, pool, plan, batch*rows*in*out)
					})
				}
			}
		}
	}
}
