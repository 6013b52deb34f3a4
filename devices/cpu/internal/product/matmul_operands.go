package product

import "github.com/trainhost/trainhost/devices/cpu/internal/micro"

// window is the part of an operand that a block uses, as it is stored.
type window struct {
	micro.Matrix
	rows, columns int
}

// windowOf cuts a window from one of the height by width matrices in data.
func (j *matmulJob) windowOf(data []byte, batch, height, width int, down, across piece, transposed bool) window {
	if transposed {
		height, width, down, across = width, height, across, down
	}
	m := micro.Matrix{Data: data, DType: j.DType, Stride: width}
	return window{m.At(batch*height+down.start, across.start), down.size, across.size}
}

func (j *matmulJob) outAt(b *matmulBlock, rows piece) window {
	return j.windowOf(j.out[rows.shard], b.batch, j.MShards[rows.shard], j.N, rows, b.columns, false)
}

func (j *matmulJob) aAt(b *matmulBlock, rows, inner piece) window {
	data := j.a[rows.shard+inner.shard] // one of the two is 0
	return j.windowOf(data, b.batch, j.MShards[rows.shard], j.KShards[inner.shard], rows, inner, j.TransposeA)
}

func (j *matmulJob) bAt(b *matmulBlock, inner piece) window {
	return j.windowOf(j.b[inner.shard], b.batch, j.KShards[inner.shard], j.N, inner, b.columns, j.TransposeB)
}

func (j *matmulJob) loadA(p *micro.Product, a window, worker int) {
	if !j.stageA {
		p.A = a.Floats()
		return
	}
	p.A = j.stagedA.For(worker)
	if staged := micro.Floats(p.A, j.aStride); j.TransposeA {
		j.kernels.Transpose(staged, a.Matrix, a.rows, a.columns)
	} else {
		j.kernels.Copy(staged, a.Matrix, a.rows, a.columns)
	}
}

func (j *matmulJob) loadB(p *micro.Product, b window, worker int) {
	if !j.packB {
		p.B, p.BStep, p.PanelStep = b.Floats(), j.N, j.panel
		return
	}
	p.B, p.BStep, p.PanelStep = j.packedB.For(worker), j.panel, p.Depth*j.panel
	for c := 0; c < p.Columns; c += j.panel {
		panel, width := micro.Floats(p.B[c*p.Depth:], j.panel), min(j.panel, p.Columns-c)
		if j.TransposeB {
			j.kernels.Transpose(panel, b.At(c, 0), width, p.Depth)
		} else {
			j.kernels.Copy(panel, b.At(0, c), p.Depth, width)
		}
	}
}
