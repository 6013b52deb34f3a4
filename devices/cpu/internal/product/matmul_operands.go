package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// window is the part of an operand that a block uses, as it is stored.
type window struct {
	micro.Matrix
	rows, columns int
}

// windowOf cuts a window from one of the height by width matrices in data.
func windowOf(data []byte, dtype tensor.DType, batch, height, width int, down, across piece, transposed bool) window {
	if transposed {
		height, width, down, across = width, height, across, down
	}
	m := micro.Matrix{Data: data, DType: dtype, Stride: width}
	return window{m.At(batch*height+down.start, across.start), down.size, across.size}
}

func (j *matmulJob) outAt(b *matmulBlock, rows piece) window {
	return windowOf(j.out[rows.shard], j.DType, b.batch, j.MShards[rows.shard], j.N, rows, b.columns, false)
}

func (j *matmulJob) aAt(b *matmulBlock, rows, inner piece) window {
	data := j.a[rows.shard+inner.shard] // one of the two is 0
	return windowOf(data, j.AType, b.batch, j.MShards[rows.shard], j.KShards[inner.shard], rows, inner, j.TransposeA)
}

func (j *matmulJob) bAt(b *matmulBlock, inner piece) window {
	return windowOf(j.b[inner.shard], j.BType, b.batch, j.KShards[inner.shard], j.N, inner, b.columns, j.TransposeB)
}

func (j *matmulJob) loadA(p *micro.Product, a window, worker int) {
	if !j.stageA {
		p.A = a.Floats()
		return
	}
	p.A = j.stageRows(a, worker)
}

// stageRows returns a as rows of float32 that are aStride apart.
func (j *matmulJob) stageRows(a window, worker int) []float32 {
	rows := j.stagedA.For(worker)
	if staged := micro.Floats(rows, j.aStride); j.TransposeA {
		j.kernels.Transpose(staged, a.Matrix, a.rows, a.columns)
	} else {
		j.kernels.Copy(staged, a.Matrix, a.rows, a.columns)
	}
	if j.rounds(j.AType) {
		j.kernels.Round(rows, j.DType)
	}
	return rows
}

func (j *matmulJob) loadB(p *micro.Product, b window, worker int) {
	if !j.packB {
		p.B, p.BStep, p.PanelStep = b.Floats(), j.N, j.panel
		return
	}
	p.B, p.BStep, p.PanelStep = j.packedB.For(worker), j.panel, p.Depth*j.panel
	for c := 0; c < p.Columns; c += j.panel {
		j.fillPanel(j.kernels, micro.Floats(p.B[c*p.Depth:][:p.PanelStep], j.panel), b, c, min(j.panel, p.Columns-c))
	}
}

// fillPanel packs so many columns of b, from first on.
func (g *MatMulGeometry) fillPanel(kernels micro.Kernels, panel micro.Matrix, b window, first, columns int) {
	if g.TransposeB {
		kernels.Transpose(panel, b.At(first, 0), columns, b.columns)
	} else {
		kernels.Copy(panel, b.At(0, first), b.rows, columns)
	}
	if g.rounds(g.BType) {
		kernels.Round(panel.Floats(), g.DType)
	}
}

// rounds reports whether an operand of that dtype loses bits on its way to the product's.
func (g *MatMulGeometry) rounds(stored tensor.DType) bool {
	return g.DType.IsHalf() && stored != g.DType
}
