// Command generate writes package micro's assembly for amd64, one kernel a file. The kernels
// find the fields of their one argument by the names in go_asm.h.
package main

import (
	"flag"
	"fmt"
	"log"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// target is an instruction set.
type target struct {
	name  string
	lanes int
	// tileRows is the height of a product's register tile, by its width in vectors.
	// It agrees with the table of that name in package micro.
	tileRows []int
}

var (
	avx2   = target{"AVX2", 8, []int{1: 8, 2: 6, 3: 4}}
	avx512 = target{"AVX512", 16, []int{1: 8, 2: 8, 3: 8, 4: 6}}
)

func main() {
	name := flag.String("kernel", "", "multiply, move, transpose or transform")
	flag.Parse()
	pass.Compile = pass.Concat(pass.Compile, pass.Func(func(file *ir.File) error {
		file.Includes = append(file.Includes, "go_asm.h")
		return nil
	}))
	switch *name {
	case "multiply":
		multiply(avx2)
		multiply(avx512)
	case "move":
		move(avx2)
		move(avx512)
	case "transpose":
		transpose()
	case "transform":
		transform(avx2)
		transform(avx512)
	default:
		log.Fatalf("there is no kernel %q", *name)
	}
	asm.Generate()
}

func (t target) bytes() int { return 4 * t.lanes }

func (t target) vector() reg.VecVirtual {
	if t.lanes == avx512.lanes {
		return asm.ZMM()
	}
	return asm.YMM()
}

func (t target) vectors(n int) []reg.VecVirtual {
	vs := make([]reg.VecVirtual, n)
	for i := range vs {
		vs[i] = t.vector()
	}
	return vs
}

// constant returns a vector with these bits in every lane.
func (t target) constant(bits uint32) reg.VecVirtual {
	v, slot := t.vector(), asm.AllocLocal(8)
	asm.MOVL(op.U32(bits), slot)
	asm.VBROADCASTSS(slot, v)
	return v
}

// function is a kernel being written.
type function struct {
	target
	argument reg.Register
	typeName string
	labels   int
}

// begin starts a function of one pointer to the named struct.
func begin(t target, name, typeName string, doc ...string) *function {
	asm.Function(name + t.name)
	asm.SignatureExpr("func(p *struct{})")
	asm.Comment(doc...)
	return &function{target: t, argument: asm.Load(asm.Param("p"), asm.GP64()), typeName: typeName}
}

func (f *function) field(name string) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: f.typeName + "_" + name}, Base: f.argument}
}

// length addresses the length of a slice field.
func (f *function) length(name string) op.Mem { return f.field(name).Offset(8) }

func (f *function) label(name string) op.LabelRef {
	f.labels++
	return op.LabelRef(fmt.Sprintf("%s%d", name, f.labels))
}

func place(label op.LabelRef) { asm.Label(string(label)) }

// repeat runs body count times, at least once, and uses count up.
func (f *function) repeat(name string, count op.Op, body func()) {
	again := f.label(name)
	place(again)
	body()
	asm.DECQ(count)
	asm.JNZ(again)
}

// when runs body if a field has that value.
func (f *function) when(field string, value int, body func()) {
	other := f.label("other")
	asm.CMPB(f.field(field), op.U8(value))
	asm.JNE(other)
	body()
	place(other)
}

func finish() {
	asm.VZEROUPPER()
	asm.RET()
}

// value loads a word into a new register.
func value(from op.Op) reg.GPVirtual {
	r := asm.GP64()
	asm.MOVQ(from, r)
	return r
}

// floatBytes loads a number of float32s as bytes.
func floatBytes(from op.Op) reg.GPVirtual {
	r := value(from)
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
