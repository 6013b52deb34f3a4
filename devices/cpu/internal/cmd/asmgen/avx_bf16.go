//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	cacheLine     = 64
	panelColumns  = 32
	panelRowBytes = 4 * panelColumns // of pairs, or of sums
	// The strips of micro's kernelShape.
	vectorStrip, vectorRowUnit, pairsInTurn = 12, 4, 4
	tileStrip, tileSide                     = 32, 16
)

// The fields of the structs within BF16Product and packing.
const (
	rowsDType, rowsStarts                                  = 24, 32
	trickleNext, trickleEnd, trickleStep, trickleRows      = 0, 8, 16, 24
	trickleRowBytes, trickleStride, trickleBytes, trickles = 32, 40, 48, 2
)

func avxBF16() {
	includeFieldOffsets()
	includeMacros()

	p := beginStrip("multiplyBF16", vectorStrip)
	p.panels(vectorStrip, vectorRowUnit, p.sumVectors)
	p = beginStrip("multiplyTiles", tileStrip)
	p.panels(tileStrip, tileSide, p.sumTiles)

	asm.Function("configureTiles")
	asm.SignatureExpr("func()")
	macro("LDTILECFG", addressOf(tileConfig()))
	asm.RET()

	asm.Function("releaseTiles")
	asm.SignatureExpr("func()")
	macro("TILERELEASE")
	asm.RET()
}

// tileConfig makes all eight tiles 16 rows of 64 bytes, in palette 1.
func tileConfig() op.Mem {
	config := [cacheLine]byte{0: 1}
	for tile := range 8 {
		config[16+2*tile], config[48+tile] = cacheLine, tileSide
	}
	return asm.ConstData("tileConfig", op.String(config[:]))
}

func addressOf(m op.Mem) reg.GPVirtual {
	r := asm.GP64()
	asm.LEAQ(m, r)
	return r
}

// bf16Strip is the state of the loop over a strip's panels.
type bf16Strip struct {
	*avxFunction
	b, column op.Mem // of the panel at hand
	width     op.Mem // the columns that are left, up to a panel's
	more      op.Mem // the columns after those
	sums      op.Mem // points to a row of 32 floats for each of the strip's, in the stack frame
}

func beginStrip(name string, rows int) *bf16Strip {
	p := &bf16Strip{avxFunction: beginAVX(avx512, name, "BF16Product", "Out[i, j] = sum over d of A[i, d] * B[d, j] + ..., for one strip.")}
	sums := addressOf(asm.AllocLocal(rows*panelRowBytes + cacheLine).Offset(cacheLine - 1))
	asm.ANDQ(op.I8(-cacheLine), sums)
	p.sums, p.b, p.column, p.width = spill(sums), spill(loadWord(p.field("B"))), spill(loadWord(op.U32(0))), asm.AllocLocal(8)
	p.more = asm.AllocLocal(8)
	return p
}

// panels has sum fill p.sums for each panel, with the fewest rows and vectors that cover it, and stores them.
func (p *bf16Strip) panels(tallest, rowUnit int, sum func(height, vectors int)) {
	again, summed := p.label("panel"), p.label("summed")
	placeLabel(again)
	width, most := loadWord(p.field("Columns")), loadWord(op.U32(panelColumns))
	asm.SUBQ(p.column, width)
	asm.MOVQ(width, p.more)
	asm.CMPQ(width, most)
	asm.CMOVQGT(most, width)
	asm.MOVQ(width, p.width)
	asm.SUBQ(width, p.more)
	for height := tallest; height > 0; height -= rowUnit {
		shorter, narrower := p.label("shorter"), p.label("narrower")
		asm.CMPQ(p.length("starts"), op.U8(height-rowUnit))
		asm.JLE(shorter)
		asm.CMPQ(p.width, op.U8(p.lanes))
		asm.JLE(narrower)
		sum(height, 2)
		asm.JMP(summed)
		placeLabel(narrower)
		sum(height, 1)
		asm.JMP(summed)
		placeLabel(shorter)
	}
	placeLabel(summed)
	p.store()
	asm.ADDQ(bf16Bytes(p.field("panelSize")), p.b)
	asm.ADDQ(op.U8(panelColumns), p.column)
	asm.CMPQ(p.more, op.U8(0))
	asm.JNE(again)
	finishAVX()
}

// bf16Bytes loads a number of bfloat16s as bytes.
func bf16Bytes(from op.Op) reg.GPVirtual {
	r := loadWord(from)
	asm.ADDQ(r, r)
	return r
}

// times runs body count times, which may be none, and uses count up.
func (f *avxFunction) times(name string, count reg.Register, body func()) {
	done := f.label("done")
	asm.TESTQ(count, count)
	asm.JZ(done)
	f.repeat(name, count, body)
	placeLabel(done)
}

// sumVectors broadcasts each pair of A to the two vectors of a panel's row.
func (p *bf16Strip) sumVectors(height, vectors int) {
	asm.Commentf("%d rows by %d vectors.", height, vectors)
	const rowsOfBase = 3
	stride, b := bf16Bytes(p.field("AStride")), loadWord(p.b)
	bases := []reg.GPVirtual{loadWord(p.field("a"))}
	for len(bases)*rowsOfBase < height {
		next := addressOf(op.Mem{Base: bases[len(bases)-1], Index: stride, Scale: 2})
		asm.ADDQ(stride, next)
		bases = append(bases, next)
	}
	sums := make([][]reg.VecVirtual, height)
	for i := range sums {
		sums[i] = p.vectors(vectors)
		for _, sum := range sums[i] {
			asm.VXORPS(sum, sum, sum)
		}
	}
	p.times("turn", loadWord(p.field("turns")), func() {
		p.trickle()
		for pair := range pairsInTurn {
			row := p.vectors(vectors)
			for j := range row {
				asm.VMOVUPS(at(b, pair*panelRowBytes+j*cacheLine), row[j])
			}
			for i := range sums {
				a, x := at(bases[i/rowsOfBase], 4*pair), p.vector()
				if i%rowsOfBase > 0 {
					a = a.Idx(stride, uint8(i%rowsOfBase))
				}
				asm.VBROADCASTSS(a, x)
				for j := range row {
					addPairs(row[j], x, sums[i][j])
				}
			}
		}
		for _, base := range bases {
			asm.ADDQ(op.U8(4*pairsInTurn), base)
		}
		asm.ADDQ(op.U32(pairsInTurn*panelRowBytes), b)
	})
	to := loadWord(p.sums)
	for i := range sums {
		for j, sum := range sums[i] {
			asm.VMOVUPS(sum, at(to, i*panelRowBytes+j*cacheLine))
		}
	}
}

// sumTiles keeps the sums in tiles 0 to 3, A in 4 and 5, and B in 6 and 7. B's loads leave A in the level 1 cache.
func (p *bf16Strip) sumTiles(height, across int) {
	asm.Commentf("%d rows by %d tiles.", height, across)
	each := func(do func(i, j int, sums op.U8)) {
		for i := range height / tileSide {
			for j := range across {
				do(i, j, op.U8(2*i+j))
			}
		}
	}
	each(func(_, _ int, sums op.U8) { macro("TILEZERO", sums) })
	aStride, rowBytes := bf16Bytes(p.field("AStride")), loadWord(op.U32(panelRowBytes))
	a, b := []reg.GPVirtual{loadWord(p.field("a")), loadWord(aStride)}, loadWord(p.b)
	asm.SHLQ(op.U8(4), a[1])
	asm.ADDQ(a[0], a[1])
	p.times("turn", loadWord(p.field("turns")), func() {
		each(func(i, j int, sums op.U8) {
			if j == 0 {
				macro("TILELOADD", op.U8(0), a[i], aStride, op.U8(4+i))
				asm.ADDQ(op.U8(cacheLine), a[i])
			}
			if i == 0 {
				macro("TILELOADDT1", op.U8(j*cacheLine), b, rowBytes, op.U8(6+j))
			}
			macro("TDPBF16PS", op.U8(6+j), op.U8(4+i), sums)
		})
		asm.ADDQ(op.U32(tileSide*panelRowBytes), b)
		p.trickle()
		p.trickle()
	})
	each(func(i, j int, sums op.U8) {
		macro("TILESTORED", sums, op.U8(j*cacheLine), addressOf(at(loadWord(p.sums), i*tileSide*panelRowBytes)), rowBytes)
	})
}

// trickle takes a step of each Trickle.
func (p *bf16Strip) trickle() {
	for i := range trickles {
		field := p.field("Ahead").Offset(i * trickleBytes).Offset
		done, sameRow := p.label("fetched"), p.label("within")
		asm.CMPQ(field(trickleStep), op.U8(0))
		asm.JEQ(done)
		address := loadWord(field(trickleNext))
		asm.PREFETCHT1(at(address, 0))
		asm.ADDQ(field(trickleStep), address)
		asm.CMPQ(address, field(trickleEnd))
		asm.JB(sameRow)
		asm.MOVQ(field(trickleEnd), address)
		asm.ADDQ(field(trickleStride), address)
		asm.MOVQ(address, field(trickleEnd))
		asm.SUBQ(field(trickleRowBytes), address)
		asm.DECQ(field(trickleRows))
		asm.JNZ(sameRow)
		asm.MOVQ(op.U32(0), field(trickleStep))
		placeLabel(sameRow)
		asm.MOVQ(address, field(trickleNext))
		placeLabel(done)
	}
}

// lineMask picks some of 32 elements: all as bfloat16s, or each half as float32s.
type lineMask [2]reg.OpmaskVirtual

func newLineMask(bits op.Op) lineMask {
	m := lineMask{asm.K(), asm.K()}
	asm.KMOVD(bits, m[0])
	asm.KSHIFTRD(op.U8(16), m[0], m[1])
	return m
}

// widen loads the elements that the mask picks as float32s, and zeros for the others.
func (m lineMask) widen(dtype tensor.DType, from op.Mem) []reg.VecVirtual {
	halves := avx512.vectors(2)
	for i, v := range halves {
		switch from := from.Offset(i * avx512.lanes * dtype.Size()); dtype {
		case tensor.Float16:
			asm.VCVTPH2PS_Z(from, m[i], v)
		case tensor.BFloat16:
			asm.VPMOVZXWD_Z(from, m[i], v)
			asm.VPSLLD(op.U8(16), v, v)
		default:
			asm.VMOVUPS_Z(from, m[i], v)
		}
	}
	return halves
}

// unlessZero runs body unless the byte or word that compare looks at is zero.
func (f *avxFunction) unlessZero(compare func(a, b op.Op), value op.Mem, body func()) {
	skip := f.label("skip")
	compare(value, op.U8(0))
	asm.JEQ(skip)
	body()
	placeLabel(skip)
}

func (p *bf16Strip) store() {
	asm.Comment("Add the other terms, and store.")
	bits := loadWord(op.I32(-1))
	asm.BZHIQ(loadWord(p.width), bits, bits)
	mask, bias, column := newLineMask(bits.As32()), p.vectors(2), loadWord(p.column)
	for _, v := range bias {
		asm.VXORPS(v, v, v)
	}
	p.unlessZero(asm.CMPQ, p.length("Bias"), func() {
		addTo(bias, mask.widen(tensor.BFloat16, op.Mem{Base: loadWord(p.field("Bias")), Index: column, Scale: 2}))
	})
	floats, stored := p.label("floats"), p.label("stored")
	asm.CMPB(p.field("Out").Offset(rowsDType), op.U8(tensor.Float32))
	asm.JEQ(floats)
	p.storeRows(tensor.BFloat16, mask, bias, column)
	asm.JMP(stored)
	placeLabel(floats)
	p.storeRows(tensor.Float32, mask, bias, column)
	placeLabel(stored)
}

func addTo(sums, terms []reg.VecVirtual) {
	for i, sum := range sums {
		asm.VADDPS(terms[i], sum, sum)
	}
}

// storeRows also prefetches what the next panel reads and writes of each row. What lies past the last may be another core's.
func (p *bf16Strip) storeRows(dtype tensor.DType, mask lineMask, bias []reg.VecVirtual, column reg.Register) {
	size := uint8(dtype.Size())
	prefetchNext := func(row op.Mem, bytes int, prefetch func(op.Mem)) {
		for offset := bytes; offset < 2*bytes; offset += cacheLine {
			prefetch(row.Offset(offset))
		}
	}
	out := addressOf(op.Mem{Base: loadWord(p.field("Out")), Index: column, Scale: size})
	partial, partialStride := floatAt(p.field("partial"), column), floatBytes(p.field("PartialStride"))
	from, start := loadWord(p.sums), loadWord(p.field("starts"))
	p.repeat("row", loadWord(p.length("starts")), func() {
		sums := []reg.VecVirtual{p.load(tensor.Float32, at(from, 0)), p.load(tensor.Float32, at(from, cacheLine))}
		to := op.Mem{Base: out, Index: loadWord(at(start, 0)), Scale: size}
		p.unlessZero(asm.CMPQ, p.length("partial"), func() {
			addTo(sums, mask.widen(tensor.Float32, at(partial, 0)))
			prefetchNext(at(partial, 0), panelRowBytes, func(line op.Mem) { asm.PREFETCHT0(line) })
			asm.ADDQ(partialStride, partial)
		})
		addTo(sums, bias)
		p.unlessZero(asm.CMPB, p.field("Accumulate"), func() { addTo(sums, mask.widen(dtype, to)) })
		if dtype == tensor.BFloat16 {
			asm.VMOVDQU16(narrowBoth(sums[0], sums[1]), mask[0], to)
		} else {
			asm.VMOVUPS(sums[0], mask[0], to)
			asm.VMOVUPS(sums[1], mask[1], to.Offset(cacheLine))
		}
		p.unlessZero(asm.CMPQ, p.more, func() { prefetchNext(to, panelColumns*dtype.Size(), prefetchForWriting) })
		asm.ADDQ(op.U32(panelRowBytes), from)
		asm.ADDQ(op.U8(8), start)
	})
}
