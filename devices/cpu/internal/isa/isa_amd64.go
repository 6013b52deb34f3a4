package isa

import "golang.org/x/sys/cpu"

func vectorLevels() []Level {
	x86 := &cpu.X86
	switch {
	case !x86.HasAVX2 || !x86.HasFMA || !hasF16C():
		return nil
	case x86.HasAVX512F && x86.HasAVX512DQ && x86.HasAVX512BW && x86.HasAVX512VL:
		return []Level{AVX2, AVX512}
	}
	return []Level{AVX2}
}

// hasF16C asks CPUID for the one feature that package cpu does not report.
func hasF16C() bool
