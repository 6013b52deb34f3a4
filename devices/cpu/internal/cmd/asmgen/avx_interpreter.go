//go:build asmgen

package main

import (
	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const avx2Lanes = 8

// The predicates of VCMPPS.
const (
	equal     = 0
	less      = 1
	lessEqual = 2
	notEqual  = 4
)

// A formula computes in place, and leaves its result in x.
type (
	unaryFormula  func(x reg.VecVirtual)
	binaryFormula func(x, y reg.VecVirtual)
)

// avxInterpreter writes the AVX2 kernels of package loop's interpreter, and their declarations in Go.
func avxInterpreter() {
	setAvoFlag("stubs", "interpreter_avx2_amd64.go")
	unaryKernel("neg", "-x", withConstant(0x80000000, asm.VXORPS))
	unaryKernel("abs", "|x|", withConstant(0x7fffffff, asm.VANDPS))
	unaryKernel("relu", "max(x, 0)", withConstant(0, asm.VMAXPS))
	unaryKernel("sqrt", "√x", func() unaryFormula { return func(x reg.VecVirtual) { asm.VSQRTPS(x, x) } })
	unaryKernel("rsqrt", "1 / √x", func() unaryFormula {
		one := avx2Constant(0x3f800000)
		return func(x reg.VecVirtual) {
			asm.VSQRTPS(x, x)
			asm.VDIVPS(x, one, x)
		}
	})
	binaryKernel("add", "x + y", arithmetic(asm.VADDPS))
	binaryKernel("sub", "x - y", arithmetic(asm.VSUBPS))
	binaryKernel("mul", "x * y", arithmetic(asm.VMULPS))
	binaryKernel("div", "x / y", arithmetic(asm.VDIVPS))
	binaryKernel("maximum", "max(x, y)", extremum(asm.VMAXPS))
	binaryKernel("minimum", "min(x, y)", extremum(asm.VMINPS))
	binaryKernel("equal", "x == y", comparison(equal))
	binaryKernel("notEqual", "x != y", comparison(notEqual))
	binaryKernel("less", "x < y", comparison(less))
	binaryKernel("lessEqual", "x <= y", comparison(lessEqual))
	chooseKernel()
	fillKernel()
}

func beginTileKernel(name, parameters, formula string) {
	asm.TEXT(name+"AVX2", asm.NOSPLIT, "func("+parameters+")")
	asm.Doc(name + "AVX2 sets dst = " + formula + ", for a length that is a multiple of 8.")
	asm.Pragma("noescape")
}

// eachAVX2Vector loads a vector of each source, and stores the register that body returns.
func eachAVX2Vector(sources []string, body func(values []reg.VecVirtual) reg.VecVirtual) {
	index := asm.GP64()
	address := func(name string) op.Mem {
		return op.Mem{Base: asm.Load(asm.Param(name).Base(), asm.GP64()), Index: index, Scale: 4}
	}
	dst, length := address("dst"), asm.Load(asm.Param("dst").Len(), asm.GP64())
	var addresses []op.Mem
	for _, name := range sources {
		addresses = append(addresses, address(name))
	}
	asm.XORQ(index, index)
	asm.JMP(op.LabelRef("test"))

	asm.Label("loop")
	values := make([]reg.VecVirtual, len(sources))
	for i := range values {
		values[i] = asm.YMM()
		asm.VMOVUPS(addresses[i], values[i])
	}
	asm.VMOVUPS(body(values), dst)
	asm.ADDQ(op.U8(avx2Lanes), index)

	asm.Label("test")
	asm.CMPQ(index, length)
	asm.JB(op.LabelRef("loop"))
	asm.VZEROUPPER()
	asm.RET()
}

// unaryKernel and binaryKernel call prepare before the loop, where it may load constants.
func unaryKernel(name, doc string, prepare func() unaryFormula) {
	beginTileKernel(name, "dst, x []float32", doc)
	formula := prepare()
	eachAVX2Vector([]string{"x"}, func(values []reg.VecVirtual) reg.VecVirtual {
		formula(values[0])
		return values[0]
	})
}

func binaryKernel(name, doc string, prepare func() binaryFormula) {
	beginTileKernel(name, "dst, x, y []float32", doc)
	formula := prepare()
	eachAVX2Vector([]string{"x", "y"}, func(values []reg.VecVirtual) reg.VecVirtual {
		formula(values[0], values[1])
		return values[0]
	})
}

func avx2Constant(bits uint32) reg.VecVirtual {
	scalar, vector := asm.GP32(), asm.YMM()
	asm.MOVL(op.U32(bits), scalar)
	asm.VMOVD(scalar, vector.AsX())
	asm.VBROADCASTSS(vector.AsX(), vector)
	return vector
}

// withConstant has x as the second source, which VMAXPS returns for NaN.
func withConstant(bits uint32, instruction func(...op.Op)) func() unaryFormula {
	return func() unaryFormula {
		c := avx2Constant(bits)
		return func(x reg.VecVirtual) { instruction(x, c, x) }
	}
}

func arithmetic(instruction func(...op.Op)) func() binaryFormula {
	return func() binaryFormula { return func(x, y reg.VecVirtual) { instruction(y, x, x) } }
}

// extremum gets y where either is NaN. Where x is, it sets every bit, which is a NaN too.
func extremum(instruction func(...op.Op)) func() binaryFormula {
	return func() binaryFormula {
		return func(x, y reg.VecVirtual) {
			isNaN := asm.YMM()
			asm.VCMPPS(op.U8(notEqual), x, x, isNaN)
			instruction(y, x, x)
			asm.VORPS(isNaN, x, x)
		}
	}
}

func comparison(predicate op.U8) func() binaryFormula {
	return func() binaryFormula {
		one := avx2Constant(0x3f800000)
		return func(x, y reg.VecVirtual) {
			asm.VCMPPS(predicate, y, x, x)
			asm.VANDPS(one, x, x)
		}
	}
}

func chooseKernel() {
	beginTileKernel("choose", "dst, condition, x, y []float32", "x where condition, else y")
	zero := avx2Constant(0)
	eachAVX2Vector([]string{"condition", "x", "y"}, func(values []reg.VecVirtual) reg.VecVirtual {
		mask, x, y := values[0], values[1], values[2]
		asm.VCMPPS(op.U8(notEqual), zero, mask, mask)
		asm.VBLENDVPS(mask, x, y, x)
		return x
	})
}

func fillKernel() {
	beginTileKernel("fill", "dst []float32, x float32", "x")
	x := asm.YMM()
	asm.Load(asm.Param("x"), x.AsX())
	asm.VBROADCASTSS(x.AsX(), x)
	eachAVX2Vector(nil, func([]reg.VecVirtual) reg.VecVirtual { return x })
}
