// Command generate writes the interpreter's AVX2 kernels.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const lanes = 8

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

func main() {
	unary("neg", "-x", withConstant(0x80000000, build.VXORPS))
	unary("abs", "|x|", withConstant(0x7fffffff, build.VANDPS))
	unary("relu", "max(x, 0)", withConstant(0, build.VMAXPS))
	unary("sqrt", "√x", func() unaryFormula { return func(x reg.VecVirtual) { build.VSQRTPS(x, x) } })
	unary("rsqrt", "1 / √x", func() unaryFormula {
		one := constant(0x3f800000)
		return func(x reg.VecVirtual) {
			build.VSQRTPS(x, x)
			build.VDIVPS(x, one, x)
		}
	})
	binary("add", "x + y", arithmetic(build.VADDPS))
	binary("sub", "x - y", arithmetic(build.VSUBPS))
	binary("mul", "x * y", arithmetic(build.VMULPS))
	binary("div", "x / y", arithmetic(build.VDIVPS))
	binary("maximum", "max(x, y)", extremum(build.VMAXPS))
	binary("minimum", "min(x, y)", extremum(build.VMINPS))
	binary("equal", "x == y", comparison(equal))
	binary("notEqual", "x != y", comparison(notEqual))
	binary("less", "x < y", comparison(less))
	binary("lessEqual", "x <= y", comparison(lessEqual))
	choose()
	fill()
	build.Generate()
}

func begin(name, parameters, formula string) {
	build.TEXT(name+"AVX2", build.NOSPLIT, "func("+parameters+")")
	build.Doc(name + "AVX2 sets dst = " + formula + ", for a length that is a multiple of 8.")
	build.Pragma("noescape")
}

// eachVector loads a vector of each source, and stores the register that body returns.
func eachVector(sources []string, body func(values []reg.VecVirtual) reg.VecVirtual) {
	index := build.GP64()
	address := func(name string) operand.Mem {
		return operand.Mem{Base: build.Load(build.Param(name).Base(), build.GP64()), Index: index, Scale: 4}
	}
	dst, length := address("dst"), build.Load(build.Param("dst").Len(), build.GP64())
	var addresses []operand.Mem
	for _, name := range sources {
		addresses = append(addresses, address(name))
	}
	build.XORQ(index, index)
	build.JMP(operand.LabelRef("test"))

	build.Label("loop")
	values := make([]reg.VecVirtual, len(sources))
	for i := range values {
		values[i] = build.YMM()
		build.VMOVUPS(addresses[i], values[i])
	}
	build.VMOVUPS(body(values), dst)
	build.ADDQ(operand.U8(lanes), index)

	build.Label("test")
	build.CMPQ(index, length)
	build.JB(operand.LabelRef("loop"))
	build.VZEROUPPER()
	build.RET()
}

// unary and binary call prepare before the loop, where it may load constants.
func unary(name, doc string, prepare func() unaryFormula) {
	begin(name, "dst, x []float32", doc)
	formula := prepare()
	eachVector([]string{"x"}, func(values []reg.VecVirtual) reg.VecVirtual {
		formula(values[0])
		return values[0]
	})
}

func binary(name, doc string, prepare func() binaryFormula) {
	begin(name, "dst, x, y []float32", doc)
	formula := prepare()
	eachVector([]string{"x", "y"}, func(values []reg.VecVirtual) reg.VecVirtual {
		formula(values[0], values[1])
		return values[0]
	})
}

func constant(bits uint32) reg.VecVirtual {
	scalar, vector := build.GP32(), build.YMM()
	build.MOVL(operand.U32(bits), scalar)
	build.VMOVD(scalar, vector.AsX())
	build.VBROADCASTSS(vector.AsX(), vector)
	return vector
}

// withConstant has x as the second source, which VMAXPS returns for NaN.
func withConstant(bits uint32, instruction func(...operand.Op)) func() unaryFormula {
	return func() unaryFormula {
		c := constant(bits)
		return func(x reg.VecVirtual) { instruction(x, c, x) }
	}
}

func arithmetic(instruction func(...operand.Op)) func() binaryFormula {
	return func() binaryFormula { return func(x, y reg.VecVirtual) { instruction(y, x, x) } }
}

// extremum gets y where either is NaN. Where x is, it sets every bit, which is a NaN too.
func extremum(instruction func(...operand.Op)) func() binaryFormula {
	return func() binaryFormula {
		return func(x, y reg.VecVirtual) {
			isNaN := build.YMM()
			build.VCMPPS(operand.U8(notEqual), x, x, isNaN)
			instruction(y, x, x)
			build.VORPS(isNaN, x, x)
		}
	}
}

func comparison(predicate operand.U8) func() binaryFormula {
	return func() binaryFormula {
		one := constant(0x3f800000)
		return func(x, y reg.VecVirtual) {
			build.VCMPPS(predicate, y, x, x)
			build.VANDPS(one, x, x)
		}
	}
}

func choose() {
	begin("choose", "dst, condition, x, y []float32", "x where condition, else y")
	zero := constant(0)
	eachVector([]string{"condition", "x", "y"}, func(values []reg.VecVirtual) reg.VecVirtual {
		mask, x, y := values[0], values[1], values[2]
		build.VCMPPS(operand.U8(notEqual), zero, mask, mask)
		build.VBLENDVPS(mask, x, y, x)
		return x
	})
}

func fill() {
	begin("fill", "dst []float32, x float32", "x")
	x := build.YMM()
	build.Load(build.Param("x"), x.AsX())
	build.VBROADCASTSS(x.AsX(), x)
	eachVector(nil, func([]reg.VecVirtual) reg.VecVirtual { return x })
}
