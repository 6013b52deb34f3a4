package isa

import (
	"sync"

	"golang.org/x/sys/cpu"
)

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

// machineFeatures returns the features that are present, and those of them that make products faster.
var machineFeatures = sync.OnceValues(func() (present, fast Features) {
	const zen3 = 0x19
	x86 := &cpu.X86
	if x86.HasAVX512BF16 {
		present |= BF16
	}
	// The operands of tiles are packed with AVX512-BF16's conversions.
	if x86.HasAVX512BF16 && x86.HasAMXTile && x86.HasAMXBF16 && permitTiles() {
		present |= AMX
	}
	if amdFamily() >= zen3 {
		return present | SplitAdders, present | SplitAdders
	}
	// Intel's cores multiply pairs in vectors no faster than they do float32s.
	return present, present &^ BF16
})

// hasF16C asks for a feature that package cpu does not report.
func hasF16C() bool {
	_, _, ecx := cpuid(1)
	return ecx>>29&1 != 0
}

// amdFamily returns the family of an AMD processor, or 0 for another maker's.
func amdFamily() uint32 {
	const auth = 0x68747541 // the start of "AuthenticAMD"
	if _, maker, _ := cpuid(0); maker != auth {
		return 0
	}
	version, _, _ := cpuid(1)
	return version>>8&0xf + version>>20&0xff
}

func cpuid(leaf uint32) (eax, ebx, ecx uint32)
