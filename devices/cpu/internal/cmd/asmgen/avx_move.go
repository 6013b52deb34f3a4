package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/tensor"
)

func avxMove(t avxTarget) {
	f := beginAVX(t, "move", "move", "dst[i, j] (+)= src[i, j], converted, for rows of at least one vector.")
	for _, dtype := range dtypes {
		f.when("dtype", int(dtype), func() {
			f.when("kind", moveAdd, func() { f.moveRows(dtype, tensor.Float32, true) })
			if dtype.IsHalf() {
				f.when("kind", moveNarrow, func() { f.moveRows(tensor.Float32, dtype, false) })
			}
			f.moveRows(dtype, tensor.Float32, false)
		})
	}
	asm.RET()
}

// moveRows ends each row with a vector that may overlap the one before. It is read first and
// written last, so that the overlap is not added twice.
func (f *avxFunction) moveRows(from, to tensor.DType, accumulate bool) {
	asm.Commentf("From %v to %v.", from, to)
	src, dst, last := loadWord(f.field("src")), loadWord(f.field("dst")), loadWord(f.field("columns"))
	asm.SUBQ(op.U8(f.lanes), last)
	store := f.storer(to)
	target := func(j reg.Register) op.Mem { return op.Mem{Base: dst, Index: j, Scale: uint8(to.Size())} }
	read := func(j reg.Register) reg.VecVirtual {
		v := f.load(from, op.Mem{Base: src, Index: j, Scale: uint8(from.Size())})
		if accumulate {
			asm.VADDPS(target(j), v, v)
		}
		return v
	}
	f.repeat("row", loadWord(f.field("rows")), func() {
		end, j, again := read(last), asm.GP64(), f.label("column")
		asm.XORQ(j, j)
		placeLabel(again)
		store(read(j), target(j))
		asm.ADDQ(op.U8(f.lanes), j)
		asm.CMPQ(j, last)
		asm.JL(again)
		store(end, target(last))
		asm.ADDQ(f.field("srcStride"), src)
		asm.ADDQ(f.field("dstStride"), dst)
	})
	finishAVX()
}

func (t avxTarget) load(dtype tensor.DType, from op.Mem) reg.VecVirtual {
	v := t.vector()
	switch dtype {
	case tensor.Float16:
		asm.VCVTPH2PS(from, v)
	case tensor.BFloat16:
		asm.VPMOVZXWD(from, v)
		asm.VPSLLD(op.U8(16), v, v)
	default:
		asm.VMOVUPS(from, v)
	}
	return v
}

// storer sets up the constants of a conversion and returns what emits it.
func (t avxTarget) storer(dtype tensor.DType) func(v reg.VecVirtual, to op.Mem) {
	const nearestEven, unordered = 0, 3
	switch dtype {
	case tensor.Float32:
		return func(v reg.VecVirtual, to op.Mem) { asm.VMOVUPS(v, to) }
	case tensor.Float16:
		return func(v reg.VecVirtual, to op.Mem) { asm.VCVTPS2PH(op.U8(nearestEven), v, to) }
	}
	one, half, quiet := t.constant(1), t.constant(0x7fff), t.constant(0x400000)
	return func(v reg.VecVirtual, to op.Mem) {
		rounded := t.vector()
		asm.VPSRLD(op.U8(16), v, rounded)
		asm.VANDPS(one, rounded, rounded)
		asm.VPADDD(half, rounded, rounded)
		asm.VPADDD(v, rounded, rounded)
		if t.lanes == avx512.lanes {
			nan := asm.K()
			asm.VCMPPS(op.U8(unordered), v, v, nan)
			asm.VORPS(quiet, v, nan, rounded)
			asm.VPSRLD(op.U8(16), rounded, rounded)
			asm.VPMOVDW(rounded, to)
			return
		}
		nan, high := t.vector(), asm.XMM()
		asm.VCMPPS(op.U8(unordered), v, v, nan)
		asm.VORPS(quiet, v, v)
		asm.VBLENDVPS(nan, v, rounded, rounded)
		asm.VPSRLD(op.U8(16), rounded, rounded)
		asm.VEXTRACTI128(op.U8(1), rounded, high)
		asm.VPACKUSDW(high, rounded.AsX(), high)
		asm.VMOVDQU(high, to)
	}
}

func avxTranspose() {
	includeFieldOffsets()
	f := beginAVX(avx2, "transpose", "move", "dst[j, i] = src[i, j], widened, in blocks of 8x8. The last ones may overlap.")
	for _, dtype := range dtypes {
		f.when("dtype", int(dtype), func() {
			f.blocks("rows", func(i reg.Register) {
				f.blocks("columns", func(j reg.Register) { f.transposeBlock(dtype, i, j) })
			})
			finishAVX()
		})
	}
	asm.RET()
}

// blocks loops over 0, lanes, 2*lanes, ... and ends with field - lanes.
func (f *avxFunction) blocks(field string, body func(start reg.Register)) {
	start, last, again, done := asm.GP64(), loadWord(f.field(field)), f.label(field), f.label("done")
	asm.SUBQ(op.U8(f.lanes), last)
	asm.XORQ(start, start)
	placeLabel(again)
	body(start)
	asm.CMPQ(start, last)
	asm.JEQ(done)
	asm.ADDQ(op.U8(f.lanes), start)
	asm.CMPQ(start, last)
	asm.CMOVQGT(last, start)
	asm.JMP(again)
	placeLabel(done)
}

func (f *avxFunction) transposeBlock(dtype tensor.DType, i, j reg.Register) {
	corner := func(matrix string, row, column reg.Register, size int) *cursor {
		address, stride := loadWord(row), loadWord(f.field(matrix+"Stride"))
		asm.IMULQ(stride, address)
		asm.ADDQ(f.field(matrix), address)
		asm.LEAQ(op.Mem{Base: address, Index: column, Scale: uint8(size)}, address)
		return &cursor{address: address, stride: stride}
	}
	src, dst := corner("src", i, j, dtype.Size()), corner("dst", j, i, 4)
	pairs, quads := f.vectors(8), f.vectors(8)
	for r := 0; r < 8; r += 2 {
		upper, lower := f.load(dtype, src.next()), f.load(dtype, src.next())
		asm.VUNPCKLPS(lower, upper, pairs[r])
		asm.VUNPCKHPS(lower, upper, pairs[r+1])
	}
	for _, r := range []int{0, 1, 4, 5} {
		asm.VUNPCKLPD(pairs[r+2], pairs[r], quads[r+r%2])
		asm.VUNPCKHPD(pairs[r+2], pairs[r], quads[r+r%2+1])
	}
	for _, halves := range []op.U8{0x20, 0x31} {
		for r := range 4 {
			v := f.vector()
			asm.VPERM2F128(halves, quads[r+4], quads[r], v)
			asm.VMOVUPS(v, dst.next())
		}
	}
}

// cursor walks through addresses that are a stride apart.
type cursor struct {
	address, stride reg.Register
	steps           int
}

func (c *cursor) next() op.Mem {
	c.steps++
	if c.steps%2 == 0 {
		return op.Mem{Base: c.address, Index: c.stride, Scale: 1}
	}
	if c.steps > 1 {
		asm.LEAQ(op.Mem{Base: c.address, Index: c.stride, Scale: 2}, c.address)
	}
	return at(c.address, 0)
}
