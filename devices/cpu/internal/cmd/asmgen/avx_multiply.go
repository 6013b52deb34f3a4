//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/tensor"
)

const unrolling = 4

// variant is a way to step through a tile. These are the steppings of package micro.
type variant int

const (
	unpaired variant = iota
	pairedDepth
	pairedRows
	unrolled
)

// avxProduct holds the state of the loops around a tile. It lives in the stack frame, because a
// tile needs every general register.
type avxProduct struct {
	*avxFunction
	a, b, c, batches op.Mem
	rows, rowsLeft   op.Mem
	segmentsEnd      op.Mem
	bStep            op.Mem // in bytes
}

func avxMultiply(t avxTarget) {
	p := &avxProduct{avxFunction: beginAVX(t, "multiply", "Product",
		"C[r.C + j] (+)= sum over s, d of A[r.A + s.A + d*AStep] * B[s.B + d*BStep + j], for one panel.")}
	p.a = spill(loadWord(p.field("A")))
	p.b = spill(floatAt(p.field("B"), p.field("bStart")))
	p.c = spill(floatAt(p.field("C"), p.field("cStart")))
	p.batches, p.bStep = spill(loadWord(p.field("Batch"))), spill(floatBytes(p.field("BStep")))
	p.rows, p.rowsLeft = asm.AllocLocal(8), asm.AllocLocal(8)
	end := loadWord(p.length("Segments"))
	asm.SHLQ(op.U8(4), end)
	asm.ADDQ(p.field("Segments"), end)
	p.segmentsEnd = spill(end)

	p.when("vectors", 1, func() {
		if t.lanes == avx512.lanes {
			p.when("stepping", int(pairedDepth), func() { p.panel(1, pairedDepth) })
			p.when("stepping", int(pairedRows), func() { p.panel(1, pairedRows) })
		}
		p.panel(1, unpaired)
	})
	widest := len(t.tileRows) - 1
	if t.lanes == avx2.lanes {
		p.when("stepping", int(unrolled), func() {
			p.when("vectors", 2, func() { p.panel(2, unrolled) })
			p.panel(widest, unrolled)
		})
	}
	for width := 2; width < widest; width++ {
		p.when("vectors", width, func() { p.panel(width, unpaired) })
	}
	p.panel(widest, unpaired)
}

// panel loops over the batch and over the tiles of a panel of that many vectors.
func (p *avxProduct) panel(width int, v variant) {
	height, short := p.tileRows[width], shortTileRows
	if v == pairedRows {
		height, short = 2*height, 2*short
	}
	p.repeat("batch", p.batches, func() {
		next, whole, done := p.label("next"), p.label("whole"), p.label("done")
		asm.MOVQ(loadWord(p.field("Rows")), p.rows)
		asm.MOVQ(loadWord(p.length("Rows")), p.rowsLeft)
		placeLabel(next)
		asm.CMPQ(p.rowsLeft, op.U8(height))
		asm.JGE(whole)
		tail := asm.GP64()
		asm.LEAQ(p.field("tail"), tail)
		asm.MOVQ(tail, p.rows)
		if height > short {
			asm.CMPQ(p.rowsLeft, op.U8(short))
			asm.JG(whole)
			p.tile(short, width, v)
			asm.JMP(done)
		}
		placeLabel(whole)
		p.tile(height, width, v)
		asm.ADDQ(op.U32(height*entryBytes), p.rows)
		asm.SUBQ(op.U8(height), p.rowsLeft)
		asm.JG(next)
		placeLabel(done)
		asm.ADDQ(floatBytes(p.field("ABatch")), p.a)
		asm.ADDQ(floatBytes(p.field("BBatch")), p.b)
		asm.ADDQ(floatBytes(p.field("CBatch")), p.c)
	})
	finishAVX()
}

func (p *avxProduct) tile(height, width int, v variant) {
	asm.Commentf("A tile of %d rows by %d vectors.", height, width)
	if v == pairedDepth {
		width = 2
	}
	sums, rows := make([][]reg.VecVirtual, height), make([]reg.GPVirtual, height)
	table, base := loadWord(p.rows), loadWord(p.a)
	for i := range rows {
		if v != pairedRows || i%2 == 0 {
			rows[i] = loadWord(at(table, i*entryBytes))
			asm.LEAQ(op.Mem{Base: base, Index: rows[i], Scale: 4}, rows[i])
		}
		sums[i] = p.vectors(width)
		for _, sum := range sums[i] {
			asm.VXORPS(sum, sum, sum)
		}
	}
	again, done := p.label("segment"), p.label("summed")
	segment, aStep, bStep := loadWord(p.field("Segments")), loadWord(p.field("AStep")), loadWord(p.bStep)
	asm.CMPQ(segment, p.segmentsEnd)
	asm.JEQ(done)
	placeLabel(again)
	p.prefetch()
	p.prefetchRows()
	a, b := loadWord(at(segment, 0)), floatAt(p.b, at(segment, secondWord))
	depth := loadWord(p.field("Depth"))
	switch v {
	case pairedDepth:
		asm.SHRQ(op.U8(1), depth)
	case unrolled:
		asm.SHRQ(op.U8(2), depth)
	}
	p.repeat("depth", depth, func() {
		switch v {
		case pairedDepth:
			p.stepTwoDeep(sums, rows, a, &cursor{address: b, stride: bStep})
			asm.ADDQ(op.U8(2), a)
			asm.LEAQ(op.Mem{Base: b, Index: bStep, Scale: 2}, b)
			return
		case unrolled:
			for ahead := range unrolling {
				p.step(sums, rows, a, b, ahead)
			}
			asm.ADDQ(op.U8(unrolling), a)
			asm.ADDQ(op.U32(unrolling*width*p.bytes()), b)
			return
		case pairedRows:
			p.stepRowPairs(sums, rows, a, b)
		default:
			p.step(sums, rows, a, b, 0)
		}
		asm.ADDQ(aStep, a)
		asm.ADDQ(bStep, b)
	})
	asm.ADDQ(op.U8(entryBytes), segment)
	asm.CMPQ(segment, p.segmentsEnd)
	asm.JNE(again)
	placeLabel(done)
	p.store(p.unpair(sums, v))
}

// step adds the outer product of a column of A and a row of B. Only dense operands can be read ahead.
func (p *avxProduct) step(sums [][]reg.VecVirtual, rows []reg.GPVirtual, a, b reg.Register, ahead int) {
	row := p.vectors(len(sums[0]))
	for j := range row {
		asm.VMOVUPS(at(b, (ahead*len(row)+j)*p.bytes()), row[j])
	}
	for i := range rows {
		element := op.Mem{Base: rows[i], Index: a, Scale: 4, Disp: 4 * ahead}
		switch {
		case len(row) == 1 && p.lanes == avx512.lanes:
			asm.VFMADD231PS_BCST(element, row[0], sums[i][0])
		default:
			x := p.vector()
			asm.VBROADCASTSS(element, x)
			for j := range row {
				asm.VFMADD231PS(x, row[j], sums[i][j])
			}
		}
	}
}

// stepTwoDeep takes two steps at once. The even lanes of a row's two sums gather the first
// step's terms, and the odd lanes the second's.
func (p *avxProduct) stepTwoDeep(sums [][]reg.VecVirtual, rows []reg.GPVirtual, a reg.Register, b *cursor) {
	first, second, low := p.load(tensor.Float32, b.next()), p.load(tensor.Float32, b.next()), p.vector()
	asm.VUNPCKLPS(second, first, low)
	asm.VUNPCKHPS(second, first, second)
	for i := range rows {
		pair := p.vector()
		asm.VBROADCASTSD(op.Mem{Base: rows[i], Index: a, Scale: 4}, pair)
		asm.VFMADD231PS(pair, low, sums[i][0])
		asm.VFMADD231PS(pair, second, sums[i][1])
	}
}

// stepRowPairs works on two rows at once. The even lanes of their two sums gather the upper
// row's terms, and the odd lanes the lower's.
func (p *avxProduct) stepRowPairs(sums [][]reg.VecVirtual, rows []reg.GPVirtual, a, b reg.Register) {
	high, low := p.load(tensor.Float32, at(b, 0)), p.vector()
	asm.VUNPCKLPS(high, high, low)
	asm.VUNPCKHPS(high, high, high)
	for i := 0; i < len(rows); i += 2 {
		pair := p.vector()
		asm.VBROADCASTSD(op.Mem{Base: rows[i], Index: a, Scale: 4}, pair)
		asm.VFMADD231PS(pair, low, sums[i][0])
		asm.VFMADD231PS(pair, high, sums[i+1][0])
	}
}

// unpair returns the sums with every column in its own lane.
func (p *avxProduct) unpair(sums [][]reg.VecVirtual, v variant) [][]reg.VecVirtual {
	split := func(low, high reg.VecVirtual) (even, odd reg.VecVirtual) {
		even, odd = p.vector(), p.vector()
		asm.VSHUFPS(op.U8(0x88), high, low, even)
		asm.VSHUFPS(op.U8(0xdd), high, low, odd)
		return even, odd
	}
	for i := range sums {
		if v == pairedDepth {
			even, odd := split(sums[i][0], sums[i][1])
			asm.VADDPS(odd, even, even)
			sums[i] = []reg.VecVirtual{even}
		} else if v == pairedRows && i%2 == 0 {
			sums[i][0], sums[i+1][0] = split(sums[i][0], sums[i+1][0])
		}
	}
	return sums
}

// prefetch moves the stream on, and replaces it with the later one at its end.
func (p *avxFunction) prefetch() {
	const next, end, lines, lineBytes = 0, 8, 16, 64
	ahead, later, done := p.field("ahead"), p.field("later"), p.label("fetched")
	count := loadWord(ahead.Offset(lines))
	asm.TESTQ(count, count)
	asm.JZ(done)
	address := loadWord(ahead.Offset(next))
	p.repeat("line", count, func() {
		asm.PREFETCHT1(at(address, 0))
		asm.ADDQ(op.U8(lineBytes), address)
	})
	asm.MOVQ(address, ahead.Offset(next))
	asm.CMPQ(address, ahead.Offset(end))
	asm.JB(done)
	for _, word := range []int{next, end, lines} {
		asm.MOVQ(loadWord(later.Offset(word)), ahead.Offset(word))
	}
	asm.MOVQ(count, later.Offset(lines))
	placeLabel(done)
}

// prefetchRows moves the stream of rows on.
func (p *avxFunction) prefetchRows() {
	const next, end, lines, rows, rowBytes, stride, lineBytes = 0, 8, 16, 24, 32, 40, 64
	stream, done, sameRow := p.field("upcoming"), p.label("fetched"), p.label("within")
	count := loadWord(stream.Offset(lines))
	asm.TESTQ(count, count)
	asm.JZ(done)
	address := loadWord(stream.Offset(next))
	p.repeat("line", count, func() {
		asm.PREFETCHT1(at(address, 0))
		asm.ADDQ(op.U8(lineBytes), address)
		asm.CMPQ(address, stream.Offset(end))
		asm.JB(sameRow)
		asm.MOVQ(stream.Offset(end), address)
		asm.ADDQ(stream.Offset(stride), address)
		asm.MOVQ(address, stream.Offset(end))
		asm.SUBQ(stream.Offset(rowBytes), address)
		asm.DECQ(stream.Offset(rows))
		asm.JNZ(sameRow)
		asm.MOVQ(op.U32(0), stream.Offset(lines))
		asm.JMP(done)
		placeLabel(sameRow)
	})
	asm.MOVQ(address, stream.Offset(next))
	placeLabel(done)
}

func (p *avxProduct) store(sums [][]reg.VecVirtual) {
	table, base := loadWord(p.rows), loadWord(p.c)
	each := func(do func(sum reg.VecVirtual, c op.Mem)) {
		for i := range sums {
			row := loadWord(at(table, i*entryBytes+secondWord))
			for j, sum := range sums[i] {
				do(sum, op.Mem{Base: base, Index: row, Scale: 4, Disp: j * p.bytes()})
			}
		}
	}
	p.when("Accumulate", 1, func() {
		each(func(sum reg.VecVirtual, c op.Mem) { asm.VADDPS(c, sum, sum) })
	})
	each(func(sum reg.VecVirtual, c op.Mem) { asm.VMOVUPS(sum, c) })
}
