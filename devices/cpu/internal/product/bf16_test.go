package product

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// bf16Sets returns the machine's own kernels for bfloat16, or else their twins.
func bf16Sets() (sets []isa.Set) {
	levels := isa.Available()
	for _, feature := range []isa.Features{isa.BF16, isa.AMX} {
		set := isa.Set{Level: levels[len(levels)-1], Features: feature}
		if !set.Level.Supported().Has(feature) {
			set.Level = isa.Go
		}
		sets = append(sets, set)
	}
	return sets
}

func isBF16(plan Plan) bool {
	return strings.Contains(plan.Name(), "/bf16/") || strings.Contains(plan.Name(), "/amx/")
}

// checkBF16 checks the plans that use the kernels for bfloat16, and returns their number.
func checkBF16(t *testing.T, threads int, newPlan func(isa.Set) (Plan, error), newCase func() (testCase, [][]float64)) (checked int) {
	pool := parallel.NewPool(threads)
	defer pool.Close()
	var c testCase
	var want [][]float64
	for _, set := range bf16Sets() {
		plan, err := newPlan(set)
		if err != nil {
			t.Fatal(err)
		}
		if !isBF16(plan) {
			continue
		}
		if checked++; want == nil {
			c, want = newCase()
		}
		c.Check(t, pool, plan, want, 2e-6)
	}
	return checked
}

func checkBF16MatMul(t *testing.T, r *rand.Rand, g MatMulGeometry, threads int) (checked int) {
	g.DType = tensor.BFloat16
	t.Run(fmt.Sprintf("%+v", g), func(t *testing.T) {
		checked = checkBF16(t, threads, func(set isa.Set) (Plan, error) {
			g.Features = set.Features
			return NewMatMul(g, set.Level, threads)
		}, func() (testCase, [][]float64) {
			c := newMatMulCase(r, g, 16)
			return c, referenceMatMul(g, c)
		})
	})
	return checked
}

func checkBF16Conv(t *testing.T, r *rand.Rand, g ConvGeometry, threads int) (checked int) {
	g.DType = tensor.BFloat16
	t.Run(fmt.Sprintf("%+v", g), func(t *testing.T) {
		checked = checkBF16(t, threads, func(set isa.Set) (Plan, error) {
			g.Features = set.Features
			return newConvPlan(g, set.Level, threads, nil), nil
		}, func() (testCase, [][]float64) {
			c := newConvCase(r, g, 16)
			return c, referenceConv(g, c)
		})
	})
	return checked
}

func TestBF16MatMul(t *testing.T) {
	checked := 0
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		g := randomMatMul(r)
		g.AType, g.BType = testDTypes[r.IntN(3)], testDTypes[r.IntN(3)]
		if g.Batch*g.M*g.N*g.K < 1<<18 {
			checked += checkBF16MatMul(t, r, g, 1+r.IntN(5))
		}
	}
	if checked < 80 {
		t.Errorf("only %d plans took the kernels for bfloat16", checked)
	}
}

func TestBF16MatMulOfManyBlocks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for i, g := range []MatMulGeometry{
		{M: 7, N: 270, K: 530, Bias: true, Accumulate: true},
		{M: 7, N: 35, K: 1100, TransposeB: true},
		{M: 101, N: 290, KShards: []int{5, 0, 4}, TransposeA: true},
		{MShards: []int{110, 3}, N: 300, K: 6, TransposeB: true, Bias: true},
		{M: 600, N: 5, K: 9, TransposeA: true},
		{M: 8, N: 1100, K: 7},
	} {
		if g.Batch = 1; checkBF16MatMul(t, r, g, 1) != 2 {
			t.Errorf("product %d does not take the kernels for bfloat16", i)
		}
	}
}

func TestPackedBF16MatMul(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for _, g := range []MatMulGeometry{
		{M: 1, N: 300, K: 37, BType: tensor.Float32, Bias: true},
		{M: 15, N: 40, K: 1030, TransposeB: true, Accumulate: true},
		{MShards: []int{3, 0, 100}, N: 70, K: 20, BType: tensor.Float16},
		{M: 2, N: 290, K: 515},
	} {
		g.Batch, g.DType = 1, tensor.BFloat16
		c, pool := newMatMulCase(r, g, 16), parallel.NewPool(2)
		defer pool.Close()
		want, b := referenceMatMul(g, c), c.B.Buffers[0]
		for _, set := range bf16Sets() {
			g.Features = set.Features
			packer := NewPacker(g, set.Level, 2)
			c.B = &testOperand{}
			c.B.allocate(packer.Bytes(), 0)
			c.Out.guards = append(c.Out.guards, c.B.guards...)
			if err := packer.Run(pool, c.B.Buffers[0], b); err != nil {
				t.Fatal(err)
			}
			plan, err := packer.NewMatMul(g, 2)
			if err != nil || !isBF16(plan) {
				t.Fatalf("%+v does not take the kernels for bfloat16: %v", g, err)
			}
			c.Check(t, pool, plan, want, 2e-6)
		}
	}
}

func TestBF16Conv(t *testing.T) {
	var checked [ConvFilterGradient + 1]int
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		if g := randomConv(r, false); g.images()*g.y().size()*g.taps()*g.In < 1<<18 {
			checked[g.Pass] += checkBF16Conv(t, r, g, 1+r.IntN(5))
		}
	}
	if min(checked[0], checked[1], checked[2]) < 15 {
		t.Errorf("only %v plans of each pass took the kernels for bfloat16", checked)
	}
}

func TestBF16ConvOfManyBlocks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for pass := range ConvFilterGradient + 1 {
		for i, g := range []ConvGeometry{
			sameConv(pass, 1, 41, 24, 16, 1, 1, 1), sameConv(pass, 5, 7, 16, 20, 3, 2, 1), sameConv(pass, 1, 1, 130, 130, 3, 1, 1),
		} {
			if checkBF16Conv(t, r, g, 1+i) == 0 {
				t.Errorf("pass %d of layer %d does not take the kernels for bfloat16", pass, i)
			}
		}
	}
}

// Vectors of pairs only double the rate, which does not make up for Winograd's savings. Tiles do.
func TestChoiceOfBF16Conv(t *testing.T) {
	for _, c := range []struct {
		g              ConvGeometry
		vectors, tiles string
	}{
		{sameConv(ConvForward, 128, 8, 64, 64, 3, 1, 1), "conv/winograd/go", "conv/amx/go"},
		{sameConv(ConvFilterGradient, 128, 16, 32, 32, 3, 1, 1), "conv-dw/winograd/go", "conv-dw/amx/go"},
		{sameConv(ConvInputGradient, 128, 16, 32, 64, 3, 2, 1), "conv-dx/bf16/go", "conv-dx/amx/go"},
		{sameConv(ConvForward, 128, 14, 96, 24, 1, 1, 1), "conv/bf16/go", "conv/amx/go"},
		{sameConv(ConvForward, 128, 14, 32, 32, 3, 1, 2), "conv/direct/go", "conv/direct/go"},
	} {
		for features, want := range map[isa.Features]string{isa.BF16: c.vectors, isa.AMX: c.tiles} {
			c.g.DType, c.g.Features = tensor.BFloat16, features
			if plan, err := NewConv(c.g, isa.Go, 2); err != nil {
				t.Error(err)
			} else if plan.Name() != want {
				t.Errorf("%+v runs as %s, want %s", c.g, plan.Name(), want)
			}
		}
	}
}
