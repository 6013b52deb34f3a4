// Package asm encodes the few x86-64 instructions that generated loops use.
package asm

import "encoding/binary"

// Operand is what a ModRM byte can name: a register or memory.
type Operand struct {
	register uint8 // or the base of the address
	memory   bool
	index    Reg
	scale    uint8 // 0 without an index
	offset   int32
}

// Reg is a general register.
type Reg uint8

// The general registers.
const (
	AX Reg = iota
	CX
	DX
	BX
	SP
	BP
	SI
	DI
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
)

// Direct returns the register itself as an operand.
func (r Reg) Direct() Operand { return Operand{register: uint8(r)} }

// At returns the memory at r + offset.
func (r Reg) At(offset int) Operand {
	return Operand{register: uint8(r), memory: true, offset: int32(offset)}
}

// Indexed adds index*scale to an address. The scale is 1, 2, 4 or 8, and the index is not SP.
func (o Operand) Indexed(index Reg, scale int) Operand {
	o.index, o.scale = index, uint8(scale)
	return o
}

// Assembler collects machine code. The zero value is empty.
type Assembler struct{ Code []byte }

func (a *Assembler) emit(bytes ...byte) { a.Code = append(a.Code, bytes...) }

func (a *Assembler) emit32(x uint32) { a.Code = binary.LittleEndian.AppendUint32(a.Code, x) }

// modRM emits the operand bytes. A short offset counts in units, which only EVEX makes more than
// a byte; a unit of 0 asks for a long offset.
func (a *Assembler) modRM(reg uint8, o Operand, unit int32) {
	reg, base := reg&7<<3, o.register&7
	if !o.memory {
		a.emit(0xc0 | reg | base)
		return
	}
	mode := byte(0x80)
	switch {
	case o.offset == 0 && base != uint8(BP):
		mode = 0
	case unit != 0 && o.offset%unit == 0 && o.offset/unit == int32(int8(o.offset/unit)):
		mode = 0x40
	}
	switch {
	case o.scale != 0:
		scaleBits := [...]byte{1: 0x00, 2: 0x40, 4: 0x80, 8: 0xc0}[o.scale]
		a.emit(mode|reg|4, scaleBits|uint8(o.index)&7<<3|base)
	case base == uint8(SP):
		a.emit(mode|reg|4, 0x24)
	default:
		a.emit(mode | reg | base)
	}
	switch mode {
	case 0x40:
		a.emit(byte(o.offset / unit))
	case 0x80:
		a.emit32(uint32(o.offset))
	}
}

// extensions returns the fourth bits of the register numbers, in the order R, X, B.
func extensions(reg uint8, o Operand) byte {
	return reg>>3&1<<2 | uint8(o.index)>>3<<1 | o.register>>3&1
}

// General is an instruction on a general register and an operand.
type General struct {
	wide   bool // 64 bits
	opcode string
}

// Each reads as "register, operand", and the register is the destination but for the stores.
var (
	Load        = General{true, "\x8b"}
	Load32      = General{false, "\x8b"}
	Load16      = General{false, "\x0f\xb7"} // zero-extends, as Load8 does
	Load8       = General{false, "\x0f\xb6"}
	Store       = General{true, "\x89"}
	Store8      = General{false, "\x88"}
	LoadAddress = General{true, "\x8d"}
	Add         = General{true, "\x03"}
	Compare     = General{true, "\x3b"}
)

// Op emits a general instruction.
func (a *Assembler) Op(op General, r Reg, o Operand) {
	rex := 0x40 | extensions(uint8(r), o)
	if op.wide {
		rex |= 8
	}
	a.emit(rex)
	a.Code = append(a.Code, op.opcode...)
	a.modRM(uint8(r), o, 1)
}

// Immediate is an instruction on a 64-bit operand and a small constant.
type Immediate struct {
	opcode    byte
	extension Reg // stands in the register's field
}

// The instructions that take a constant.
var (
	AddConst  = Immediate{0x83, 0}
	AndConst  = Immediate{0x83, 4}
	SubConst  = Immediate{0x83, 5}
	ShiftLeft = Immediate{0xc1, 4}
)

// OpConst emits an instruction with a constant, which is sign-extended.
func (a *Assembler) OpConst(op Immediate, o Operand, x int8) {
	a.emit(0x48|extensions(0, o), op.opcode)
	a.modRM(uint8(op.extension), o, 1)
	a.emit(byte(x))
}

// ShiftLeftByCX shifts r left by the low bits of CX.
func (a *Assembler) ShiftLeftByCX(r Reg) {
	a.Op(General{true, "\xd3"}, ShiftLeft.extension, r.Direct())
}

// Prefetch asks for the cache line that is ahead bytes past an address. It never faults.
func (a *Assembler) Prefetch(address Operand, ahead int32) {
	address.offset += ahead
	a.Op(General{false, "\x0f\x18"}, 1, address)
}

// Set sets r to x.
func (a *Assembler) Set(r Reg, x uint32) {
	a.emit(0x40|uint8(r)>>3, 0xb8|uint8(r)&7)
	a.emit32(x)
}

// Return clears the upper halves of the vector registers, which would slow SSE code, and returns.
func (a *Assembler) Return() { a.emit(0xc5, 0xf8, 0x77, 0xc3) }

// Condition is when a jump is taken. Comparisons are unsigned.
type Condition byte

// The conditions.
const (
	Below    Condition = 2
	NotBelow Condition = 3
	NotZero  Condition = 5
)

// Here returns the position of the next instruction.
func (a *Assembler) Here() int { return len(a.Code) }

// JumpBack emits a jump to an earlier position.
func (a *Assembler) JumpBack(when Condition, target int) {
	a.emit(0x0f, 0x80|byte(when))
	a.emit32(uint32(target - a.Here() - 4))
}

// SkipIf emits a jump over what body emits.
func (a *Assembler) SkipIf(when Condition, body func()) {
	a.emit(0x0f, 0x80|byte(when), 0, 0, 0, 0)
	start := a.Here()
	body()
	binary.LittleEndian.PutUint32(a.Code[start-4:], uint32(a.Here()-start))
}
