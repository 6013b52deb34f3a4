// Package vector lowers a loop's body to the instructions that every SIMD processor has, on lanes
// of 32 bits. It expands the transcendental functions, fuses multiply-add and hoists invariants,
// which leaves a back end only registers, addresses and encodings.
package vector

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
)

// Op is a primitive instruction. Below, a to d are its arguments.
type Op uint8

// The primitives. Those on memory convert float16; they zero-extend or truncate the bits of
// bfloat16 and bool.
const (
	Const     Op = iota // the bits Imm in every lane
	Load                // the current columns of operand Imm
	Broadcast           // the element of operand Imm that belongs to the current row

	Store        // a, to the current columns of operand Imm
	StoreLane    // the first lane of a, to the current row of operand Imm
	Variable     // a, until an Assign changes it; Imm tells variables apart
	Sqrt         // √a
	Round        // a rounded to an integer by the Rounding Imm
	RoundFloat16 // the float16 nearest to a
	IntToFloat   // the int32 a as a float
	ShiftLeft    // a << Imm
	ShiftRight   // a >> Imm, unsigned
	ShiftSigned  // a >> Imm, signed
	Swap         // lane i is lane i^Imm of a, for Imm a power of two

	Assign // sets the Variable a to b; a is not read again in the stage
	Active // a, but b in the lanes past the last column; Imm as for Variable
	Add
	Sub
	Mul
	Div
	Max // NaN if b is; anything if only a is
	Min // as Max
	And
	Or
	Xor
	AddInt
	SubInt

	MulAdd    // a*b + c, rounded once
	MulSub    // a*b - c
	NegMulAdd // c - a*b

	Choose // c where the Comparison Imm of a and b holds, else d
)

// Arity returns the number of arguments that op takes.
func (op Op) Arity() int {
	switch {
	case op < Store:
		return 0
	case op < Assign:
		return 1
	case op < MulAdd:
		return 2
	case op < Choose:
		return 3
	}
	return 4
}

// Comparison is the test of a Choose. Only NotEqual holds for NaN.
type Comparison = uint32

// The comparisons.
const (
	Equal Comparison = iota
	NotEqual
	Less
	LessEqual
)

// Rounding is the direction of a Round.
type Rounding = uint32

// The directions.
const (
	ToEven Rounding = iota
	Down
	Up
)

// Stage is when an instruction runs. Its arguments come from the same stage or an earlier one.
type Stage uint8

// The stages, in order.
const (
	Once     Stage = iota // before the first row
	RowStart              // before each row
	Groups                // for each Program.Ways vectors of columns
	Columns               // for each vector that is left; it reads nothing of Groups
	RowEnd                // after each row
	StageCount
)

// Value is the result of an instruction: its index in Program.Instrs.
type Value int32

// Instr is one instruction.
type Instr struct {
	Op    Op
	Stage Stage
	Way   uint8 // which of the vectors of Groups, or of the rows of a stack, it works on
	Imm   uint32
	Args  [4]Value
}

// Arguments returns the arguments that count.
func (in *Instr) Arguments() []Value { return in.Args[:in.Op.Arity()] }

// Program is a lowered body. Within a stage, instructions run in order.
type Program struct {
	Operands []expr.Format
	Instrs   []Instr
	Ahead    []int // as in the body
	// Ways is a power of two. If it is 1, the stage Groups is empty.
	Ways int
	// Pitch is that of the body. If it is set, the ways of Columns are rows that lie so far apart.
	Pitch int
}
