package neon

import (
	"strconv"
	"strings"
)

// Instruction is a vector instruction on four lanes of 32 bits.
type Instruction struct {
	bits   uint32
	syntax string // with D, N and M for the registers
}

// The instructions for Emit, which takes their registers in Arm's order: the result first.
var (
	FADD  = binary(0x4e20d400, "fadd")
	FSUB  = binary(0x4ea0d400, "fsub")
	FMUL  = binary(0x6e20dc00, "fmul")
	FDIV  = binary(0x6e20fc00, "fdiv")
	FMAX  = binary(0x4e20f400, "fmax")
	FMIN  = binary(0x4ea0f400, "fmin")
	FMLA  = binary(0x4e20cc00, "fmla")
	FMLS  = binary(0x4ea0cc00, "fmls")
	FCMEQ = binary(0x4e20e400, "fcmeq")
	FCMGE = binary(0x6e20e400, "fcmge")
	FCMGT = binary(0x6ea0e400, "fcmgt")
	ADD   = binary(0x4ea08400, "add")
	SUB   = binary(0x6ea08400, "sub")
	CMEQ  = binary(0x6ea08c00, "cmeq")
	TRN1  = binary(0x4e802800, "trn1")
	TRN2  = binary(0x4e806800, "trn2")

	AND = bitwise(0x4e201c00, "and")
	ORR = bitwise(0x4ea01c00, "orr")
	ORN = bitwise(0x4ee01c00, "orn")
	EOR = bitwise(0x6e201c00, "eor")
	BSL = bitwise(0x6e601c00, "bsl") // D = N where D, else M
	BIT = bitwise(0x6ea01c00, "bit") // D = N where M

	FSQRT  = unary(0x6ea1f800, "fsqrt")
	FRINTN = unary(0x4e218800, "frintn")
	FRINTM = unary(0x4e219800, "frintm")
	FRINTP = unary(0x4ea18800, "frintp")
	SCVTF  = unary(0x4e21d800, "scvtf")

	ZIP1D  = Instruction{0x4ec03800, "zip1 vD.2d, vN.2d, vM.2d"}
	ZIP2D  = Instruction{0x4ec07800, "zip2 vD.2d, vN.2d, vM.2d"}
	FCVTL  = Instruction{0x0e217800, "fcvtl vD.4s, vN.4h"}
	FCVTN  = Instruction{0x0e216800, "fcvtn vD.4h, vN.4s"}
	SHLL16 = Instruction{0x2e613800, "shll vD.4s, vN.4h, #16"}
	SHRN16 = Instruction{0x0f108400, "shrn vD.4h, vN.4s, #16"}
)

func binary(bits uint32, name string) Instruction {
	return Instruction{bits, name + " vD.4s, vN.4s, vM.4s"}
}

func bitwise(bits uint32, name string) Instruction {
	return Instruction{bits, name + " vD.16b, vN.16b, vM.16b"}
}

func unary(bits uint32, name string) Instruction { return Instruction{bits, name + " vD.4s, vN.4s"} }

// FMLALane is FMLA with one lane of M in every lane.
func FMLALane(lane int) Instruction { return byLane(0x4f801000, "fmla", lane) }

// FMULLane is FMUL with one lane of M in every lane.
func FMULLane(lane int) Instruction { return byLane(0x4f809000, "fmul", lane) }

// SHL shifts left by 1 to 31 bits.
func SHL(count int) Instruction { return shift(0x4f005400, "shl", 32+count, count) }

// USHR shifts right by 1 to 31 bits, unsigned.
func USHR(count int) Instruction { return shift(0x6f000400, "ushr", 64-count, count) }

// SSHR shifts right by 1 to 31 bits, signed.
func SSHR(count int) Instruction { return shift(0x4f000400, "sshr", 64-count, count) }

func byLane(bits uint32, name string, lane int) Instruction {
	return Instruction{bits | uint32(lane&1<<21|lane>>1<<11), name + " vD.4s, vN.4s, vM.s[" + strconv.Itoa(lane) + "]"}
}

func shift(bits uint32, name string, field, count int) Instruction {
	return Instruction{bits | uint32(field<<16), name + " vD.4s, vN.4s, #" + strconv.Itoa(count)}
}

// Emit writes an instruction as a word, with what a disassembler makes of it in a comment.
func (f *File) Emit(in Instruction, registers ...V) {
	for i, v := range registers {
		in.bits |= uint32(v) << [...]int{0, 5, 16}[i]
		in.syntax = strings.Replace(in.syntax, "DNM"[i:i+1], strconv.Itoa(int(v)), 1)
	}
	f.Op("WORD $0x%08x // %s", in.bits, in.syntax)
}
