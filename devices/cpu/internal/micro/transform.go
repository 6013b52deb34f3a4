package micro

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// Tiles describes a Winograd transform of square tiles whose elements are runs of channels.
// Element (i, j) of tile t lies at Src[t.A + i*SrcRow + j*SrcColumn], and likewise in Dst from t.C.
type Tiles struct {
	Transform         winograd.Transform
	Src, Dst          []float32
	At                []Row
	Channels          int // rounded up to whole vectors
	SrcRow, SrcColumn int
	DstRow, DstColumn int

	// Clips, if set, has for each tile the rows and columns of Src that count as zeros, and are not read. Zeros is then as
	// long as a row of a tile. SrcStart is added to every t.A.
	Clips    []Clip
	Zeros    []float32
	SrcStart int
}

// A Clip has a bit for each row and column of a tile that lies outside its image.
type Clip struct{ Rows, Columns uint8 }

// Clips reports whether Tiles may have Clips and a SrcStart.
func (k Kernels) Clips() bool { return k.level != isa.NEON }

// Transform maps every tile x to M x Mᵀ, channel by channel.
func (k Kernels) Transform(t *Tiles) {
	if len(t.At) > 0 && t.Channels > 0 {
		k.transform(t)
	}
}

func transformGo(t *Tiles) {
	m := t.Transform.Matrix()
	var half [winograd.MaxSide][winograd.MaxSide]vector // M x
	var column [winograd.MaxSide]vector
	for n, at := range t.At {
		var clip Clip
		if len(t.Clips) > 0 {
			clip = t.Clips[n]
		}
		for c := 0; c < t.Channels; c += goLanes {
			for j := range m[0] {
				for i := range m[0] {
					column[i] = vector{}
					if (clip.Rows>>i|clip.Columns>>j)&1 == 0 {
						column[i] = vectorAt(t.Src, t.SrcStart+at.A+c+i*t.SrcRow+j*t.SrcColumn)
					}
				}
				for i, weights := range m {
					half[i][j] = combine(weights, &column)
				}
			}
			for i := range m {
				for j, weights := range m {
					combine(weights, &half[i]).store(t.Dst, at.C+c+i*t.DstRow+j*t.DstColumn)
				}
			}
		}
	}
}

func combine(weights []float32, x *[winograd.MaxSide]vector) (sum vector) {
	for i, w := range weights {
		if w != 0 {
			sum = sum.plus(w, x[i])
		}
	}
	return sum
}
