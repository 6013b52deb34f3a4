// Package isa tells which instructions the kernels may use: a Level of vectors, and a set of Features beside it.
package isa

import "fmt"

// Level is an instruction set that has kernels. Levels of one architecture are ordered.
type Level uint8

const (
	Go     Level = iota // plain Go, on every machine
	AVX2                // with FMA and F16C
	AVX512              // F, DQ, BW and VL
	NEON                // of arm64
)

var names = [...]string{Go: "go", AVX2: "avx2", AVX512: "avx512", NEON: "neon"}

func (l Level) String() string {
	if int(l) >= len(names) {
		return fmt.Sprintf("level(%d)", uint8(l))
	}
	return names[l]
}

// Available returns the levels that this machine runs, slowest first. It ignores Variable.
func Available() []Level { return append([]Level{Go}, vectorLevels()...) }
