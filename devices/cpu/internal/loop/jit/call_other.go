//go:build !amd64

package jit

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
)

func generatorFor(isa.Level) func(block.Body) (code []byte, frameBytes int) { return nil }

// call is never reached, since New makes no function without a generator.
func call(uintptr, *block.Operand, *byte, int, int) {}
