//go:build asmgen

package main

import (
	"log"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
)

var (
	neonDirect = map[vector.Op]neonInstruction{
		vector.Sqrt: FSQRT, vector.IntToFloat: SCVTF,
		vector.Add: FADD, vector.Sub: FSUB, vector.Mul: FMUL, vector.Div: FDIV,
		vector.Max: FMAX, vector.Min: FMIN, vector.And: AND, vector.Or: ORR, vector.Xor: EOR,
		vector.AddInt: ADD, vector.SubInt: SUB,
	}
	neonFused  = map[vector.Op]neonInstruction{vector.MulAdd: FMLA, vector.NegMulAdd: FMLS}
	neonShifts = map[vector.Op]func(int) neonInstruction{
		vector.ShiftLeft: SHL, vector.ShiftRight: USHR, vector.ShiftSigned: SSHR,
	}
	neonRoundings   = [...]neonInstruction{vector.ToEven: FRINTN, vector.Down: FRINTM, vector.Up: FRINTP}
	neonComparisons = [...]neonInstruction{
		vector.Equal: FCMEQ, vector.NotEqual: FCMEQ, vector.Less: FCMGT, vector.LessEqual: FCMGE,
	}
)

// neonProgram is instructions whose values all fit in registers. No result shares one with its arguments.
type neonProgram struct {
	*neonFile
	instrs    []vector.Instr
	registers []neonVec
}

func newNEONProgram(f *neonFile, instrs []vector.Instr) neonProgram {
	lastUse := make([]int, len(instrs))
	for i, in := range instrs {
		for _, arg := range in.Arguments() {
			lastUse[arg] = i
		}
	}
	// Invariants take registers from the top, and keep them. The others reuse those at the bottom.
	registers, invariants := make([]neonVec, len(instrs)), neonVec(32)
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
		registers[i], takenUntil[free] = neonVec(free), lastUse[i]
	}
	if len(takenUntil) > int(invariants) {
		log.Fatalf("a formula of %d instructions does not fit in the registers", len(instrs))
	}
	return neonProgram{f, instrs, registers}
}

func (p neonProgram) emit(stage vector.Stage) {
	for i, in := range p.instrs {
		if in.Stage != stage {
			continue
		}
		var args []neonVec
		for _, arg := range in.Arguments() {
			args = append(args, p.registers[arg])
		}
		p.instruction(in, p.registers[i], args)
	}
}

func (p neonProgram) instruction(in vector.Instr, result neonVec, args []neonVec) {
	switch in.Op {
	case vector.Const:
		p.Constant(result, in.Imm)
	case vector.Load:
		p.Op("FMOVQ.P %d(R%d), F%d", neonBytes, in.Imm, result)
	case vector.Store:
		p.Op("FMOVQ.P F%d, %d(R%d)", args[0], neonBytes, in.Imm)
	case vector.Round:
		p.Emit(neonRoundings[in.Imm], result, args[0])
	case vector.RoundFloat16:
		p.Emit(FCVTN, result, args[0])
		p.Emit(FCVTL, result, result)
	case vector.ShiftLeft, vector.ShiftRight, vector.ShiftSigned:
		p.Emit(neonShifts[in.Op](int(in.Imm)), result, args[0])
	case vector.MulAdd, vector.NegMulAdd:
		p.Move(result, args[2])
		p.Emit(neonFused[in.Op], result, args[0], args[1])
	case vector.Choose:
		then, otherwise := args[2], args[3]
		if in.Imm == vector.NotEqual {
			then, otherwise = otherwise, then
		}
		p.Emit(neonComparisons[in.Imm], result, args[1], args[0])
		p.Emit(BSL, result, then, otherwise)
	default:
		instruction, ok := neonDirect[in.Op]
		if !ok {
			log.Fatalf("the vector op %d has no NEON instruction", in.Op)
		}
		p.Emit(instruction, append([]neonVec{result}, args...)...)
	}
}
