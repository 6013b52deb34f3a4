package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	shortTileRows = 4
	// Rows and segments are pairs of words.
	entryBytes, secondWord = 16, 8
)

// product holds the state of the loops around a tile. It lives in the stack frame, because a
// tile needs every general register.
type product struct {
	*function
	a, b, c, batches op.Mem
	rows, rowsLeft   op.Mem
	segmentsEnd      op.Mem
	bStep            op.Mem // in bytes
}

func multiply(t target) {
	p := &product{function: begin(t, "multiply", "Product",
		"C[r.C + j] (+)= sum over s, d of A[r.A + s.A + d*AStep] * B[s.B + d*BStep + j], for one panel.")}
	p.a = spill(value(p.field("A")))
	p.b = spill(floatAt(p.field("B"), p.field("bStart")))
	p.c = spill(floatAt(p.field("C"), p.field("cStart")))
	p.batches, p.bStep = spill(value(p.field("Batch"))), spill(floatBytes(p.field("BStep")))
	p.rows, p.rowsLeft = asm.AllocLocal(8), asm.AllocLocal(8)
	end := value(p.length("Segments"))
	asm.SHLQ(op.U8(4), end)
	asm.ADDQ(p.field("Segments"), end)
	p.segmentsEnd = spill(end)

	p.when("Lanewise", 1, func() { p.panel(1, true) })
	widest := len(t.tileRows) - 1
	for width := 1; width < widest; width++ {
		p.when("vectors", width, func() { p.panel(width, false) })
	}
	p.panel(widest, false)
}

// panel loops over the batch and over the tiles of a panel of that many vectors.
func (p *product) panel(width int, lanewise bool) {
	height := p.tileRows[width]
	p.repeat("batch", p.batches, func() {
		next, whole, done := p.label("next"), p.label("whole"), p.label("done")
		asm.MOVQ(value(p.field("Rows")), p.rows)
		asm.MOVQ(value(p.length("Rows")), p.rowsLeft)
		place(next)
		asm.CMPQ(p.rowsLeft, op.U8(height))
		asm.JGE(whole)
		tail := asm.GP64()
		asm.LEAQ(p.field("tail"), tail)
		asm.MOVQ(tail, p.rows)
		if height > shortTileRows {
			asm.CMPQ(p.rowsLeft, op.U8(shortTileRows))
			asm.JG(whole)
			p.tile(shortTileRows, width, lanewise)
			asm.JMP(done)
		}
		place(whole)
		p.tile(height, width, lanewise)
		asm.ADDQ(op.U32(height*entryBytes), p.rows)
		asm.SUBQ(op.U8(height), p.rowsLeft)
		asm.JG(next)
		place(done)
		asm.ADDQ(floatBytes(p.field("ABatch")), p.a)
		asm.ADDQ(floatBytes(p.field("BBatch")), p.b)
		asm.ADDQ(floatBytes(p.field("CBatch")), p.c)
	})
	finish()
}

func (p *product) tile(height, width int, lanewise bool) {
	asm.Commentf("A tile of %d rows by %d vectors.", height, width)
	sums, rows := make([][]reg.VecVirtual, height), make([]reg.GPVirtual, height)
	table, base := value(p.rows), value(p.a)
	for i := range rows {
		rows[i], sums[i] = value(at(table, i*entryBytes)), p.vectors(width)
		asm.LEAQ(op.Mem{Base: base, Index: rows[i], Scale: 4}, rows[i])
		for _, sum := range sums[i] {
			asm.VXORPS(sum, sum, sum)
		}
	}
	again, done := p.label("segment"), p.label("summed")
	segment, aStep, bStep := value(p.field("Segments")), value(p.field("AStep")), value(p.bStep)
	asm.CMPQ(segment, p.segmentsEnd)
	asm.JEQ(done)
	place(again)
	a, b := value(at(segment, 0)), floatAt(p.b, at(segment, secondWord))
	p.repeat("depth", value(p.field("Depth")), func() {
		p.step(sums, rows, a, b, lanewise)
		asm.ADDQ(aStep, a)
		asm.ADDQ(bStep, b)
	})
	asm.ADDQ(op.U8(entryBytes), segment)
	asm.CMPQ(segment, p.segmentsEnd)
	asm.JNE(again)
	place(done)
	p.store(sums)
}

// step adds the outer product of a column of A and a row of B.
func (p *product) step(sums [][]reg.VecVirtual, rows []reg.GPVirtual, a, b reg.Register, lanewise bool) {
	row := p.vectors(len(sums[0]))
	for j, v := range row {
		asm.VMOVUPS(at(b, j*p.bytes()), v)
	}
	for i := range rows {
		element := op.Mem{Base: rows[i], Index: a, Scale: 4}
		switch {
		case lanewise:
			asm.VFMADD231PS(element, row[0], sums[i][0])
		case len(row) == 1 && p.lanes == avx512.lanes:
			asm.VFMADD231PS_BCST(element, row[0], sums[i][0])
		default:
			x := p.vector()
			asm.VBROADCASTSS(element, x)
			for j, v := range row {
				asm.VFMADD231PS(x, v, sums[i][j])
			}
		}
	}
}

func (p *product) store(sums [][]reg.VecVirtual) {
	table, base, rows := value(p.rows), value(p.c), make([]reg.GPVirtual, len(sums))
	for i := range rows {
		rows[i] = value(at(table, i*entryBytes+secondWord))
	}
	each := func(do func(sum reg.VecVirtual, c op.Mem)) {
		for i := range sums {
			for j, sum := range sums[i] {
				do(sum, op.Mem{Base: base, Index: rows[i], Scale: 4, Disp: j * p.bytes()})
			}
		}
	}
	p.when("Accumulate", 1, func() {
		each(func(sum reg.VecVirtual, c op.Mem) { asm.VADDPS(c, sum, sum) })
	})
	each(func(sum reg.VecVirtual, c op.Mem) { asm.VMOVUPS(sum, c) })
}
