// Package isa tells which vector instructions the kernels may use.
package isa

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Variable names the environment variable that picks a level below the machine's best.
const Variable = "TRAINHOST_CPU"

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

// Best returns the fastest available level, or the one that Variable names.
func Best() (Level, error) { return choose(os.Getenv(Variable), Available()) }

// Common returns the lowest of Best and the named levels.
func Common(others []string) (Level, error) {
	best, err := Best()
	for level := range best {
		if slices.Contains(others, level.String()) {
			return level, err
		}
	}
	return best, err
}

func choose(name string, available []Level) (Level, error) {
	if name == "" {
		return available[len(available)-1], nil
	}
	choices := make([]string, len(available))
	for i, level := range available {
		if level.String() == name {
			return level, nil
		}
		choices[i] = level.String()
	}
	return Go, fmt.Errorf("%s=%q is not an instruction set of this machine; unset it or use one of: %s",
		Variable, name, strings.Join(choices, ", "))
}
