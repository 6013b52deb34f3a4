package micro

import (
	"math/rand/v2"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
)

// Package product tests the results. They would be right, and slow, if every tile were computed twice.
func TestAnInnerProductRedoesOnlyTilesWithSmallResults(t *testing.T) {
	const tiles, depth = 6, 64
	for _, level := range isa.Available() {
		k, r := For(level), rand.New(rand.NewPCG(1, 0))
		height, width := k.InnerTile()
		a, panel := make([]float32, tiles*height*depth), make([]float32, HeadFloats+depth*width)
		for i := range a {
			a[i] = float32(1e-6 * r.NormFloat64())
		}
		for i := range depth / 2 * width { // the lower half is zeros
			panel[HeadFloats+i] = float32(1e3 * r.NormFloat64())
		}
		for d := range depth {
			panel[HeadFloats+d*width+1] = 0
		}
		clear(a[:(height+1)*depth])         // a whole tile, and a row of the next
		clear(a[3*height*depth:][:depth/2]) // this row's values meet only zeros
		packed := make([]float32, tiles*(HeadFloats+height*depth))
		k.PackTiles(packed, a, depth, tiles*height, depth)
		k.ScalePanel(panel, depth)
		p := InnerProduct{A: packed, B: panel, C: make([]float32, tiles*height*width), CStride: width, Rows: tiles * height, Depth: depth}
		if k.MultiplyInner(&p); p.Redone != 1 {
			t.Errorf("%v: %d tiles were computed twice, want 1", level, p.Redone)
		}
	}
}
