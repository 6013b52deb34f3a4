//go:build asmgen

package main

import (
	"github.com/mmcloughlin/avo/attr"
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/tensor"
)

// avxSweep writes only AVX2, as memory sets the pace.
func avxSweep() {
	includeFieldOffsets()
	widening := wideningShuffle()
	write := func(name, formula string, kernel func(*avxSweeper)) {
		f := beginAVX(avx2, name, "sweep", formula)
		for _, dtype := range dtypes {
			f.when("dtype", int(dtype), func() {
				s := &avxSweeper{avxFunction: f, dtype: dtype, widening: f.load(tensor.Float32, widening)}
				kernel(s)
				finishAVX()
			})
		}
		asm.RET()
	}
	write("dots", dotsFormula, (*avxSweeper).dots)
	write("addRows", addRowsFormula, (*avxSweeper).addRows)
}

// wideningShuffle returns the control of a VPSHUFB that makes float32s of 8 bfloat16s, which both halves of its source hold.
func wideningShuffle() op.Mem {
	const zeros = 0x8080
	control := asm.GLOBL("sweepWidening", attr.RODATA|attr.NOPTR)
	for lane := range avx2.lanes {
		asm.DATA(4*lane, op.U32((2*lane+1)<<24|2*lane<<16|zeros))
	}
	return control
}

// avxSweeper writes a sweep over one dtype.
type avxSweeper struct {
	*avxFunction
	dtype    tensor.DType
	widening reg.VecVirtual
	// w, x and sums are those of the present turn and vector.
	w, x, sums reg.GPVirtual
}

// turns runs body for each turn and vector. byRow names the one of x and sums that has an element for each row of w.
func (s *avxSweeper) turns(byRow string, body func()) {
	turn, again := asm.AllocLocal(8), s.label("turn")
	asm.MOVQ(op.U32(0), turn)
	s.w = loadWord(s.field("w"))
	placeLabel(again)
	start := func(name string) reg.GPVirtual {
		if name == byRow {
			return floatAt(s.field(name), turn)
		}
		return loadWord(s.field(name))
	}
	s.x, s.sums = start("x"), start("sums")
	s.repeat("vector", spill(loadWord(s.field("vectors"))), func() {
		body()
		asm.ADDQ(floatBytes(s.field("xStride")), s.x)
		asm.ADDQ(floatBytes(s.field("sumsStride")), s.sums)
	})
	asm.ADDQ(s.field("step"), s.w)
	asm.INCQ(turn)
	asm.CMPQ(turn, loadWord(s.field("turns")))
	asm.JL(again)
}

// eachRow calls visit with each row's element of x or sums.
func (s *avxSweeper) eachRow(first reg.Register, visit func(i int, element op.Mem)) {
	element, apart := loadWord(first), floatBytes(s.field("apart"))
	for i := range sweepRows {
		visit(i, at(element, 0))
		asm.ADDQ(apart, element)
	}
}

// widen reads a vector of w. For bfloat16 it takes one instruction of the arithmetic pipes, where load takes two.
func (s *avxSweeper) widen(from op.Mem) op.Op {
	switch s.dtype {
	case tensor.Float32:
		return from
	case tensor.BFloat16:
		v := s.vector()
		asm.VBROADCASTI128(from, v)
		asm.VPSHUFB(s.widening, v, v)
		return v
	}
	return s.load(s.dtype, from)
}

// columns walks along the rows of a turn, and calls step with what reads each row's vector at the column j.
// Once for each cache line it prefetches a later one.
func (s *avxSweeper) columns(step func(j reg.Register, row func(i int) op.Op)) {
	const lineBytes = 64
	stride, triple, j := loadWord(s.field("stride")), asm.GP64(), asm.GP64()
	asm.LEAQ(op.Mem{Base: stride, Index: stride, Scale: 2}, triple)
	// Each of these addresses four rows: those of the upper and the lower half, and the same further ahead.
	quads := []reg.GPVirtual{loadWord(s.w), asm.GP64(), asm.GP64(), asm.GP64()}
	asm.LEAQ(op.Mem{Base: quads[0], Index: stride, Scale: 4}, quads[1])
	for half := range 2 {
		asm.MOVQ(s.field("ahead"), quads[2+half])
		asm.ADDQ(quads[half], quads[2+half])
	}
	rowAt := func(i int) op.Mem {
		base := quads[i/4]
		return []op.Mem{
			{Base: base}, {Base: base, Index: stride, Scale: 1}, {Base: base, Index: stride, Scale: 2}, {Base: base, Index: triple, Scale: 1},
		}[i%4]
	}
	vectorBytes := s.lanes * s.dtype.Size()
	vectorsInLine := lineBytes / vectorBytes
	again, done := s.label("line"), s.label("done")
	asm.XORQ(j, j)
	placeLabel(again)
	for vector := range vectorsInLine {
		for i := range sweepRows / vectorsInLine {
			asm.PREFETCHT0(rowAt(sweepRows + vector*sweepRows/vectorsInLine + i))
		}
		step(j, func(i int) op.Op { return s.widen(rowAt(i).Offset(vector * vectorBytes)) })
		asm.ADDQ(op.U8(s.lanes), j)
		asm.CMPQ(j, s.field("columns"))
		asm.JGE(done)
	}
	for _, quad := range quads {
		asm.ADDQ(op.U8(lineBytes), quad)
	}
	asm.JMP(again)
	placeLabel(done)
}

func (s *avxSweeper) dots() {
	results := asm.AllocLocal(s.bytes())
	s.turns("sums", func() {
		sums := s.vectors(sweepRows)
		for _, sum := range sums {
			asm.VXORPS(sum, sum, sum)
		}
		s.columns(func(j reg.Register, row func(int) op.Op) {
			factors := s.load(tensor.Float32, op.Mem{Base: s.x, Index: j, Scale: 4})
			for i, sum := range sums {
				asm.VFMADD231PS(row(i), factors, sum)
			}
		})
		asm.VMOVUPS(s.totals(sums), results)
		s.eachRow(s.sums, func(i int, element op.Mem) {
			result := asm.GP32()
			asm.MOVL(results.Offset(4*i), result)
			asm.MOVL(result, element)
		})
	})
}

// totals returns a vector with the total of each of the sums, which it overwrites.
func (s *avxSweeper) totals(sums []reg.VecVirtual) reg.VecVirtual {
	// Two rounds of pairwise sums leave four rows in each half of sums[0] and sums[4].
	for _, distance := range []int{1, 2} {
		for i := 0; i < sweepRows; i += 2 * distance {
			asm.VHADDPS(sums[i+distance], sums[i], sums[i])
		}
	}
	low, high := s.vector(), s.vector()
	asm.VPERM2F128(op.U8(0x20), sums[4], sums[0], low)
	asm.VPERM2F128(op.U8(0x31), sums[4], sums[0], high)
	asm.VADDPS(high, low, low)
	return low
}

func (s *avxSweeper) addRows() {
	s.turns("x", func() {
		factors := s.vectors(sweepRows)
		s.eachRow(s.x, func(i int, element op.Mem) { asm.VBROADCASTSS(element, factors[i]) })
		s.columns(func(j reg.Register, row func(int) op.Op) {
			place := op.Mem{Base: s.sums, Index: j, Scale: 4}
			sum := s.load(tensor.Float32, place)
			for i, factor := range factors {
				asm.VFMADD231PS(row(i), factor, sum)
			}
			asm.VMOVUPS(sum, place)
		})
	})
}
