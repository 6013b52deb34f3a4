package stock

import (
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/sandbox/guard"
)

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
