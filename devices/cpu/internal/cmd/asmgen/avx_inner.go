//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These agree with inner.go in package micro, which explains the method.
const (
	innerRun  = 16
	headBytes = 192
	lineBytes = 64
)

func avxInner() {
	includeFieldOffsets()
	for _, t := range []avxTarget{avx2, avx512} {
		avxMultiplyInner(t)
		avxMeasureColumns(t)
		avxScaleColumns(t)
		avxScaleRows(t)
	}
	avxMeasureRows()
}

// innerRows is the height of a tile. With two rows of B and two values of A, it takes nearly all registers.
func (t avxTarget) innerRows() int {
	if t.lanes == avx512.lanes {
		return 12
	}
	return 5
}

// avxInnerProduct is the loop over the tiles of a panel.
type avxInnerProduct struct {
	*avxFunction
	tile, panel           reg.GPVirtual // their heads
	c, addend             reg.GPVirtual
	cStride, addendStride reg.GPVirtual // in bytes
	rowsLeft              reg.GPVirtual
	left, right           []reg.VecVirtual // the sums of each row
}

func avxMultiplyInner(t avxTarget) {
	height := t.innerRows()
	p := &avxInnerProduct{avxFunction: beginAVX(t, "multiplyInner", "InnerProduct", "C = Addend + A*B, for one panel.")}
	p.tile, p.panel, p.rowsLeft = loadWord(p.field("A")), loadWord(p.field("B")), loadWord(p.field("Rows"))
	p.c, p.cStride = loadWord(p.field("C")), floatBytes(p.field("CStride"))
	p.addend, p.addendStride = loadWord(p.field("Addend")), floatBytes(p.field("AddendStride"))
	p.left, p.right = p.vectors(height), p.vectors(height)
	next, redo, plain, store, done := p.label("tile"), p.label("redo"), p.label("plain"), p.label("store"), p.label("done")

	placeLabel(next)
	p.prefetchRows()
	p.prefetchC()
	for _, flag := range []op.Mem{p.field("Plain"), p.ofPanel("plain"), p.ofTile("plain", 0)} {
		asm.CMPB(flag, op.U8(0))
		asm.JNE(plain)
	}
	p.sum(p.pairedStep)
	p.correct(redo)

	placeLabel(store)
	p.store(done)
	asm.IMUL3Q(op.U32(4*height), p.field("Depth"), p.cStride)
	asm.LEAQ(op.Mem{Base: p.tile, Index: p.cStride, Scale: 1, Disp: headBytes}, p.tile)
	asm.MOVQ(floatBytes(p.field("CStride")), p.cStride)
	asm.JMP(next)

	placeLabel(redo)
	asm.INCQ(p.field("Redone"))
	placeLabel(plain)
	p.sum(p.plainStep)
	asm.JMP(store)

	placeLabel(done)
	finishAVX()
}

func (p *avxInnerProduct) ofTile(name string, offset int) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: "tileHead_" + name}, Base: p.tile, Disp: offset}
}

func (p *avxInnerProduct) ofPanel(name string) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: "panelHead_" + name}, Base: p.panel}
}

func (p *avxInnerProduct) prefetchC() {
	rows := &cursor{address: loadWord(p.c), stride: p.cStride}
	for range p.left {
		row := rows.next()
		for offset := 0; offset < 2*p.bytes(); offset += lineBytes {
			prefetchForWriting(row.Offset(offset))
		}
	}
}

// sum computes a tile. step takes a row's two values of A, and the two rows of B that go with them.
func (p *avxInnerProduct) sum(step func(i, d int, a0, a1 reg.VecVirtual, b0, b1 []reg.VecVirtual)) {
	const runBytes, later = 4 * innerRun, innerRun / 2
	// Offsets from the middle of a run take shorter instructions.
	aMiddle, bMiddle := len(p.left)*runBytes/2, innerRun*p.bytes()
	a, b, runs := asm.GP64(), asm.GP64(), loadWord(p.field("Depth"))
	asm.LEAQ(at(p.tile, headBytes+aMiddle), a)
	asm.LEAQ(at(p.panel, headBytes+bMiddle), b)
	asm.SHRQ(op.U8(4), runs)
	for i := range p.left {
		asm.VXORPS(p.left[i], p.left[i], p.left[i])
		asm.VXORPS(p.right[i], p.right[i], p.right[i])
	}
	rowOfB := func(d int) []reg.VecVirtual {
		row := p.vectors(2)
		for j := range row {
			asm.VMOVUPS(at(b, (2*d+j)*p.bytes()-bMiddle), row[j])
		}
		return row
	}
	// The loop keeps the processor's front end nearly full, and loses up to 5% where it starts late in a line.
	asm.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []op.Op{op.U8(lineBytes)}})
	p.repeat("run", runs, func() {
		for d := range later {
			b0, b1 := rowOfB(d), rowOfB(d+later)
			for i := range p.left {
				a0, a1 := p.vector(), p.vector()
				asm.VBROADCASTSS(at(a, i*runBytes+4*d-aMiddle), a0)
				asm.VBROADCASTSS(at(a, i*runBytes+4*(d+later)-aMiddle), a1)
				asm.VFMADD231PS(a0, b0[1], p.right[i])
				asm.VFMADD231PS(a1, b1[1], p.right[i])
				step(i, d, a0, a1, b0, b1)
			}
		}
		asm.ADDQ(op.U32(2*aMiddle), a)
		asm.ADDQ(op.U32(2*bMiddle), b)
	})
}

func (p *avxInnerProduct) plainStep(i, _ int, a0, a1 reg.VecVirtual, b0, b1 []reg.VecVirtual) {
	asm.VFMADD231PS(a0, b0[0], p.left[i])
	asm.VFMADD231PS(a1, b1[0], p.left[i])
}

func (p *avxInnerProduct) pairedStep(i, d int, a0, a1 reg.VecVirtual, b0, b1 []reg.VecVirtual) {
	join, accumulate := asm.VADDPS, asm.VFMADD231PS
	if d%2 == 1 {
		join, accumulate = asm.VSUBPS, asm.VFNMADD231PS
	}
	join(b1[0], a0, a0)
	join(b0[0], a1, a1)
	accumulate(a0, a1, p.left[i])
}

// correct takes the unwanted products out of the sums, and goes to redo if one is tiny, or a row or a column has only small ones.
func (p *avxInnerProduct) correct(redo op.LabelRef) {
	magnitude, small, tiny := p.constant(0x7fffffff), p.vector(), p.vector()
	asm.VBROADCASTSS(p.field("small"), small)
	asm.VBROADCASTSS(p.field("tiny"), tiny)
	columns := asm.GP32()
	asm.XORL(columns, columns)
	for i, sum := range p.left {
		v := p.vector()
		asm.VBROADCASTSS(p.ofTile("pairs", 4*i), v)
		asm.VSUBPS(v, sum, sum)
		asm.VSUBPS(p.ofPanel("pairs"), sum, sum)
		asm.VANDPS(magnitude, sum, v)

		large := p.atLeast(v, small)
		asm.ORL(large, columns)
		asm.ORW(p.ofTile("excused", 2*i), large.As16())
		asm.JZ(redo)

		trusted := p.atLeast(v, tiny)
		asm.ORW(p.ofTile("excused", 2*i), trusted.As16())
		asm.NOTL(trusted)
		asm.ANDW(p.ofPanel("live"), trusted.As16())
		asm.JNZ(redo)
	}
	asm.NOTL(columns)
	asm.ANDW(p.ofTile("required", 0), columns.As16())
	asm.ANDW(p.ofPanel("live"), columns.As16())
	asm.JNZ(redo)
}

// atLeast returns a bit for each lane of v that reaches size, which NaN does not.
func (p *avxInnerProduct) atLeast(v, size reg.VecVirtual) reg.GPVirtual {
	const greaterOrEqual = 0x1d
	bits := asm.GP32()
	if p.lanes == avx512.lanes {
		mask := asm.K()
		asm.VCMPPS(op.U8(greaterOrEqual), size, v, mask)
		asm.KMOVW(mask, bits)
		return bits
	}
	mask := p.vector()
	asm.VCMPPS(op.U8(greaterOrEqual), size, v, mask)
	asm.VMOVMSKPS(mask, bits)
	return bits
}

// store undoes the scaling, and goes to done after the product's last row.
func (p *avxInnerProduct) store(done op.LabelRef) {
	for i := range p.left {
		rowScale, bothScales := p.vector(), p.vector()
		asm.VBROADCASTSS(p.ofTile("scales", 4*i), rowScale)
		asm.VMULPS(p.ofPanel("scales"), rowScale, bothScales)
		asm.VFMADD213PS(at(p.addend, 0), bothScales, p.left[i])
		asm.VFMADD213PS(at(p.addend, p.bytes()), rowScale, p.right[i])
		asm.VMOVUPS(p.left[i], at(p.c, 0))
		asm.VMOVUPS(p.right[i], at(p.c, p.bytes()))
		asm.ADDQ(p.addendStride, p.addend)
		asm.ADDQ(p.cStride, p.c)
		asm.DECQ(p.rowsLeft)
		asm.JZ(done)
	}
}
