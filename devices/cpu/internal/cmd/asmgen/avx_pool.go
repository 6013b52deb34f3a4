//go:build asmgen

package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Predicates of VCMPPS.
const (
	unordered = op.U8(0x03)
	greater   = op.U8(0x1e)
)

// prefetchBytes is how far ahead pixels are fetched. The processor's own prefetcher loses track of
// the hops between a window's rows.
const prefetchBytes = 8 << 10

// avxPooler is the kernel of one vector width being written.
type avxPooler struct {
	lanes      int
	strip      reg.Register
	pixel, row reg.Register // in bytes
	square     bool         // the windows are 2x2, so their loops are unrolled
	labels     int
}

// poolPlace is one vector of channels of one window.
type poolPlace struct {
	x, dx, y reg.Register
}

// avxPool writes the kernels of micro.PoolPlan, which work on one strip.
func avxPool() {
	includeFieldOffsets()
	avxPoolKernel("poolAVX2", 8)
	avxPoolKernel("poolAVX512", 16)
}

func avxPoolKernel(name string, lanes int) {
	asm.Function(name)
	asm.SignatureExpr("func(s *struct{}, pass uint8)")
	f := &avxPooler{lanes: lanes, strip: asm.Load(asm.Param("s"), asm.GP64())}
	f.pixel, f.row = f.bytes("pixel"), f.bytes("row")
	chosen := asm.Load(asm.Param("pass"), asm.GP8())
	// In the order of micro.PoolPass.
	for number, p := range []struct {
		formula string
		body    func(poolPlace)
	}{
		{"y = max(x)", f.max},
		{"dx[argmax(x)] += y", func(p poolPlace) { f.maxGradient(p, true) }},
		{"y = sum(x) * share", f.average},
		{"dx += y * share", func(p poolPlace) { f.averageGradient(p, true) }},
		{"dx = y at argmax(x), else 0", func(p poolPlace) { f.maxGradient(p, false) }},
		{"dx = y * share", func(p poolPlace) { f.averageGradient(p, false) }},
	} {
		other := f.label("other")
		asm.CMPB(chosen, op.U8(number))
		asm.JNE(op.LabelRef(other))
		asm.Comment(p.formula)
		general := f.label("general")
		for _, field := range []string{"rows", "columns"} {
			asm.CMPQ(f.field(field), op.U8(2))
			asm.JNE(op.LabelRef(general))
		}
		f.eachPlace(true, p.body)
		asm.Label(general)
		f.eachPlace(false, p.body)
		asm.Label(other)
	}
	asm.RET()
}

func (f *avxPooler) max(p poolPlace) {
	best := f.load(op.Mem{Base: p.x})
	f.eachPixel(p.x, func(pixel op.Mem) {
		x := f.load(prefetched(pixel))
		f.blend(f.beats(x, best), x, best)
	})
	asm.VMOVUPS(best, op.Mem{Base: p.y})
}

// maxGradient tells the pixels of a window apart by counting them.
func (f *avxPooler) maxGradient(p poolPlace, add bool) {
	best, winner, count, minusOne := f.load(op.Mem{Base: p.x}), f.zero(), f.zero(), f.zero()
	if f.lanes == 16 {
		asm.VPTERNLOGD(op.U8(0xff), count, count, minusOne)
	} else {
		asm.VPCMPEQD(count, count, minusOne)
	}
	f.eachPixel(p.x, func(pixel op.Mem) {
		x := f.load(prefetched(pixel))
		wins := f.beats(x, best)
		f.blend(wins, x, best)
		f.blend(wins, count, winner)
		asm.VPSUBD(minusOne, count, count)
	})
	dy, zero := f.load(op.Mem{Base: p.y}), f.zero()
	f.eachPixel(p.dx, func(pixel op.Mem) {
		hit, dx := f.mask(), f.vector()
		asm.VPCMPEQD(zero, winner, hit)
		if f.lanes == 16 {
			asm.VMOVAPS_Z(dy, hit, dx)
		} else {
			asm.VANDPS(dy, hit, dx)
		}
		f.emit(dx, pixel, add)
		asm.VPADDD(minusOne, winner, winner)
	})
}

func (f *avxPooler) average(p poolPlace) {
	sum := f.zero()
	f.eachPixel(p.x, func(pixel op.Mem) { asm.VADDPS(prefetched(pixel), sum, sum) })
	asm.VMOVUPS(f.timesShare(sum), op.Mem{Base: p.y})
}

func (f *avxPooler) averageGradient(p poolPlace, add bool) {
	dx := f.timesShare(op.Mem{Base: p.y})
	f.eachPixel(p.dx, func(pixel op.Mem) { f.emit(dx, prefetched(pixel), add) })
}

func prefetched(pixel op.Mem) op.Mem {
	asm.PREFETCHT0(pixel.Offset(prefetchBytes))
	return pixel
}

func (f *avxPooler) timesShare(x op.Op) reg.Register {
	product := f.vector()
	asm.VBROADCASTSS(f.field("share"), product)
	asm.VMULPS(x, product, product)
	return product
}

func (f *avxPooler) emit(x reg.Register, to op.Mem, add bool) {
	if add {
		sum := f.vector()
		asm.VADDPS(to, x, sum)
		x = sum
	}
	asm.VMOVUPS(x, to)
}

// beats returns the lanes where x is larger than best, or NaN.
func (f *avxPooler) beats(x, best reg.Register) reg.Register {
	larger, nan := f.mask(), f.mask()
	asm.VCMPPS(greater, best, x, larger)
	asm.VCMPPS(unordered, x, x, nan)
	if f.lanes == 16 {
		asm.KORW(nan, larger, larger)
	} else {
		asm.VORPS(nan, larger, larger)
	}
	return larger
}

// blend copies some lanes of from into to.
func (f *avxPooler) blend(lanes, from, to reg.Register) {
	if f.lanes == 16 {
		asm.VBLENDMPS(from, to, lanes, to)
	} else {
		asm.VBLENDVPS(lanes, from, to, to)
	}
}

// eachPlace runs body on the whole strip, and returns from the kernel.
func (f *avxPooler) eachPlace(square bool, body func(poolPlace)) {
	f.square = square
	window := poolPlace{f.word(f.field("x")), f.word(f.field("dx")), f.word(f.field("y"))}
	step := asm.AllocLocal(8)
	asm.MOVQ(f.bytes("window"), step)
	f.repeat("windows", 1, func() {
		p := poolPlace{f.word(window.x), f.word(window.dx), f.word(window.y)}
		f.repeat("channels", f.lanes, func() {
			asm.PREFETCHT0(op.Mem{Base: p.y, Disp: prefetchBytes / 4})
			body(p)
			for _, pointer := range []reg.Register{p.x, p.dx, p.y} {
				asm.ADDQ(op.U8(4*f.lanes), pointer)
			}
		})
		asm.ADDQ(step, window.x)
		asm.ADDQ(step, window.dx)
		asm.ADDQ(f.pixel, window.y)
	})
	asm.VZEROUPPER()
	asm.RET()
}

func (f *avxPooler) eachPixel(corner reg.Register, body func(pixel op.Mem)) {
	row := f.word(corner)
	if f.square {
		for range 2 {
			body(op.Mem{Base: row})
			body(op.Mem{Base: row, Index: f.pixel, Scale: 1})
			asm.ADDQ(f.row, row)
		}
		return
	}
	f.repeat("rows", 1, func() {
		pixel := f.word(row)
		f.repeat("columns", 1, func() {
			body(op.Mem{Base: pixel})
			asm.ADDQ(f.pixel, pixel)
		})
		asm.ADDQ(f.row, row)
	})
}

// repeat runs body once for every step of a field's count.
func (f *avxPooler) repeat(field string, step int, body func()) {
	left, again := f.word(f.field(field)), f.label(field)
	asm.Label(again)
	body()
	asm.SUBQ(op.U8(step), left)
	asm.JNZ(op.LabelRef(again))
}

func (f *avxPooler) label(name string) string {
	f.labels++
	return fmt.Sprint(name, f.labels)
}

func (f *avxPooler) field(name string) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: "strip_" + name}, Base: f.strip}
}

func (f *avxPooler) word(from op.Op) reg.Register {
	r := asm.GP64()
	asm.MOVQ(from, r)
	return r
}

// bytes loads a field that counts elements.
func (f *avxPooler) bytes(field string) reg.Register {
	r := f.word(f.field(field))
	asm.SHLQ(op.U8(2), r)
	return r
}

func (f *avxPooler) vector() reg.VecVirtual {
	if f.lanes == 16 {
		return asm.ZMM()
	}
	return asm.YMM()
}

func (f *avxPooler) mask() reg.Register {
	if f.lanes == 16 {
		return asm.K()
	}
	return asm.YMM()
}

func (f *avxPooler) load(from op.Op) reg.Register {
	v := f.vector()
	asm.VMOVUPS(from, v)
	return v
}

func (f *avxPooler) zero() reg.Register {
	v := f.vector()
	asm.VXORPS(v, v, v)
	return v
}
