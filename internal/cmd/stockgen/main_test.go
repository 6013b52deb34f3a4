package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const remedy = "run `go generate ./host/internal/stock`"

func stored(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("../../..", path))
	tooltest.Check(t, err)
	return content
}

func TestModuleMatchesItsSources(t *testing.T) {
	want, err := hashSources(t.Context(), stockPlugins)
	tooltest.Check(t, err)
	if strings.TrimSpace(string(stored(t, hashFile))) != want {
		t.Errorf("the stock plugins or the SDK changed since %s was built; %s", moduleFile, remedy)
	}
}

func TestChatModuleMatchesItsSources(t *testing.T) {
	want, err := hashSources(t.Context(), chatPackages)
	tooltest.Check(t, err)
	if strings.TrimSpace(string(stored(t, chatHashFile))) != want {
		t.Errorf("the renderer of chat templates changed since %s was built; %s", chatModuleFile, remedy)
	}
}

func TestPageMatchesTheModule(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	tooltest.Check(t, err)
	defer decoder.Close()
	wasm, err := decoder.DecodeAll(stored(t, moduleFile), nil)
	tooltest.Check(t, err)
	module := filepath.Join(t.TempDir(), "stock.wasm")
	tooltest.Check(t, os.WriteFile(module, wasm, 0o600))

	want, err := componentsPage(t.Context(), module)
	tooltest.Check(t, err)
	if string(stored(t, pageFile)) != want {
		t.Errorf("%s is out of date; %s", pageFile, remedy)
	}
}
