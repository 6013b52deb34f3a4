//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/tensor"
)

// bf16Packer is a kernel that packs a source of one dtype.
type bf16Packer struct {
	*avxFunction
	dtype       tensor.DType
	all, last   lineMask
	dst, stride reg.GPVirtual
	starts      reg.GPVirtual
}

func avxBF16Pack() {
	includeFieldOffsets()
	includeMacros()
	order := interleavingOrder()
	packEachDType("gather", "dst[i, r*length + j] = src[i, runs[r] + j]", (*bf16Packer).gather)
	packEachDType("interleave", "dst[j/32, d/2, j%32, d%2] = src[d, j]", func(p *bf16Packer) { p.interleave(order) })
	packEachDType("transposePairs", "dst[j/2, i, j%2] = src[i, j], for 16 rows", (*bf16Packer).transposePairs)
}

func packEachDType(name, formula string, write func(*bf16Packer)) {
	f := beginAVX(avx512, name, "packing", formula+", rounded to bfloat16.")
	for _, dtype := range dtypes {
		other := f.label("other")
		asm.CMPB(f.field("src").Offset(rowsDType), op.U8(dtype))
		asm.JNE(other)
		asm.Commentf("From %v.", dtype)
		write(&bf16Packer{
			avxFunction: f, dtype: dtype, all: newLineMask(loadWord(op.I32(-1)).As32()), last: newLineMask(f.field("mask")),
			dst: loadWord(f.field("dst")), stride: bf16Bytes(f.field("stride")), starts: loadWord(f.field("src").Offset(rowsStarts)),
		})
		finishAVX()
		placeLabel(other)
	}
	asm.RET()
}

func (p *bf16Packer) rows() reg.GPVirtual { return loadWord(p.length("src").Offset(rowsStarts)) }

// element addresses the element of the source that lies so many past base.
func (p *bf16Packer) element(base reg.Register, index op.Mem) op.Mem {
	return op.Mem{Base: base, Index: loadWord(index), Scale: uint8(p.dtype.Size())}
}

// row returns the address of the i-th row from p.starts on.
func (p *bf16Packer) row(i int) reg.GPVirtual {
	return addressOf(p.element(loadWord(p.field("src")), at(p.starts, 8*i)))
}

// line loads 32 elements as bfloat16s.
func (p *bf16Packer) line(from op.Mem, mask lineMask) reg.VecVirtual {
	if p.dtype != tensor.BFloat16 {
		halves := mask.widen(p.dtype, from)
		return narrowBoth(halves[0], halves[1])
	}
	v := p.vector()
	asm.VMOVDQU16_Z(from, mask[0], v)
	return v
}

// eachLine runs body for each line of a row, and moves the sources on.
func (p *bf16Packer) eachLine(body func(lineMask), sources ...reg.Register) {
	p.times("line", loadWord(p.field("whole")), func() {
		body(p.all)
		for _, src := range sources {
			asm.ADDQ(op.U32(panelColumns*p.dtype.Size()), src)
		}
	})
	body(p.last)
}

func (p *bf16Packer) gather() {
	zero, lastLine, runBytes := p.vector(), bf16Bytes(p.field("lastLine")), bf16Bytes(p.field("length"))
	asm.VXORPS(zero, zero, zero)
	p.repeat("row", spill(p.rows()), func() {
		asm.VMOVUPS(zero, op.Mem{Base: p.dst, Index: lastLine, Scale: 1})
		row, run, next := p.row(0), loadWord(p.field("runs")), loadWord(p.dst)
		p.repeat("run", loadWord(p.length("runs")), func() {
			from, to := addressOf(p.element(row, at(run, 0))), loadWord(next)
			p.eachLine(func(mask lineMask) {
				asm.VMOVUPS(p.line(at(from, 0), mask), at(to, 0))
				asm.ADDQ(op.U8(cacheLine), to)
			}, from)
			asm.ADDQ(runBytes, next)
			asm.ADDQ(op.U8(8), run)
		})
		asm.ADDQ(p.stride, p.dst)
		asm.ADDQ(op.U8(8), p.starts)
	})
}

// interleavingOrder is two vectors of indices, which pick the first 16 and the last 16 elements of two lines in turns.
func interleavingOrder() op.Mem {
	var indices [2 * cacheLine]byte
	for i := range 2 * panelColumns {
		indices[2*i] = byte(i/2 + i%2*panelColumns)
	}
	return asm.ConstData("interleavingOrder", op.String(indices[:]))
}

func (p *bf16Packer) interleave(order op.Mem) {
	indices, pairs := p.vectors(2), p.rows()
	for i, v := range indices {
		asm.VMOVUPS(order.Offset(i*cacheLine), v)
	}
	asm.SHRQ(op.U8(1), pairs)
	p.repeat("pair", pairs, func() {
		upper, lower, to := p.row(0), p.row(1), loadWord(p.dst)
		p.eachLine(func(mask lineMask) {
			first, second := p.line(at(upper, 0), mask), p.line(at(lower, 0), mask)
			for i := range indices {
				v := p.vector()
				asm.VMOVAPS(indices[i], v)
				asm.VPERMI2W(second, first, v)
				asm.VMOVUPS(v, at(to, i*cacheLine))
			}
			asm.ADDQ(p.stride, to)
		}, upper, lower)
		asm.ADDQ(op.U32(panelRowBytes), p.dst)
		asm.ADDQ(op.U8(16), p.starts)
	})
}

func (p *bf16Packer) transposePairs() {
	src := loadWord(p.field("src"))
	p.eachLine(func(mask lineMask) {
		rows := make([]reg.VecVirtual, tileSide)
		for i := range rows {
			rows[i] = p.line(p.element(src, at(p.starts, 8*i)), mask)
		}
		for _, v := range p.transpose(rows) {
			asm.VMOVUPS(v, at(p.dst, 0))
			asm.ADDQ(p.stride, p.dst)
		}
	}, src)
}

// transpose returns the columns of 16 rows: first within each 4 by 4 block, and then those blocks.
func (p *bf16Packer) transpose(rows []reg.VecVirtual) []reg.VecVirtual {
	type shuffle func(first, second, dst op.Op)
	mix := func(distance int, low, high shuffle) {
		for i := range rows {
			if i&distance == 0 {
				first, second := rows[i], rows[i+distance]
				rows[i], rows[i+distance] = p.vector(), p.vector()
				low(first, second, rows[i])
				high(first, second, rows[i+distance])
			}
		}
	}
	unpack := func(instruction func(...op.Op)) shuffle {
		return func(first, second, dst op.Op) { instruction(second, first, dst) }
	}
	blocks := func(picks op.U8) shuffle {
		return func(first, second, dst op.Op) { asm.VSHUFF32X4(picks, second, first, dst) }
	}
	const evenBlocks, oddBlocks = 0x88, 0xdd
	mix(1, unpack(asm.VUNPCKLPS), unpack(asm.VUNPCKHPS))
	mix(2, unpack(asm.VUNPCKLPD), unpack(asm.VUNPCKHPD))
	for i := 0; i < len(rows); i += 4 {
		rows[i+1], rows[i+2] = rows[i+2], rows[i+1]
	}
	mix(4, blocks(evenBlocks), blocks(oddBlocks))
	mix(8, blocks(evenBlocks), blocks(oddBlocks))
	return rows
}
