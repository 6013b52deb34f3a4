//go:build !amd64

package jit

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
)

func generatorFor(isa.Level) func(expr.Body) (code []byte, frameBytes int) { return nil }

// call is never reached, since New makes no function without a generator.
func call(uintptr, *expr.Operand, *byte, int, int) {}
