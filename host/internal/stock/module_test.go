package stock

import (
	"os"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/sandbox/guard"
	"github.com/trainhost/trainhost/host/internal/stock/recipe"
)

func TestModuleMatchesItsSources(t *testing.T) {
	want, err := recipe.HashSources(t.Context(), recipe.Plugins())
	if err != nil {
		t.Fatal(err)
	}
	if stored, _ := os.ReadFile(recipe.HashFile); strings.TrimSpace(string(stored)) != want {
		t.Errorf("the stock plugins or the SDK changed since the embedded module was built; run `go generate ./host/internal/stock` and commit %s and %s",
			recipe.ModuleFile, recipe.HashFile)
	}
}

func TestModuleIsAPlugin(t *testing.T) {
	wasm, err := Wasm()
	if err != nil {
		t.Fatal(err)
	}
	module, err := guard.Rewrite(wasm, 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{abi.ExportDescribe, abi.ExportCall} {
		if _, ok := module.Exports[name]; !ok {
			t.Errorf("the module does not export %s", name)
		}
	}
}
