package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/tensor"
)

// sweepRows agrees with micro.SweepRows.
const sweepRows = 8

// avxSweep writes only AVX2, as memory sets the pace.
func avxSweep() {
	includeFieldOffsets()
	f := beginAVX(avx2, "dots", "sweep", "sums[i] = sum over j of w[i, j] * x[j], for 8 rows and whole vectors of columns.")
	for _, dtype := range dtypes {
		f.when("dtype", int(dtype), func() { f.dots(dtype) })
	}
	asm.RET()
	f = beginAVX(avx2, "addRows", "sweep", "sums[j] += sum over i of x[i] * w[i, j], for 8 rows and whole vectors of columns.")
	for _, dtype := range dtypes {
		f.when("dtype", int(dtype), func() { f.addRows(dtype) })
	}
	asm.RET()
}

// sweepColumns walks along the rows of w, and calls step with what loads each row's vector at the column j.
// Once for each cache line it prefetches the rows that come next.
func (f *avxFunction) sweepColumns(dtype tensor.DType, step func(j reg.Register, row func(i int) reg.VecVirtual)) {
	const lineBytes = 64
	stride, triple, j := loadWord(f.field("stride")), asm.GP64(), asm.GP64()
	asm.LEAQ(op.Mem{Base: stride, Index: stride, Scale: 2}, triple)
	// Each of these addresses four rows: those of the upper and the lower half, and the same of the next sweep.
	quads := []reg.GPVirtual{loadWord(f.field("w")), asm.GP64(), asm.GP64(), asm.GP64()}
	asm.LEAQ(op.Mem{Base: quads[0], Index: stride, Scale: 4}, quads[1])
	for half := range 2 {
		asm.MOVQ(f.field("ahead"), quads[2+half])
		asm.ADDQ(quads[half], quads[2+half])
	}
	rowAt := func(i int) op.Mem {
		base := quads[i/4]
		return []op.Mem{
			{Base: base}, {Base: base, Index: stride, Scale: 1}, {Base: base, Index: stride, Scale: 2}, {Base: base, Index: triple, Scale: 1},
		}[i%4]
	}
	vectorsInLine := lineBytes / (f.lanes * dtype.Size())
	again, done := f.label("line"), f.label("done")
	asm.XORQ(j, j)
	placeLabel(again)
	for vector := range vectorsInLine {
		for i := range sweepRows / vectorsInLine {
			asm.PREFETCHT0(rowAt(sweepRows + vector*sweepRows/vectorsInLine + i))
		}
		step(j, func(i int) reg.VecVirtual { return f.load(dtype, rowAt(i).Offset(vector*f.lanes*dtype.Size())) })
		asm.ADDQ(op.U8(f.lanes), j)
		asm.CMPQ(j, f.field("columns"))
		asm.JGE(done)
	}
	for _, quad := range quads {
		asm.ADDQ(op.U8(lineBytes), quad)
	}
	asm.JMP(again)
	placeLabel(done)
}

func (f *avxFunction) dots(dtype tensor.DType) {
	sums, x := f.vectors(sweepRows), loadWord(f.field("x"))
	for _, sum := range sums {
		asm.VXORPS(sum, sum, sum)
	}
	f.sweepColumns(dtype, func(j reg.Register, row func(int) reg.VecVirtual) {
		factors := f.load(tensor.Float32, op.Mem{Base: x, Index: j, Scale: 4})
		for i, sum := range sums {
			asm.VFMADD231PS(row(i), factors, sum)
		}
	})
	// Two rounds of pairwise sums leave four rows in each half of sums[0] and sums[4].
	for _, distance := range []int{1, 2} {
		for i := 0; i < sweepRows; i += 2 * distance {
			asm.VHADDPS(sums[i+distance], sums[i], sums[i])
		}
	}
	low, high := f.vector(), f.vector()
	asm.VPERM2F128(op.U8(0x20), sums[4], sums[0], low)
	asm.VPERM2F128(op.U8(0x31), sums[4], sums[0], high)
	asm.VADDPS(high, low, low)
	asm.VMOVUPS(low, at(loadWord(f.field("sums")), 0))
	finishAVX()
}

func (f *avxFunction) addRows(dtype tensor.DType) {
	factors, x, sums := f.vectors(sweepRows), loadWord(f.field("x")), loadWord(f.field("sums"))
	for i, factor := range factors {
		asm.VBROADCASTSS(at(x, 4*i), factor)
	}
	f.sweepColumns(dtype, func(j reg.Register, row func(int) reg.VecVirtual) {
		place := op.Mem{Base: sums, Index: j, Scale: 4}
		sum := f.load(tensor.Float32, place)
		for i, factor := range factors {
			asm.VFMADD231PS(row(i), factor, sum)
		}
		asm.VMOVUPS(sum, place)
	})
	finishAVX()
}
