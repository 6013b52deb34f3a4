//go:build asmgen

package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/internal/graph"
)

const (
	noiseGroup = 8
	// The multipliers of graph.Mix. Its last step changes only bits that graph.Noise drops.
	firstMultiplier, secondMultiplier = 0xbf58476d1ce4e5b9, 0x94d049bb133111eb
	groupStep                         = noiseGroup * graph.NoiseStep % (1 << 64)
	noiseFormula                      = "out[i] = (Mix(counters[0] + i*NoiseStep) >> 40) / 2^24"
)

// avxNoise writes the kernels of micro.FillNoise.
func avxNoise() {
	noiseAVX2()
	noiseAVX512()
}

func noiseAVX512() {
	counters := beginNoise("noiseAVX512")
	counter := asm.ZMM()
	asm.VMOVDQU64(counters, counter)
	step := broadcast64(asm.ZMM(), groupStep)
	factors := []reg.Register{broadcast64(asm.ZMM(), firstMultiplier), broadcast64(asm.ZMM(), secondMultiplier)}
	eachGroup(func(result reg.Register) {
		z := reg.Register(counter)
		for i, shift := range []op.U8{30, 27} {
			mixed := asm.ZMM()
			asm.VPSRLQ(shift, z, mixed)
			asm.VPXORQ(z, mixed, mixed)
			asm.VPMULLQ(factors[i], mixed, mixed)
			z = mixed
		}
		asm.VPSRLQ(op.U8(40), z, z)
		asm.VCVTQQ2PS(z, result)
		asm.VPADDQ(step, counter, counter)
	})
}

func noiseAVX2() {
	counters := beginNoise("noiseAVX2")
	halves := []reg.Register{asm.YMM(), asm.YMM()}
	for i, counter := range halves {
		asm.VMOVDQU(counters.Offset(32*i), counter)
	}
	step, factors := broadcast64(asm.YMM(), groupStep), []factor{newFactor(firstMultiplier), newFactor(secondMultiplier)}
	eachGroup(func(result reg.Register) {
		var mixed []reg.Register
		for _, counter := range halves {
			z := counter
			for i, shift := range []op.U8{30, 27} {
				shifted := asm.YMM()
				asm.VPSRLQ(shift, z, shifted)
				asm.VPXOR(z, shifted, shifted)
				z = factors[i].times(shifted)
			}
			mixed = append(mixed, z)
			asm.VPADDQ(step, counter, counter)
		}
		asm.Comment("Gather the high words in order.")
		asm.VSHUFPS(op.U8(0b11_01_11_01), mixed[1], mixed[0], result)
		asm.VPERMQ(op.U8(0b11_01_10_00), result, result)
		asm.VPSRLD(op.U8(8), result, result)
		asm.VCVTDQ2PS(result, result)
	})
}

// factor is a 64-bit multiplier for AVX2, which multiplies only 32-bit halves.
type factor struct{ low, high reg.Register }

func newFactor(x uint64) factor {
	return factor{broadcast64(asm.YMM(), x), broadcast64(asm.YMM(), x>>32)}
}

// times multiplies z in place.
func (f factor) times(z reg.Register) reg.Register {
	cross, other := asm.YMM(), asm.YMM()
	asm.VPSRLQ(op.U8(32), z, cross)
	asm.VPMULUDQ(f.low, cross, cross)
	asm.VPMULUDQ(f.high, z, other)
	asm.VPADDQ(other, cross, cross)
	asm.VPSLLQ(op.U8(32), cross, cross)
	asm.VPMULUDQ(f.low, z, z)
	asm.VPADDQ(cross, z, z)
	return z
}

// beginNoise starts a kernel and returns its counters.
func beginNoise(name string) op.Mem {
	asm.Function(name)
	asm.SignatureExpr("func(out *float32, groups int, counters *[8]uint64)")
	asm.Comment(noiseFormula)
	return op.Mem{Base: asm.Load(asm.Param("counters"), asm.GP64())}
}

// eachGroup scales and stores the whole numbers that next leaves in result, and ends the kernel.
func eachGroup(next func(result reg.Register)) {
	out, groups := asm.Load(asm.Param("out"), asm.GP64()), asm.Load(asm.Param("groups"), asm.GP64())
	unit := uint64(math.Float32bits(0x1p-24))
	scale, result := broadcast64(asm.YMM(), unit<<32|unit), asm.YMM()
	asm.Label("again")
	next(result)
	asm.VMULPS(scale, result, result)
	asm.VMOVUPS(result, op.Mem{Base: out})
	asm.ADDQ(op.U8(4*noiseGroup), out)
	asm.DECQ(groups)
	asm.JNZ(op.LabelRef("again"))
	asm.VZEROUPPER()
	asm.RET()
}

// broadcast64 puts x in every 64-bit lane of v.
func broadcast64(v reg.VecVirtual, x uint64) reg.Register {
	word := asm.GP64()
	asm.MOVQ(op.U64(x), word)
	asm.VMOVQ(word, v.AsX())
	asm.VPBROADCASTQ(v.AsX(), v)
	return v
}
