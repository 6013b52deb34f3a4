package isa

import "testing"

func TestChoose(t *testing.T) {
	available := []Level{Go, AVX2}
	for name, want := range map[string]Level{"": AVX2, "go": Go, "avx2": AVX2} {
		if got, err := choose(name, available); got != want || err != nil {
			t.Errorf("choose(%q) = %v, %v; want %v", name, got, err, want)
		}
	}
	for _, name := range []string{"avx512", "sse"} {
		want := `TRAINHOST_CPU="` + name + `" is not an instruction set of this machine; unset it or use one of: go, avx2`
		if _, err := choose(name, available); err == nil || err.Error() != want {
			t.Errorf("choose(%q) fails with %v, want %s", name, err, want)
		}
	}
}

func TestBestFollowsTheEnvironment(t *testing.T) {
	for _, want := range Available() {
		t.Setenv(Variable, want.String())
		if got, err := Best(); got != want || err != nil {
			t.Errorf("Best() = %v, %v; want %v", got, err, want)
		}
	}
}
