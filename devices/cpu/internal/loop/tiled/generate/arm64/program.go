package main

import (
	"log"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
)

var (
	direct = map[vector.Op]neon.Instruction{
		vector.Sqrt: neon.FSQRT, vector.IntToFloat: neon.SCVTF,
		vector.Add: neon.FADD, vector.Sub: neon.FSUB, vector.Mul: neon.FMUL, vector.Div: neon.FDIV,
		vector.Max: neon.FMAX, vector.Min: neon.FMIN, vector.And: neon.AND, vector.Or: neon.ORR, vector.Xor: neon.EOR,
		vector.AddInt: neon.ADD, vector.SubInt: neon.SUB,
	}
	fused  = map[vector.Op]neon.Instruction{vector.MulAdd: neon.FMLA, vector.NegMulAdd: neon.FMLS}
	shifts = map[vector.Op]func(int) neon.Instruction{
		vector.ShiftLeft: neon.SHL, vector.ShiftRight: neon.USHR, vector.ShiftSigned: neon.SSHR,
	}
	roundings   = [...]neon.Instruction{vector.ToEven: neon.FRINTN, vector.Down: neon.FRINTM, vector.Up: neon.FRINTP}
	comparisons = [...]neon.Instruction{
		vector.Equal: neon.FCMEQ, vector.NotEqual: neon.FCMEQ, vector.Less: neon.FCMGT, vector.LessEqual: neon.FCMGE,
	}
)

// program is instructions whose values all fit in registers. No result shares one with its arguments.
type program struct {
	*neon.File
	instrs    []vector.Instr
	registers []neon.V
}

func newProgram(f *neon.File, instrs []vector.Instr) program {
	lastUse := make([]int, len(instrs))
	for i, in := range instrs {
		for _, arg := range in.Arguments() {
			lastUse[arg] = i
		}
	}
	// Invariants take registers from the top, and keep them. The others reuse those at the bottom.
	registers, invariants := make([]neon.V, len(instrs)), neon.V(32)
	var takenUntil []int
	for i, in := range instrs {
		if in.Stage == vector.Once {
			invariants--
			registers[i] = invariants
			continue
		}
		free := 0
		for free < len(takenUntil) && takenUntil[free] >= i {
			free++
		}
		if free == len(takenUntil) {
			takenUntil = append(takenUntil, 0)
		}
		registers[i], takenUntil[free] = neon.V(free), lastUse[i]
	}
	if len(takenUntil) > int(invariants) {
		log.Fatalf("a formula of %d instructions does not fit in the registers", len(instrs))
	}
	return program{f, instrs, registers}
}

func (p program) emit(stage vector.Stage) {
	for i, in := range p.instrs {
		if in.Stage != stage {
			continue
		}
		var args []neon.V
		for _, arg := range in.Arguments() {
			args = append(args, p.registers[arg])
		}
		p.instruction(in, p.registers[i], args)
	}
}

func (p program) instruction(in vector.Instr, result neon.V, args []neon.V) {
	switch in.Op {
	case vector.Const:
		p.Constant(result, in.Imm)
	case vector.Load:
		p.Op("FMOVQ.P %d(R%d), F%d", neon.Bytes, in.Imm, result)
	case vector.Store:
		p.Op("FMOVQ.P F%d, %d(R%d)", args[0], neon.Bytes, in.Imm)
	case vector.Round:
		p.Emit(roundings[in.Imm], result, args[0])
	case vector.RoundFloat16:
		p.Emit(neon.FCVTN, result, args[0])
		p.Emit(neon.FCVTL, result, result)
	case vector.ShiftLeft, vector.ShiftRight, vector.ShiftSigned:
		p.Emit(shifts[in.Op](int(in.Imm)), result, args[0])
	case vector.MulAdd, vector.NegMulAdd:
		p.Move(result, args[2])
		p.Emit(fused[in.Op], result, args[0], args[1])
	case vector.Choose:
		then, otherwise := args[2], args[3]
		if in.Imm == vector.NotEqual {
			then, otherwise = otherwise, then
		}
		p.Emit(comparisons[in.Imm], result, args[1], args[0])
		p.Emit(neon.BSL, result, then, otherwise)
	default:
		instruction, ok := direct[in.Op]
		if !ok {
			log.Fatalf("the vector op %d has no NEON instruction", in.Op)
		}
		p.Emit(instruction, append([]neon.V{result}, args...)...)
	}
}
