//go:build asmgen

package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// This file has what micro's AVX kernels are written with. A kernel finds the fields of its one argument by the names
// in go_asm.h.

// avxTarget is an instruction set.
type avxTarget struct {
	name  string
	lanes int
	// tileRows is the height of a product's register tile, by its width in vectors.
	// It agrees with the table of that name in package micro.
	tileRows []int
}

var (
	avx2   = avxTarget{"AVX2", 8, []int{1: 8, 2: 6, 3: 4}}
	avx512 = avxTarget{"AVX512", 16, []int{1: 8, 2: 8, 3: 8, 4: 6}}
)

// atBothWidths returns a function that writes a kernel for AVX2 and for AVX-512.
func atBothWidths(write func(avxTarget)) func() {
	return func() {
		includeFieldOffsets()
		write(avx2)
		write(avx512)
	}
}

// includeFieldOffsets lets the file use go_asm.h, in which Go's compiler gives the offset of every field of the package.
func includeFieldOffsets() {
	pass.Compile = pass.Concat(pass.Compile, pass.Func(func(file *ir.File) error {
		file.Includes = append(file.Includes, "go_asm.h")
		return nil
	}))
}

func (t avxTarget) bytes() int { return 4 * t.lanes }

func (t avxTarget) vector() reg.VecVirtual {
	if t.lanes == avx512.lanes {
		return asm.ZMM()
	}
	return asm.YMM()
}

func (t avxTarget) vectors(n int) []reg.VecVirtual {
	vs := make([]reg.VecVirtual, n)
	for i := range vs {
		vs[i] = t.vector()
	}
	return vs
}

// constant returns a vector with these bits in every lane.
func (t avxTarget) constant(bits uint32) reg.VecVirtual {
	v, slot := t.vector(), asm.AllocLocal(8)
	asm.MOVL(op.U32(bits), slot)
	asm.VBROADCASTSS(slot, v)
	return v
}

// avxFunction is a kernel being written.
type avxFunction struct {
	avxTarget
	argument reg.Register
	typeName string
	labels   int
}

// beginAVX starts a function of one pointer to the named struct.
func beginAVX(t avxTarget, name, typeName string, doc ...string) *avxFunction {
	asm.Function(name + t.name)
	asm.SignatureExpr("func(p *struct{})")
	asm.Comment(doc...)
	return &avxFunction{avxTarget: t, argument: asm.Load(asm.Param("p"), asm.GP64()), typeName: typeName}
}

func (f *avxFunction) field(name string) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: f.typeName + "_" + name}, Base: f.argument}
}

// length addresses the length of a slice field.
func (f *avxFunction) length(name string) op.Mem { return f.field(name).Offset(8) }

func (f *avxFunction) label(name string) op.LabelRef {
	f.labels++
	return op.LabelRef(fmt.Sprintf("%s%d", name, f.labels))
}

func placeLabel(label op.LabelRef) { asm.Label(string(label)) }

// repeat runs body count times, at least once, and uses count up.
func (f *avxFunction) repeat(name string, count op.Op, body func()) {
	again := f.label(name)
	placeLabel(again)
	body()
	asm.DECQ(count)
	asm.JNZ(again)
}

// when runs body if a field has that value.
func (f *avxFunction) when(field string, value int, body func()) {
	other := f.label("other")
	asm.CMPB(f.field(field), op.U8(value))
	asm.JNE(other)
	body()
	placeLabel(other)
}

func finishAVX() {
	asm.VZEROUPPER()
	asm.RET()
}

// loadWord loads a word into a new register.
func loadWord(from op.Op) reg.GPVirtual {
	r := asm.GP64()
	asm.MOVQ(from, r)
	return r
}

// floatBytes loads a number of float32s as bytes.
func floatBytes(from op.Op) reg.GPVirtual {
	r := loadWord(from)
	asm.SHLQ(op.U8(2), r)
	return r
}

// floatAt returns the address of element index of the float32s at base.
func floatAt(base, index op.Op) reg.GPVirtual {
	r := floatBytes(index)
	asm.ADDQ(base, r)
	return r
}

// spill puts a register in a new word of the stack frame.
func spill(r reg.Register) op.Mem {
	slot := asm.AllocLocal(8)
	asm.MOVQ(r, slot)
	return slot
}

func at(base reg.Register, offset int) op.Mem { return op.Mem{Base: base, Disp: offset} }

// prefetchForWriting claims a line that another core may hold. Go's assembler lacks PREFETCHW, so this spells it, for the address in AX.
func prefetchForWriting(line op.Mem) {
	asm.LEAQ(line, reg.RAX)
	asm.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []op.Op{op.U32(0x00480d0f)}, Inputs: []op.Op{reg.RAX}})
}
