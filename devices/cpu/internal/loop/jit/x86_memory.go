package jit

import (
	"cmp"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// prefetchBytes is how far ahead operands are fetched. The processor's own prefetcher stops at the end of each page,
// and does not take an output's lines from another core that has read them, which can cost more than memory does.
const prefetchBytes = 1024

const cacheLine = 64

var (
	loads = [...]avxOpcode{
		tensor.Float32: VMOVUPS, tensor.Float16: VCVTPH2PS, tensor.BFloat16: VPMOVZXWD, tensor.Bool: VPMOVZXBD,
	}
	// AVX2 has only the first two.
	stores = [...]avxOpcode{
		tensor.Float32: VMOVUPSStore, tensor.Float16: VCVTPS2PHStore, tensor.BFloat16: VPMOVDWStore, tensor.Bool: VPMOVDBStore,
	}
)

// row returns the start of an operand's current row. It may be based on AX.
func (g *generator) row(operand int) x86Operand {
	p := g.pointers[operand]
	if p.inRegister {
		return p.register.At(0)
	}
	g.Op(opLoad, AX, p.at)
	return AX.At(0)
}

// current returns one of the vectors of an operand's current columns, and its dtype.
func (g *generator) current(operand, way int) (x86Operand, tensor.DType) {
	dtype := g.Operands[operand].DType
	at := g.row(operand).Indexed(column, dtype.Size())
	at.offset += int32(way * cmp.Or(g.Pitch, g.lanes()) * dtype.Size())
	return at, dtype
}

func (g *generator) broadcast(dst vectorReg, operand int) {
	src := g.row(operand)
	if dtype := g.Operands[operand].DType; dtype != tensor.Float32 {
		load := opLoad16
		if dtype == tensor.Bool {
			load = opLoad8
		}
		g.Op(load, AX, src)
		src = temporary.Direct()
		g.Vector(avxInstr{Op: VMOVD, Reg: temporary, Right: AX.Direct()})
		if dtype == tensor.Float16 {
			g.Vector(avxInstr{Op: VCVTPH2PS, Reg: temporary, Right: src})
		}
	}
	g.unary(VBROADCASTSS, dst, src)
}

func (g *generator) load(dst vectorReg, operand, way int) {
	src, dtype := g.current(operand, way)
	switch {
	case !g.inTail:
		if g.Operands[operand].Layout == expr.Full {
			g.fetchAhead(g.Prefetch, src, operand, way, dtype.Size())
		}
		g.unary(loads[dtype], dst, src)
	case g.width == ZMM:
		g.Vector(avxInstr{Op: loads[dtype], Width: g.width, Reg: dst, Right: src, Mask: tailMask, Zero: true})
	case dtype == tensor.Float32:
		g.move(temporary, tailVector)
		g.binary(VMASKMOVPS, dst, temporary, src)
	default:
		g.Op(opLoadAddress, AX, src)
		g.copyTail(bounce, AX.At(0), dtype)
		g.unary(loads[dtype], dst, bounce)
	}
}

// fetchAhead prefetches ahead of a load or a store, about once for each cache line.
func (g *generator) fetchAhead(prefetch func(x86Operand, int32), at x86Operand, operand, way, size int) {
	if g.Pitch == 0 {
		ahead := prefetchBytes
		if g.Ahead != nil {
			ahead = max(ahead, g.Ahead[operand])
		}
		if at.offset%cacheLine == 0 {
			prefetch(at, int32(ahead))
		}
		return
	}
	// Where a vector is less than a line, one row's prefetches move faster and cover the rows after it.
	rows := min(cacheLine/(size*g.lanes()), expr.StackedRows)
	if way%rows == 0 {
		prefetch(at.Indexed(column, rows*size), int32(max(prefetchBytes, expr.StackedRows*g.Pitch*size)))
	}
}

func (g *generator) store(operand, way int, src vectorReg) {
	dst, dtype := g.current(operand, way)
	switch {
	case !g.inTail:
		if g.Operands[operand].Layout == expr.Full {
			g.fetchAhead(g.PrefetchForWriting, dst, operand, way, dtype.Size())
		}
		g.storeWhole(dst, src, dtype)
	case g.width == ZMM:
		g.Vector(avxInstr{Op: stores[dtype], Width: g.width, Reg: src, Right: dst, Mask: tailMask})
	case dtype == tensor.Float32:
		g.move(temporary, tailVector)
		g.binary(VMASKMOVPSStore, src, temporary, dst)
	default:
		g.storeWhole(bounce, src, dtype)
		g.Op(opLoadAddress, AX, dst)
		g.copyTail(AX.At(0), bounce, dtype)
	}
}

func (g *generator) storeWhole(dst x86Operand, src vectorReg, dtype tensor.DType) {
	if g.width == ZMM || dtype == tensor.Float32 || dtype == tensor.Float16 {
		g.unary(stores[dtype], src, dst)
		return
	}
	g.Vector(avxInstr{Op: VEXTRACTF128Store, Width: YMM, Reg: src, Right: temporary.Direct(), Byte: 1})
	g.Vector(avxInstr{Op: VPACKUSDW, Reg: temporary, Left: src, Right: temporary.Direct()})
	if dtype == tensor.BFloat16 {
		g.Vector(avxInstr{Op: VMOVUPSStore, Reg: temporary, Right: dst})
		return
	}
	g.Vector(avxInstr{Op: VPACKUSWB, Reg: temporary, Left: temporary, Right: temporary.Direct()})
	g.Vector(avxInstr{Op: VMOVQStore, Reg: temporary, Right: dst})
}

// copyTail copies the bytes of the tail's elements, one by one.
func (g *generator) copyTail(dst, src x86Operand, dtype tensor.DType) {
	g.Op(opLoad, DI, tailColumns)
	if dtype.IsHalf() {
		g.OpConst(opShiftLeft, DI.Direct(), 1)
	}
	top := g.Here()
	g.OpConst(opSubConst, DI.Direct(), 1)
	g.Op(opLoad8, DX, src.Indexed(DI, 1))
	g.Op(opStore8, DX, dst.Indexed(DI, 1))
	g.JumpBack(notZero, top)
}
