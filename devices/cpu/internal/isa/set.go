package isa

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Variable names the environment variable that picks an instruction set, spelled as Set.String does.
const Variable = "TRAINHOST_CPU"

// Features are what a processor may have beside its Level, in any combination.
type Features uint8

const (
	// BF16 is AVX512-BF16, which multiplies pairs of bfloat16s in vectors.
	BF16 Features = 1 << iota
	// AMX is AMX-BF16, which multiplies them in tiles.
	AMX
	// SplitAdders is pipes for additions that run beside those for multiplications, as on AMD's Zen 3 and later.
	SplitAdders
)

var featureNames = [...]string{"bf16", "amx", "adders"} // by bit

// Has reports whether f includes all of wanted.
func (f Features) Has(wanted Features) bool { return f&wanted == wanted }

// features returns those that have kernels at a level. Plain Go has a twin of each kernel.
func (l Level) features() Features {
	switch l {
	case Go, AVX512:
		return BF16 | AMX | SplitAdders
	case AVX2:
		return SplitAdders
	}
	return 0
}

// Supported returns the features that this machine runs at an available level, even if it gains nothing from them.
func (l Level) Supported() Features {
	if l == Go {
		return l.features()
	}
	present, _ := machineFeatures()
	return present & l.features()
}

// Set is an instruction set.
type Set struct {
	Level    Level
	Features Features
}

// String returns a name such as "avx2" or "avx512+bf16+adders".
func (s Set) String() string {
	name := s.Level.String()
	for bit, feature := range featureNames {
		if s.Features.Has(1 << bit) {
			name += "+" + feature
		}
	}
	return name
}

func parse(name string) (s Set, ok bool) {
	words := strings.Split(name, "+")
	level := slices.Index(names[:], words[0])
	if level < 0 {
		return Set{}, false
	}
	s.Level = Level(level)
	for _, word := range words[1:] {
		bit := slices.Index(featureNames[:], word)
		if bit < 0 {
			return Set{}, false
		}
		s.Features |= 1 << bit
	}
	return s, true
}

// Best returns the fastest set of this machine, or the one that Variable names.
func Best() (Set, error) {
	var supported []Set
	for _, level := range Available() {
		supported = append(supported, Set{level, level.Supported()})
	}
	if name := os.Getenv(Variable); name != "" {
		return choose(name, supported)
	}
	best := supported[len(supported)-1]
	_, fast := machineFeatures()
	best.Features &= fast
	return best, nil
}

// Common returns what Best and all the named sets share.
func Common(others []string) (Set, error) {
	common, err := Best()
	for _, name := range others {
		other, _ := parse(name)
		common = common.intersect(other)
	}
	return common, err
}

func (s Set) intersect(other Set) Set {
	level := min(s.Level, other.Level)
	if (s.Level == NEON) != (other.Level == NEON) {
		level = Go
	}
	return Set{level, s.Features & other.Features}
}

func choose(name string, supported []Set) (Set, error) {
	wanted, ok := parse(name)
	choices := make([]string, len(supported))
	for i, most := range supported {
		if ok && most.Level == wanted.Level && most.Features.Has(wanted.Features) {
			return wanted, nil
		}
		if most.Level == Go {
			most.Features = 0 // the twins are for tests
		}
		choices[i] = most.String()
	}
	return Set{}, fmt.Errorf("%s=%q is not an instruction set of this machine; unset it or use one of: %s (any +feature may be left out)",
		Variable, name, strings.Join(choices, ", "))
}
