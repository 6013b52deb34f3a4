package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// laneTileRows agrees with the constant of that name in package micro.
const laneTileRows = 8

// avxLaneProduct holds the state of the loop over the tiles, in the stack frame.
type avxLaneProduct struct {
	*avxFunction
	rows, rowsLeft, segmentsEnd op.Mem
}

func avxLanewise(t avxTarget) {
	p := &avxLaneProduct{avxFunction: beginAVX(t, "multiplyLanes", "LaneProduct",
		"C[r.C + j] (+)= sum over s of A[r.A + s.A + j] * B[s.B + j].")}
	p.rows, p.rowsLeft = spill(loadWord(p.field("Rows"))), spill(loadWord(p.length("Rows")))
	end := loadWord(p.length("Segments"))
	asm.SHLQ(op.U8(4), end)
	asm.ADDQ(p.field("Segments"), end)
	p.segmentsEnd = spill(end)

	next, last := p.label("next"), p.label("last")
	placeLabel(next)
	asm.CMPQ(p.rowsLeft, op.U8(laneTileRows+1))
	asm.JLE(last)
	p.tile(laneTileRows)
	asm.ADDQ(op.U32(laneTileRows*entryBytes), p.rows)
	asm.SUBQ(op.U8(laneTileRows), p.rowsLeft)
	asm.JMP(next)
	placeLabel(last)
	for height := laneTileRows + 1; height > 0; height-- {
		other := p.label("shorter")
		asm.CMPQ(p.rowsLeft, op.U8(height))
		asm.JNE(other)
		p.tile(height)
		finishAVX()
		placeLabel(other)
	}
	finishAVX()
}

func (p *avxLaneProduct) tile(height int) {
	asm.Commentf("A tile of %d rows, a vector of channels at a time.", height)
	rows, table := make([]reg.GPVirtual, height), loadWord(p.rows)
	for i := range rows {
		rows[i] = floatAt(p.field("A"), at(table, i*entryBytes))
	}
	channel, again := loadWord(op.U32(0)), p.label("channels")
	placeLabel(again)
	(&avxProduct{avxFunction: p.avxFunction}).prefetch()
	sums := p.vectors(height)
	for _, sum := range sums {
		asm.VXORPS(sum, sum, sum)
	}
	p.sumSegments(sums, rows, floatAt(p.field("B"), channel))
	p.store(sums, floatAt(p.field("C"), channel))
	for _, row := range rows {
		asm.ADDQ(op.U8(p.bytes()), row)
	}
	asm.ADDQ(op.U8(p.lanes), channel)
	asm.CMPQ(channel, p.field("Channels"))
	asm.JL(again)
}

func (p *avxLaneProduct) sumSegments(sums []reg.VecVirtual, rows []reg.GPVirtual, b reg.Register) {
	again, done := p.label("segment"), p.label("summed")
	segment, end := loadWord(p.field("Segments")), loadWord(p.segmentsEnd)
	asm.CMPQ(segment, end)
	asm.JEQ(done)
	placeLabel(again)
	factor := p.vector()
	asm.VMOVUPS(op.Mem{Base: b, Index: loadWord(at(segment, secondWord)), Scale: 4}, factor)
	a := loadWord(at(segment, 0))
	for i, row := range rows {
		asm.VFMADD231PS(op.Mem{Base: row, Index: a, Scale: 4}, factor, sums[i])
	}
	asm.ADDQ(op.U8(entryBytes), segment)
	asm.CMPQ(segment, end)
	asm.JNE(again)
	placeLabel(done)
}

func (p *avxLaneProduct) store(sums []reg.VecVirtual, c reg.Register) {
	table := loadWord(p.rows)
	place := func(i int) op.Mem {
		return op.Mem{Base: c, Index: loadWord(at(table, i*entryBytes+secondWord)), Scale: 4}
	}
	p.when("Accumulate", 1, func() {
		for i, sum := range sums {
			asm.VADDPS(place(i), sum, sum)
		}
	})
	for i, sum := range sums {
		asm.VMOVUPS(sum, place(i))
	}
}
