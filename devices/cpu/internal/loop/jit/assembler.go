package jit

import "encoding/binary"

// The assembler encodes the few x86-64 instructions that generated loops use. Registers and vector instructions have their
// names from the processor's manuals, in capitals.

// x86Operand is what a ModRM byte can name: a register or memory.
type x86Operand struct {
	register uint8 // or the base of the address
	memory   bool
	index    generalReg
	scale    uint8 // 0 without an index
	offset   int32
}

// generalReg is a general register.
type generalReg uint8

// The general registers.
const (
	AX generalReg = iota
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
func (r generalReg) Direct() x86Operand { return x86Operand{register: uint8(r)} }

// At returns the memory at r + offset.
func (r generalReg) At(offset int) x86Operand {
	return x86Operand{register: uint8(r), memory: true, offset: int32(offset)}
}

// Indexed adds index*scale to an address. The scale is 1, 2, 4 or 8, and the index is not SP.
func (o x86Operand) Indexed(index generalReg, scale int) x86Operand {
	o.index, o.scale = index, uint8(scale)
	return o
}

// assembler collects machine code. The zero value is empty.
type assembler struct{ Code []byte }

func (a *assembler) emit(bytes ...byte) { a.Code = append(a.Code, bytes...) }

func (a *assembler) emit32(x uint32) { a.Code = binary.LittleEndian.AppendUint32(a.Code, x) }

// modRM emits the operand bytes. A short offset counts in units, which only EVEX makes more than
// a byte; a unit of 0 asks for a long offset.
func (a *assembler) modRM(reg uint8, o x86Operand, unit int32) {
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
func extensions(reg uint8, o x86Operand) byte {
	return reg>>3&1<<2 | uint8(o.index)>>3<<1 | o.register>>3&1
}

// generalOp is an instruction on a general register and an operand.
type generalOp struct {
	wide   bool // 64 bits
	opcode string
}

// Each reads as "register, operand", and the register is the destination but for the stores.
var (
	opLoad        = generalOp{true, "\x8b"}
	opLoad16      = generalOp{false, "\x0f\xb7"} // zero-extends, as Load8 does
	opLoad8       = generalOp{false, "\x0f\xb6"}
	opStore       = generalOp{true, "\x89"}
	opStore8      = generalOp{false, "\x88"}
	opLoadAddress = generalOp{true, "\x8d"}
	opAdd         = generalOp{true, "\x03"}
	opCompare     = generalOp{true, "\x3b"}
)

// Op emits a general instruction.
func (a *assembler) Op(op generalOp, r generalReg, o x86Operand) {
	rex := 0x40 | extensions(uint8(r), o)
	if op.wide {
		rex |= 8
	}
	a.emit(rex)
	a.Code = append(a.Code, op.opcode...)
	a.modRM(uint8(r), o, 1)
}

// immediateOp is an instruction on a 64-bit operand and a small constant.
type immediateOp struct {
	opcode    byte
	extension generalReg // stands in the register's field
}

// The instructions that take a constant.
var (
	opAddConst  = immediateOp{0x83, 0}
	opAndConst  = immediateOp{0x83, 4}
	opSubConst  = immediateOp{0x83, 5}
	opShiftLeft = immediateOp{0xc1, 4}
)

// OpConst emits an instruction with a constant, which is sign-extended.
func (a *assembler) OpConst(op immediateOp, o x86Operand, x int8) {
	a.emit(0x48|extensions(0, o), op.opcode)
	a.modRM(uint8(op.extension), o, 1)
	a.emit(byte(x))
}

// ShiftLeftByCX shifts r left by the low bits of CX.
func (a *assembler) ShiftLeftByCX(r generalReg) {
	a.Op(generalOp{true, "\xd3"}, opShiftLeft.extension, r.Direct())
}

// Prefetch asks for the cache line that is ahead bytes past an address. It never faults.
func (a *assembler) Prefetch(address x86Operand, ahead int32) {
	address.offset += ahead
	a.Op(generalOp{false, "\x0f\x18"}, 1, address)
}

// PrefetchForWriting is Prefetch that also takes the line from other cores. Haswell, which lacks it, ignores it.
func (a *assembler) PrefetchForWriting(address x86Operand, ahead int32) {
	address.offset += ahead
	a.Op(generalOp{false, "\x0f\x0d"}, 1, address)
}

// Set sets r to x.
func (a *assembler) Set(r generalReg, x uint32) {
	a.emit(0x40|uint8(r)>>3, 0xb8|uint8(r)&7)
	a.emit32(x)
}

// Return clears the upper halves of the vector registers, which would slow SSE code, and returns.
func (a *assembler) Return() { a.emit(0xc5, 0xf8, 0x77, 0xc3) }

// condition is when a jump is taken. Comparisons are unsigned.
type condition byte

// The conditions.
const (
	below    condition = 2
	notBelow condition = 3
	notZero  condition = 5
)

// Here returns the position of the next instruction.
func (a *assembler) Here() int { return len(a.Code) }

// JumpBack emits a jump to an earlier position.
func (a *assembler) JumpBack(when condition, target int) {
	a.emit(0x0f, 0x80|byte(when))
	a.emit32(uint32(target - a.Here() - 4))
}

// SkipIf emits a jump over what body emits.
func (a *assembler) SkipIf(when condition, body func()) {
	a.emit(0x0f, 0x80|byte(when), 0, 0, 0, 0)
	start := a.Here()
	body()
	binary.LittleEndian.PutUint32(a.Code[start-4:], uint32(a.Here()-start))
}
