//go:build asmgen

package main

import (
	"strconv"
	"strings"
)

// neonInstruction is a vector instruction on four lanes of 32 bits.
type neonInstruction struct {
	bits   uint32
	syntax string // with D, N and M for the registers
}

// The instructions for Emit, which takes their registers in Arm's order: the result first.
var (
	FADD  = neonBinary(0x4e20d400, "fadd")
	FADDP = neonBinary(0x6e20d400, "faddp")
	FSUB  = neonBinary(0x4ea0d400, "fsub")
	FMUL  = neonBinary(0x6e20dc00, "fmul")
	FDIV  = neonBinary(0x6e20fc00, "fdiv")
	FMAX  = neonBinary(0x4e20f400, "fmax")
	FMIN  = neonBinary(0x4ea0f400, "fmin")
	FMLA  = neonBinary(0x4e20cc00, "fmla")
	FMLS  = neonBinary(0x4ea0cc00, "fmls")
	FCMEQ = neonBinary(0x4e20e400, "fcmeq")
	FCMGE = neonBinary(0x6e20e400, "fcmge")
	FCMGT = neonBinary(0x6ea0e400, "fcmgt")
	ADD   = neonBinary(0x4ea08400, "add")
	SUB   = neonBinary(0x6ea08400, "sub")
	CMEQ  = neonBinary(0x6ea08c00, "cmeq")
	TRN1  = neonBinary(0x4e802800, "trn1")
	TRN2  = neonBinary(0x4e806800, "trn2")

	AND = neonBitwise(0x4e201c00, "and")
	ORR = neonBitwise(0x4ea01c00, "orr")
	ORN = neonBitwise(0x4ee01c00, "orn")
	EOR = neonBitwise(0x6e201c00, "eor")
	BSL = neonBitwise(0x6e601c00, "bsl") // D = N where D, else M
	BIT = neonBitwise(0x6ea01c00, "bit") // D = N where M

	FSQRT  = neonUnary(0x6ea1f800, "fsqrt")
	FRINTN = neonUnary(0x4e218800, "frintn")
	FRINTM = neonUnary(0x4e219800, "frintm")
	FRINTP = neonUnary(0x4ea18800, "frintp")
	SCVTF  = neonUnary(0x4e21d800, "scvtf")

	ZIP1D  = neonInstruction{0x4ec03800, "zip1 vD.2d, vN.2d, vM.2d"}
	ZIP2D  = neonInstruction{0x4ec07800, "zip2 vD.2d, vN.2d, vM.2d"}
	FCVTL  = neonInstruction{0x0e217800, "fcvtl vD.4s, vN.4h"}
	FCVTN  = neonInstruction{0x0e216800, "fcvtn vD.4h, vN.4s"}
	SHLL16 = neonInstruction{0x2e613800, "shll vD.4s, vN.4h, #16"}
	SHRN16 = neonInstruction{0x0f108400, "shrn vD.4h, vN.4s, #16"}
)

func neonBinary(bits uint32, name string) neonInstruction {
	return neonInstruction{bits, name + " vD.4s, vN.4s, vM.4s"}
}

func neonBitwise(bits uint32, name string) neonInstruction {
	return neonInstruction{bits, name + " vD.16b, vN.16b, vM.16b"}
}

func neonUnary(bits uint32, name string) neonInstruction {
	return neonInstruction{bits, name + " vD.4s, vN.4s"}
}

// FMLALane is FMLA with one lane of M in every lane.
func FMLALane(lane int) neonInstruction { return neonByLane(0x4f801000, "fmla", lane) }

// FMULLane is FMUL with one lane of M in every lane.
func FMULLane(lane int) neonInstruction { return neonByLane(0x4f809000, "fmul", lane) }

// SHL shifts left by 1 to 31 bits.
func SHL(count int) neonInstruction { return neonShift(0x4f005400, "shl", 32+count, count) }

// USHR shifts right by 1 to 31 bits, unsigned.
func USHR(count int) neonInstruction { return neonShift(0x6f000400, "ushr", 64-count, count) }

// SSHR shifts right by 1 to 31 bits, signed.
func SSHR(count int) neonInstruction { return neonShift(0x4f000400, "sshr", 64-count, count) }

func neonByLane(bits uint32, name string, lane int) neonInstruction {
	return neonInstruction{bits | uint32(lane&1<<21|lane>>1<<11), name + " vD.4s, vN.4s, vM.s[" + strconv.Itoa(lane) + "]"}
}

func neonShift(bits uint32, name string, field, count int) neonInstruction {
	return neonInstruction{bits | uint32(field<<16), name + " vD.4s, vN.4s, #" + strconv.Itoa(count)}
}

// Emit writes an instruction as a word, with what a disassembler makes of it in a comment.
func (f *neonFile) Emit(in neonInstruction, registers ...neonVec) {
	for i, v := range registers {
		in.bits |= uint32(v) << [...]int{0, 5, 16}[i]
		in.syntax = strings.Replace(in.syntax, "DNM"[i:i+1], strconv.Itoa(int(v)), 1)
	}
	f.Op("WORD $0x%08x // %s", in.bits, in.syntax)
}
