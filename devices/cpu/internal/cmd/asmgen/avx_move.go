//go:build asmgen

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
			if dtype == tensor.BFloat16 {
				f.when("kind", moveRound, f.roundRow)
			}
			if dtype.IsHalf() {
				f.when("kind", moveNarrow, func() {
					if dtype == tensor.BFloat16 && t.lanes == avx2.lanes {
						f.narrowLongRows()
					}
					f.moveRows(tensor.Float32, dtype, false)
				})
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

// roundRow rounds one row to bfloat16 in place. It does no harm that the last vector overlaps.
func (f *avxFunction) roundRow() {
	asm.Comment("Round to bfloat16 in place.")
	row, round, upperHalf := loadWord(f.field("dst")), f.bfloat16Rounder(), f.constant(0xffff0000)
	f.steps("columns", f.lanes, func(j reg.Register) {
		values := op.Mem{Base: row, Index: j, Scale: 4}
		v := round(f.load(tensor.Float32, values))
		asm.VANDPS(upperHalf, v, v)
		asm.VMOVUPS(v, values)
	})
	finishAVX()
}

// narrowLongRows takes rows of two vectors or more. It parts their upper and lower halves, and rounds all 16 in lanes of 16 bits,
// unless there is a NaN.
func (f *avxFunction) narrowLongRows() {
	const unordered, evenThenOdd, rowsAhead = 3, 0xd8, 8
	short := f.label("short")
	asm.CMPQ(f.field("columns"), op.U8(2*f.lanes))
	asm.JL(short)
	upperThenLower := asm.ConstData("upperThenLower", op.String("\x02\x03\x06\x07\x0a\x0b\x0e\x0f\x00\x01\x04\x05\x08\x09\x0c\x0d"))
	order, one, half, store := f.vector(), f.constant(0x0001_0001), f.constant(0x7ffe_7ffe), f.storer(tensor.BFloat16)
	asm.VBROADCASTI128(upperThenLower, order)
	src, dst := loadWord(f.field("src")), loadWord(f.field("dst"))
	f.repeat("row", loadWord(f.field("rows")), func() {
		// A product narrows a few lines of each row of its result, which another core may hold.
		ahead := addressOf(op.Mem{Base: dst, Index: loadWord(f.field("dstStride")), Scale: rowsAhead})
		f.steps("columns", 2*f.lanes, func(j reg.Register) {
			from, to := op.Mem{Base: src, Index: j, Scale: 4}, op.Mem{Base: dst, Index: j, Scale: 2}
			a, b := f.load(tensor.Float32, from), f.load(tensor.Float32, from.Offset(f.bytes()))
			prefetchForWriting(op.Mem{Base: ahead, Index: j, Scale: 2})
			upper, carry, numbers, done := f.vector(), f.vector(), f.label("numbers"), f.label("narrowed")
			asm.VCMPPS(op.U8(unordered), a, b, carry)
			asm.VTESTPS(carry, carry)
			asm.JZ(numbers)
			store(a, to)
			store(b, to.Offset(f.bytes()/2))
			asm.JMP(done)
			placeLabel(numbers)
			asm.VPSHUFB(order, a, a)
			asm.VPSHUFB(order, b, b)
			asm.VPUNPCKLQDQ(b, a, upper)
			asm.VPUNPCKHQDQ(b, a, a)
			// The top bit of the average is the carry of lower + 0x7fff + odd.
			asm.VPAND(one, upper, carry)
			asm.VPOR(half, carry, carry)
			asm.VPAVGW(a, carry, carry)
			asm.VPSRLW(op.U8(15), carry, carry)
			asm.VPADDW(carry, upper, upper)
			asm.VPERMQ(op.U8(evenThenOdd), upper, upper)
			asm.VMOVDQU(upper, to)
			placeLabel(done)
		})
		asm.ADDQ(f.field("srcStride"), src)
		asm.ADDQ(f.field("dstStride"), dst)
	})
	finishAVX()
	placeLabel(short)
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
	const nearestEven = 0
	switch dtype {
	case tensor.Float32:
		return func(v reg.VecVirtual, to op.Mem) { asm.VMOVUPS(v, to) }
	case tensor.Float16:
		return func(v reg.VecVirtual, to op.Mem) { asm.VCVTPS2PH(op.U8(nearestEven), v, to) }
	}
	round := t.bfloat16Rounder()
	return func(v reg.VecVirtual, to op.Mem) {
		rounded := round(v)
		asm.VPSRLD(op.U8(16), rounded, rounded)
		if t.lanes == avx512.lanes {
			asm.VPMOVDW(rounded, to)
			return
		}
		high := asm.XMM()
		asm.VEXTRACTI128(op.U8(1), rounded, high)
		asm.VPACKUSDW(high, rounded.AsX(), high)
		asm.VMOVDQU(high, to)
	}
}

// bfloat16Rounder sets up constants, and returns what puts the nearest bfloat16 in the upper half of each lane. That uses v up.
func (t avxTarget) bfloat16Rounder() func(v reg.VecVirtual) reg.VecVirtual {
	const unordered = 3
	one, half, quiet := t.constant(1), t.constant(0x7fff), t.constant(0x400000)
	return func(v reg.VecVirtual) reg.VecVirtual {
		rounded := t.vector()
		asm.VPSRLD(op.U8(16), v, rounded)
		asm.VANDPS(one, rounded, rounded)
		asm.VPADDD(half, rounded, rounded)
		asm.VPADDD(v, rounded, rounded)
		if t.lanes == avx512.lanes {
			nan := asm.K()
			asm.VCMPPS(op.U8(unordered), v, v, nan)
			asm.VORPS(quiet, v, nan, rounded)
			return rounded
		}
		nan := t.vector()
		asm.VCMPPS(op.U8(unordered), v, v, nan)
		asm.VORPS(quiet, v, v)
		asm.VBLENDVPS(nan, v, rounded, rounded)
		return rounded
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

// steps is like blocks for any size, with a tighter loop and a second copy of the body for the last block.
func (f *avxFunction) steps(field string, size int, body func(start reg.Register)) {
	start, last, again, end := asm.GP64(), loadWord(f.field(field)), f.label(field), f.label("last")
	asm.SUBQ(op.U8(size), last)
	asm.JZ(end)
	asm.XORQ(start, start)
	placeLabel(again)
	body(start)
	asm.ADDQ(op.U8(size), start)
	asm.CMPQ(start, last)
	asm.JL(again)
	placeLabel(end)
	body(last)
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
