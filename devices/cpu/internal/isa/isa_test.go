package isa

import "testing"

func TestChoose(t *testing.T) {
	supported := []Set{{Go, AMX}, {AVX2, SplitAdders}, {AVX512, BF16 | SplitAdders}}
	for name, want := range map[string]Set{
		"go": {Go, 0}, "go+amx": {Go, AMX}, "avx2": {AVX2, 0}, "avx512+bf16": {AVX512, BF16}, "avx512+adders+bf16": supported[2],
	} {
		if got, err := choose(name, supported); got != want || err != nil {
			t.Errorf("choose(%q) = %v, %v; want %v", name, got, err, want)
		}
	}
	for _, name := range []string{"neon", "sse", "avx2+bf16", "avx512+amx", "avx512+", "bf16"} {
		want := `TRAINHOST_CPU="` + name + `" is not an instruction set of this machine; unset it or use one of: ` +
			"go, avx2+adders, avx512+bf16+adders (any +feature may be left out)"
		if _, err := choose(name, supported); err == nil || err.Error() != want {
			t.Errorf("choose(%q) fails with %v, want %s", name, err, want)
		}
	}
}

func TestBestFollowsTheEnvironment(t *testing.T) {
	for _, level := range Available() {
		for _, want := range []Set{{level, 0}, {level, level.Supported()}} {
			t.Setenv(Variable, want.String())
			if got, err := Best(); got != want || err != nil {
				t.Errorf("Best() = %v, %v; want %v", got, err, want)
			}
		}
	}
}

func TestMachinesShareWhatAllHave(t *testing.T) {
	for _, c := range [][3]string{
		{"avx512+bf16+adders", "avx512+amx", "avx512"},
		{"avx512+bf16+adders", "avx2+adders", "avx2+adders"},
		{"avx512+amx", "avx512+amx", "avx512+amx"},
		{"avx2+adders", "go", "go"},
		{"neon", "avx2", "go"},
	} {
		a, _ := parse(c[0])
		b, _ := parse(c[1])
		if got := a.intersect(b); got.String() != c[2] || got != b.intersect(a) {
			t.Errorf("%v and %v share %v, want %s", a, b, got, c[2])
		}
	}
}
