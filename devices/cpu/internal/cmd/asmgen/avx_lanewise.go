//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These agree with the constants of their names in package micro.
const laneTileRows, slideTileRows, slideRows = 8, 4, 3

// The offsets of the fields of a micro.Slide.
const slideLength, slideAStep, slideBStep, slideCStep = 0, 8, 16, 24

// avxLaneProduct holds the state of the loop over the tiles, in the stack frame.
type avxLaneProduct struct {
	*avxFunction
	rows, rowsLeft, segmentsEnd op.Mem
	neighbours                  int // that each row stands for
}

func avxLanewise(t avxTarget) {
	p := &avxLaneProduct{avxFunction: beginAVX(t, "multiplyLanes", "LaneProduct",
		"C[r.C + j] (+)= sum over s of A[r.A + s.A + j] * B[s.B + j], or the same with a slide.")}
	p.rows, p.rowsLeft = spill(loadWord(p.field("Rows"))), spill(loadWord(p.length("Rows")))
	end := loadWord(p.length("Segments"))
	asm.SHLQ(op.U8(4), end)
	asm.ADDQ(p.field("Segments"), end)
	p.segmentsEnd = spill(end)

	sliding := p.label("sliding")
	asm.CMPQ(p.slide(slideLength), op.U8(0))
	asm.JNE(sliding)
	p.neighbours = 1
	p.tiles(laneTileRows, laneTileRows+1)
	placeLabel(sliding)
	p.neighbours = slideRows
	p.tiles(slideTileRows, slideTileRows)
}

func (p *avxLaneProduct) slide(field int) op.Mem { return p.field("Slide").Offset(field) }

// tiles takes tiles of the usual height until the rest fits one.
func (p *avxLaneProduct) tiles(usual, tallest int) {
	next, last := p.label("next"), p.label("last")
	placeLabel(next)
	asm.CMPQ(p.rowsLeft, op.U8(tallest))
	asm.JLE(last)
	p.tile(usual)
	asm.ADDQ(op.U32(usual*entryBytes), p.rows)
	asm.SUBQ(op.U8(usual), p.rowsLeft)
	asm.JMP(next)
	placeLabel(last)
	for height := tallest; height > 0; height-- {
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
	asm.Commentf("A tile of %d rows by %d neighbours, a vector of channels at a time.", height, p.neighbours)
	rows, table := make([]reg.GPVirtual, height), loadWord(p.rows)
	for i := range rows {
		rows[i] = floatAt(p.field("A"), at(table, i*entryBytes))
	}
	channel, again := loadWord(op.U32(0)), p.label("channels")
	placeLabel(again)
	p.prefetch()
	sums := make([][]reg.VecVirtual, height)
	for i := range sums {
		sums[i] = p.vectors(p.neighbours)
		for _, sum := range sums[i] {
			asm.VXORPS(sum, sum, sum)
		}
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

func (p *avxLaneProduct) sumSegments(sums [][]reg.VecVirtual, rows []reg.GPVirtual, b reg.Register) {
	again, done := p.label("segment"), p.label("summed")
	segment, end := loadWord(p.field("Segments")), loadWord(p.segmentsEnd)
	var aStep, bStep reg.GPVirtual
	if p.neighbours > 1 {
		aStep, bStep = loadWord(p.slide(slideAStep)), loadWord(p.slide(slideBStep))
	}
	asm.CMPQ(segment, end)
	asm.JEQ(done)
	placeLabel(again)
	factors := op.Mem{Base: b, Index: loadWord(at(segment, secondWord)), Scale: 4}
	if p.neighbours > 1 {
		p.sumRun(sums, rows, loadWord(at(segment, 0)), factors, aStep, bStep)
	} else {
		factor := p.vector()
		asm.VMOVUPS(factors, factor)
		p.step(sums, rows, loadWord(at(segment, 0)), factor)
	}
	asm.ADDQ(op.U8(entryBytes), segment)
	asm.CMPQ(segment, end)
	asm.JNE(again)
	placeLabel(done)
}

// sumRun slides along a run. Each neighbour takes a factor of B one step after the neighbour before it.
func (p *avxLaneProduct) sumRun(sums [][]reg.VecVirtual, rows []reg.GPVirtual, a reg.Register, factors op.Mem, aStep, bStep op.Op) {
	older, old, latest := p.vector(), p.vector(), p.vector()
	next := func(factor reg.VecVirtual) {
		asm.ADDQ(bStep, factors.Index)
		asm.VMOVUPS(factors, factor)
	}
	step := func(factors ...reg.VecVirtual) {
		p.step(sums, rows, a, factors...)
		asm.ADDQ(aStep, a)
	}
	asm.VMOVUPS(factors, older)
	step(older)
	next(old)
	step(old, older)
	left, ending := loadWord(p.slide(slideLength)), p.label("ending")
	asm.SUBQ(op.U8(2), left)
	asm.JZ(ending)
	p.repeat("run", left, func() {
		next(latest)
		step(latest, old, older)
		asm.VMOVAPS(old, older)
		asm.VMOVAPS(latest, old)
	})
	placeLabel(ending)
	step(nil, old, older)
	p.step(sums, rows, a, nil, nil, old)
}

// step multiplies each row's vector of A by a factor for each neighbour. nil leaves one out.
func (p *avxLaneProduct) step(sums [][]reg.VecVirtual, rows []reg.GPVirtual, a reg.Register, factors ...reg.VecVirtual) {
	isShared := len(factors) > 1 && factors[1] != nil
	for i, row := range rows {
		var x op.Op = op.Mem{Base: row, Index: a, Scale: 4}
		if isShared {
			loaded := p.vector()
			asm.VMOVUPS(x, loaded)
			x = loaded
		}
		for neighbour, factor := range factors {
			if factor != nil {
				asm.VFMADD231PS(x, factor, sums[i][neighbour])
			}
		}
	}
}

func (p *avxLaneProduct) store(sums [][]reg.VecVirtual, c reg.Register) {
	table, bases := loadWord(p.rows), []reg.Register{c}
	for len(bases) < p.neighbours {
		bases = append(bases, floatAt(bases[len(bases)-1], p.slide(slideCStep)))
	}
	each := func(do func(sum reg.VecVirtual, c op.Mem)) {
		for i := range sums {
			row := loadWord(at(table, i*entryBytes+secondWord))
			for neighbour, sum := range sums[i] {
				do(sum, op.Mem{Base: bases[neighbour], Index: row, Scale: 4})
			}
		}
	}
	p.when("Accumulate", 1, func() {
		each(func(sum reg.VecVirtual, c op.Mem) { asm.VADDPS(c, sum, sum) })
	})
	each(func(sum reg.VecVirtual, c op.Mem) { asm.VMOVUPS(sum, c) })
}
