package tooltest

import (
	"os"
	"path/filepath"
	"testing"
)

// NeedTorch returns the Python that TRAINHOST_TEST_TORCH names, which has transformers, tokenizers, PEFT and gguf.
// Importing those is slow, so it ends the test unless the tests are Thorough.
func NeedTorch(t testing.TB) Python {
	t.Helper()
	if !Thorough() {
		t.Skip("runs with TRAINHOST_TEST_THOROUGH=true")
	}
	path := os.Getenv("TRAINHOST_TEST_TORCH")
	if path == "" {
		Missing(t, "TRAINHOST_TEST_TORCH does not name a Python with transformers")
	}
	return Python{path}
}

// NeedLlamaCpp returns the path of a program of llama.cpp, which lies beside the Python of NeedTorch.
func NeedLlamaCpp(t testing.TB, program string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(NeedTorch(t).path), program)
	if _, err := os.Stat(path); err != nil {
		Missing(t, err.Error())
	}
	return path
}
