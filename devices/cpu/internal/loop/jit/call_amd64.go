package jit

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
)

func generatorFor(level isa.Level) func(expr.Body) (code []byte, frameBytes int) {
	var width vectorWidth
	switch level {
	case isa.AVX2:
		width = YMM
	case isa.AVX512:
		width = ZMM
	default:
		return nil
	}
	return func(body expr.Body) ([]byte, int) {
		return generateX86(vector.LowerInterleaved(body, width.Bytes()/4, width.Registers()), width)
	}
}

// call runs generated code, with denormal results flushed to zero.
//
//go:noescape
func call(address uintptr, operands *expr.Operand, frame *byte, rows, columns int)
