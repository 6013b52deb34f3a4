//go:build asmgen

package main

// Neither avo nor Go's assembler knows the instructions of AVX512-BF16 and AMX. avo still gives them registers, and then they
// are printed as the macros of micro's bf16_amd64.h.

import (
	"fmt"
	"strings"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// macroSuffix marks an instruction that is a macro.
const macroSuffix = "macro"

// macro adds an instruction. Its operands are registers, which it reads, and numbers.
func macro(name string, operands ...op.Op) *ir.Instruction {
	instruction := &ir.Instruction{Opcode: name, Suffixes: []string{macroSuffix}, Operands: operands}
	for _, operand := range operands {
		if op.IsRegister(operand) {
			instruction.Inputs = append(instruction.Inputs, operand)
		}
	}
	asm.Instruction(instruction)
	return instruction
}

// addPairs adds the products of each lane's two pairs of bfloat16s to sums.
func addPairs(a, b, sums reg.VecVirtual) { macro("VDPBF16PS", a, b, sums).Outputs = []op.Op{sums} }

// narrowBoth rounds two vectors to one of bfloat16s, in place of the first.
func narrowBoth(low, high reg.VecVirtual) reg.VecVirtual {
	macro("VCVTNE2PS2BF16", low, high, low).Outputs = []op.Op{low}
	return low
}

func includeMacros() {
	pass.Compile = pass.Concat(pass.Compile, pass.InstructionPass(printMacro), pass.Func(func(file *ir.File) error {
		file.Includes = append(file.Includes, "bf16_amd64.h")
		return nil
	}))
}

func printMacro(instruction *ir.Instruction) error {
	if len(instruction.Suffixes) != 1 || instruction.Suffixes[0] != macroSuffix {
		return nil
	}
	var numbers []string
	for _, operand := range instruction.Operands {
		if r, ok := operand.(reg.Physical); ok {
			numbers = append(numbers, fmt.Sprintf("%d", r.PhysicalIndex()))
		} else {
			numbers = append(numbers, fmt.Sprintf("%d", operand))
		}
	}
	if len(numbers) > 0 {
		instruction.Opcode += "(" + strings.Join(numbers, ", ") + ")"
	}
	instruction.Suffixes, instruction.Operands = nil, nil
	return nil
}
