package x86

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/x86/asm"
	"github.com/trainhost/trainhost/internal/tensor"
)

// prefetchBytes is how far ahead inputs are fetched. The processor's own prefetcher stops at the
// end of each page.
const prefetchBytes = 2048

var (
	loads = [...]asm.Opcode{
		tensor.Float32: asm.VMOVUPS, tensor.Float16: asm.VCVTPH2PS, tensor.BFloat16: asm.VPMOVZXWD, tensor.Bool: asm.VPMOVZXBD,
	}
	// AVX2 has only the first two.
	stores = [...]asm.Opcode{
		tensor.Float32: asm.VMOVUPSStore, tensor.Float16: asm.VCVTPS2PHStore, tensor.BFloat16: asm.VPMOVDWStore, tensor.Bool: asm.VPMOVDBStore,
	}
)

// row returns the start of an operand's current row. It may be based on AX.
func (g *generator) row(operand int) asm.Operand {
	p := g.pointers[operand]
	if p.inRegister {
		return p.register.At(0)
	}
	g.Op(asm.Load, asm.AX, p.at)
	return asm.AX.At(0)
}

// current returns an operand's current columns, and their dtype.
func (g *generator) current(operand int) (asm.Operand, tensor.DType) {
	dtype := g.Operands[operand].DType
	return g.row(operand).Indexed(column, dtype.Size()), dtype
}

func (g *generator) broadcast(dst asm.Vec, operand int) {
	src := g.row(operand)
	if dtype := g.Operands[operand].DType; dtype != tensor.Float32 {
		load := asm.Load16
		if dtype == tensor.Bool {
			load = asm.Load8
		}
		g.Op(load, asm.AX, src)
		src = temporary.Direct()
		g.Vector(asm.Instr{Op: asm.VMOVD, Reg: temporary, Right: asm.AX.Direct()})
		if dtype == tensor.Float16 {
			g.Vector(asm.Instr{Op: asm.VCVTPH2PS, Reg: temporary, Right: src})
		}
	}
	g.unary(asm.VBROADCASTSS, dst, src)
}

func (g *generator) load(dst asm.Vec, operand int) {
	src, dtype := g.current(operand)
	switch {
	case !g.inTail:
		if g.Operands[operand].Layout == block.Full {
			g.Prefetch(src, prefetchBytes)
		}
		g.unary(loads[dtype], dst, src)
	case g.width == asm.ZMM:
		g.Vector(asm.Instr{Op: loads[dtype], Width: g.width, Reg: dst, Right: src, Mask: tailMask, Zero: true})
	case dtype == tensor.Float32:
		g.move(temporary, tailVector)
		g.binary(asm.VMASKMOVPS, dst, temporary, src)
	default:
		g.Op(asm.LoadAddress, asm.AX, src)
		g.copyTail(bounce, asm.AX.At(0), dtype)
		g.unary(loads[dtype], dst, bounce)
	}
}

func (g *generator) store(operand int, src asm.Vec) {
	dst, dtype := g.current(operand)
	switch {
	case !g.inTail:
		g.storeWhole(dst, src, dtype)
	case g.width == asm.ZMM:
		g.Vector(asm.Instr{Op: stores[dtype], Width: g.width, Reg: src, Right: dst, Mask: tailMask})
	case dtype == tensor.Float32:
		g.move(temporary, tailVector)
		g.binary(asm.VMASKMOVPSStore, src, temporary, dst)
	default:
		g.storeWhole(bounce, src, dtype)
		g.Op(asm.LoadAddress, asm.AX, dst)
		g.copyTail(asm.AX.At(0), bounce, dtype)
	}
}

func (g *generator) storeWhole(dst asm.Operand, src asm.Vec, dtype tensor.DType) {
	if g.width == asm.ZMM || dtype == tensor.Float32 || dtype == tensor.Float16 {
		g.unary(stores[dtype], src, dst)
		return
	}
	g.Vector(asm.Instr{Op: asm.VEXTRACTF128Store, Width: asm.YMM, Reg: src, Right: temporary.Direct(), Byte: 1})
	g.Vector(asm.Instr{Op: asm.VPACKUSDW, Reg: temporary, Left: src, Right: temporary.Direct()})
	if dtype == tensor.BFloat16 {
		g.Vector(asm.Instr{Op: asm.VMOVUPSStore, Reg: temporary, Right: dst})
		return
	}
	g.Vector(asm.Instr{Op: asm.VPACKUSWB, Reg: temporary, Left: temporary, Right: temporary.Direct()})
	g.Vector(asm.Instr{Op: asm.VMOVQStore, Reg: temporary, Right: dst})
}

// copyTail copies the bytes of the tail's elements, one by one.
func (g *generator) copyTail(dst, src asm.Operand, dtype tensor.DType) {
	g.Op(asm.Load, asm.DI, tailColumns)
	if dtype.IsHalf() {
		g.OpConst(asm.ShiftLeft, asm.DI.Direct(), 1)
	}
	top := g.Here()
	g.OpConst(asm.SubConst, asm.DI.Direct(), 1)
	g.Op(asm.Load8, asm.DX, src.Indexed(asm.DI, 1))
	g.Op(asm.Store8, asm.DX, dst.Indexed(asm.DI, 1))
	g.JumpBack(asm.NotZero, top)
}
