package tokenizer_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// The benchmarks take the models that TRAINHOST_TEST_TOKENIZERS lists.

func BenchmarkLoad(b *testing.B) {
	for _, dir := range realFolders() {
		b.Run(filepath.Base(dir), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				loadFolder(b, dir)
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	manual, err := os.ReadFile("../../docs/architecture.md")
	tooltest.Check(b, err)
	for _, dir := range realFolders() {
		tk := loadFolder(b, dir)
		for name, text := range map[string]string{"prose": string(manual), "one word": strings.Repeat("thelongestword", 1<<16)} {
			b.Run(filepath.Base(dir)+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					mustEncode(b, tk, text)
				}
			})
		}
	}
}
