package jit

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/x86"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/x86/asm"
)

func generatorFor(level isa.Level) func(block.Body) (code []byte, frameBytes int) {
	var width asm.Width
	switch level {
	case isa.AVX2:
		width = asm.YMM
	case isa.AVX512:
		width = asm.ZMM
	default:
		return nil
	}
	return func(body block.Body) ([]byte, int) { return x86.Generate(vector.Lower(body, width.Bytes()/4), width) }
}

// call runs generated code, with denormal results flushed to zero.
//
//go:noescape
func call(address uintptr, operands *block.Operand, frame *byte, rows, columns int)
