// Package expr is the language of loops. Start with Program, here: a straight-line program in SSA form over float32 values,
// in which a bool is 0 or 1. A Body, in body.go, ties a program to its operands' memory, and an Engine runs it.
package expr

import "fmt"

// Op is what an instruction computes.
type Op uint8

// The instructions, grouped by their number of arguments. Maximum, Minimum, Relu and Sign return
// NaN for NaN. Not, And, Or and the first argument of Select take bools.
const (
	Input Op = iota
	Const

	Neg
	Abs
	Sign
	Sqrt
	Rsqrt
	Exp
	Log
	Log1p
	Tanh
	Sigmoid
	Erf
	Sin
	Cos
	Floor
	Ceil
	Round // ties to even
	Relu
	IsFinite
	Not
	RoundFloat16  // the nearest value that a float16 holds
	RoundBFloat16 // the nearest value that a bfloat16 holds

	Add
	Sub
	Mul
	Div
	Pow
	Maximum
	Minimum
	Equal
	NotEqual
	Less
	LessEqual
	And
	Or

	Select // condition, then, else

	// OpCount is one more than the last op.
	OpCount
)

// Arity returns the number of arguments that op takes.
func (op Op) Arity() int {
	switch {
	case op < Neg:
		return 0
	case op < Add:
		return 1
	case op < Select:
		return 2
	}
	return 3
}

// Slow reports whether op has no vector form. A loop that applies one to anything but scalars and
// per-column values is interpreted, so a costly chain is better off without it.
func (op Op) Slow() bool { return op == Pow || op == Sin || op == Cos }

// Value is the result of an instruction: its index in the program.
type Value int32

// Instr is one instruction.
type Instr struct {
	Op    Op
	Args  [3]Value // the first Op.Arity() count
	Input int      // which input Op Input reads
	Const float32  // the value of Op Const
}

// Program lists instructions, each after its arguments. The zero value is ready to append to.
type Program []Instr

// Input appends a read of the loop's input with that index.
func (p *Program) Input(index int) Value { return p.Append(Instr{Op: Input, Input: index}) }

// Const appends a constant.
func (p *Program) Const(x float32) Value { return p.Append(Instr{Op: Const, Const: x}) }

// Apply appends op of args, which must number op.Arity().
func (p *Program) Apply(op Op, args ...Value) Value {
	in := Instr{Op: op, Args: [3]Value{-1, -1, -1}}
	copy(in.Args[:], args)
	return p.Append(in)
}

// Append adds an instruction and returns its result.
func (p *Program) Append(in Instr) Value {
	*p = append(*p, in)
	return Value(len(*p) - 1)
}

// Check reports the first malformed instruction of a program with that many inputs.
func (p Program) Check(inputs int) error {
	for i, in := range p {
		if in.Op >= OpCount {
			return fmt.Errorf("instruction %d has the unknown op %d", i, in.Op)
		}
		if in.Op == Input && (in.Input < 0 || in.Input >= inputs) {
			return fmt.Errorf("instruction %d reads input %d of %d", i, in.Input, inputs)
		}
		for n, arg := range in.Args[:in.Op.Arity()] {
			if arg < 0 || int(arg) >= i {
				return fmt.Errorf("argument %d of instruction %d is not an earlier instruction", n, i)
			}
		}
	}
	return nil
}
