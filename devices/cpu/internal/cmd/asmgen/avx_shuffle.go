//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
)

// avxShuffle writes only AVX2, whose vectors suit the few channels of a group.
func avxShuffle() {
	const dstWord, lanes, stepBytes = 8, 16, 48 // the layout of a micro.shuffleStep
	includeFieldOffsets()
	f := beginAVX(avx2, "shuffle", "shuffling", "For each step and pixel, marked lanes of dst are picked from a vector of src.")
	dstStride, srcStride := floatBytes(f.field("dstStride")), floatBytes(f.field("srcStride"))
	step := loadWord(f.field("steps"))
	f.repeat("step", loadWord(f.length("steps")), func() {
		src, dst := floatAt(f.field("src"), at(step, 0)), floatAt(f.field("dst"), at(step, dstWord))
		order := f.vector()
		asm.VMOVUPS(at(step, lanes), order)
		f.repeat("pixel", loadWord(f.field("pixels")), func() {
			picked, old := f.vector(), f.vector()
			asm.VPERMPS(at(src, 0), order, picked)
			asm.VMOVUPS(at(dst, 0), old)
			asm.VBLENDVPS(order, picked, old, picked)
			asm.VMOVUPS(picked, at(dst, 0))
			asm.ADDQ(srcStride, src)
			asm.ADDQ(dstStride, dst)
		})
		asm.ADDQ(op.U8(stepBytes), step)
	})
	finishAVX()
}
