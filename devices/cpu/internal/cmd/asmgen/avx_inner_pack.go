//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (t avxTarget) zeroVectors(n int) []reg.VecVirtual {
	vs := t.vectors(n)
	for _, v := range vs {
		asm.VXORPS(v, v, v)
	}
	return vs
}

// eachRun repeats body for the runs of the depth.
func (f *avxFunction) eachRun(body func()) {
	runs := loadWord(f.field("depth"))
	asm.SHRQ(op.U8(4), runs)
	f.repeat("run", runs, body)
}

// joinAll leaves in the first vector what join makes of all.
func joinAll(join func(...op.Op), vs []reg.VecVirtual) reg.VecVirtual {
	for _, v := range vs[1:] {
		join(v, vs[0], vs[0])
	}
	return vs[0]
}

// joinLanes stores what join makes of a vector's eight lanes. The last step, last, joins the even lanes with the odd ones.
func joinLanes(join, last func(...op.Op), v reg.VecVirtual, to op.Mem) {
	x, other := v.AsX(), asm.XMM()
	asm.VEXTRACTF128(op.U8(1), v, other)
	join(other, x, x)
	asm.VMOVHLPS(x, x, other)
	join(other, x, x)
	asm.VMOVSHDUP(x, other)
	last(other, x, x)
	asm.VMOVSS(x, to)
}

func avxMeasureColumns(t avxTarget) {
	f := beginAVX(t, "measureColumns", "scaling", "Sums the squares and joins the bits of a panel's left vector.")
	src, squares, bits := loadWord(f.field("src")), f.zeroVectors(8), f.zeroVectors(2)
	f.eachRun(func() {
		for d := range innerRun {
			v := f.vector()
			asm.VMOVUPS(at(src, 2*d*f.bytes()), v)
			asm.VFMADD231PS(v, v, squares[d%len(squares)])
			asm.VORPS(v, bits[d%2], bits[d%2])
		}
		asm.ADDQ(op.U32(2*innerRun*f.bytes()), src)
	})
	asm.VMOVUPS(joinAll(asm.VADDPS, squares), f.field("squares"))
	asm.VMOVUPS(joinAll(asm.VORPS, bits), f.field("bits"))
	finishAVX()
}

func avxScaleColumns(t avxTarget) {
	f := beginAVX(t, "scaleColumns", "scaling", "Scales a panel's left vector in place, and sums the products of its pairs.")
	src, factors, pairs := loadWord(f.field("src")), f.vector(), f.zeroVectors(4)
	asm.VMOVUPS(f.field("factors"), factors)
	scaled := func(d int) reg.VecVirtual {
		v, place := f.vector(), at(src, 2*d*f.bytes())
		asm.VMULPS(place, factors, v)
		asm.VMOVUPS(v, place)
		return v
	}
	f.eachRun(func() {
		for d := range innerRun / 2 {
			accumulate := asm.VFMADD231PS
			if d%2 == 1 {
				accumulate = asm.VFNMADD231PS
			}
			accumulate(scaled(d), scaled(d+innerRun/2), pairs[d/2]) // so that each sum has both signs
		}
		asm.ADDQ(op.U32(2*innerRun*f.bytes()), src)
	})
	asm.VMOVUPS(joinAll(asm.VADDPS, pairs), f.field("pairs"))
	finishAVX()
}

func avxMeasureRows() {
	f := beginAVX(avx2, "measureRows", "scaling", "Sums the squares and joins the bits of each row.")
	row, stride, i := loadWord(f.field("src")), floatBytes(f.field("stride")), asm.GP64()
	asm.XORQ(i, i)
	f.repeat("row", loadWord(f.field("count")), func() {
		src, squares, bits := loadWord(row), f.zeroVectors(2), f.zeroVectors(2)
		f.eachRun(func() {
			for half := range 2 {
				v := f.vector()
				asm.VMOVUPS(at(src, half*f.bytes()), v)
				asm.VFMADD231PS(v, v, squares[half])
				asm.VORPS(v, bits[half], bits[half])
			}
			asm.ADDQ(op.U8(4*innerRun), src)
		})
		joinLanes(asm.VADDPS, asm.VADDPS, joinAll(asm.VADDPS, squares), f.field("squares").Idx(i, 4))
		joinLanes(asm.VORPS, asm.VORPS, joinAll(asm.VORPS, bits), f.field("bits").Idx(i, 4))
		asm.ADDQ(stride, row)
		asm.INCQ(i)
	})
	finishAVX()
}

// claimAhead is how far before its stores a tile's lines are claimed, in bytes.
const claimAhead = 2048

// avxScaleRows writes a tile from its start to its end, which lets the processor claim the lines ahead. Half a run is a vector of AVX2.
func avxScaleRows(t avxTarget) {
	f := beginAVX(t, "scaleRows", "scaling", "Scales the rows into a tile, and sums the products of their pairs.")
	src, dst, pairs := loadWord(f.field("src")), loadWord(f.field("dst")), avx2.zeroVectors(t.innerRows())
	f.eachRun(func() {
		for i, sum := range pairs {
			start, factor, halves := loadWord(f.field("starts").Offset(8*i)), avx2.vector(), avx2.vectors(2)
			asm.VBROADCASTSS(f.field("factors").Offset(4*i), factor)
			prefetchForWriting(at(dst, i*lineBytes+claimAhead))
			for half, v := range halves {
				asm.VMULPS(op.Mem{Base: src, Index: start, Scale: 4, Disp: half * avx2.bytes()}, factor, v)
				asm.VMOVUPS(v, at(dst, (2*i+half)*avx2.bytes()))
			}
			asm.VFMADD231PS(halves[0], halves[1], sum)
		}
		asm.ADDQ(op.U8(4*innerRun), src)
		asm.ADDQ(op.U32(4*innerRun*len(pairs)), dst)
	})
	for i, sum := range pairs {
		joinLanes(asm.VADDPS, asm.VSUBPS, sum, f.field("pairs").Offset(4*i))
	}
	finishAVX()
}
