package product

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
)

func TestPackedMatMulAgainstReference(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		g, threads := randomMatMul(r), 1+r.IntN(3)
		sizes := [][2]int{{1, 7}, {48, 16}, {100, 33}, {300, 260}, {40, 1030}}[r.IntN(5)]
		first := r.IntN(2)
		g.N, g.K, g.M, g.BType = sizes[first], sizes[1-first], 1+r.IntN(20), testDTypes[r.IntN(3)]
		g.Batch, g.TransposeA, g.KShards = 1, false, nil
		if g.MShards != nil {
			g.MShards = []int{3, 0, g.M}
		}
		t.Run(fmt.Sprintf("%+v", g), func(t *testing.T) {
			pool := parallel.NewPool(threads)
			defer pool.Close()
			c := newMatMulCase(r, g, 16)
			want, b := referenceMatMul(g, c), c.B.Buffers[0]
			for _, level := range isa.Available() {
				packer := NewPacker(g, level, threads)
				c.B = &testOperand{}
				c.B.allocate(packer.Bytes(), 0)
				c.Out.guards = append(c.Out.guards, c.B.guards...)
				if err := packer.Run(pool, c.B.Buffers[0], b); err != nil {
					t.Fatal(err)
				}
				plan, err := packer.NewMatMul(g, threads)
				if err != nil {
					t.Fatal(err)
				}
				c.Check(t, pool, plan, want, 2e-6)
			}
		})
	}
}
