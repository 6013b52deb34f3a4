package guard

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/trainhost/trainhost/internal/test/wattest"
)

// startingMemory returns a module's memory once its function "run" has returned.
func startingMemory(t *testing.T, wasm []byte) []byte {
	t.Helper()
	engine := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2|experimental.CoreFeaturesExtendedConst))
	defer engine.Close(t.Context())
	host := engine.NewHostModuleBuilder(ImportModule).NewFunctionBuilder().WithFunc(func() {}).Export(ImportYield)
	if _, err := host.Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	module, err := engine.InstantiateWithConfig(t.Context(), wasm, wazero.NewModuleConfig().WithStartFunctions("run"))
	if err != nil {
		t.Fatal(err)
	}
	memory, _ := module.Memory().Read(0, module.Memory().Size())
	return bytes.Clone(memory)
}

func TestJoinedSegmentsLeaveTheSameMemory(t *testing.T) {
	at := func(address int, text string) string { return fmt.Sprintf(`(data (i32.const %d) "%s")`, address, text) }
	for name, test := range map[string]struct {
		segments, code string
		joined         bool
	}{
		"near":        {at(64, "ab") + at(70, "cd") + at(72, ""), "", true},
		"far":         {at(0, "q") + at(8192, "ab") + at(8198, "cd") + at(65535, "z"), "", true},
		"descending":  {at(8192, "y") + at(70, "cd") + at(64, "ab") + at(60, "x"), "", true},
		"overwriting": {at(71, "e") + at(64, "ab") + at(70, "cd"), "", false},
		"overlapping": {at(64, "ab") + at(70, "cd") + at(71, "e"), "", false},
		"computed":    {at(64, "ab") + at(70, "cd") + `(data (i32.add (i32.const 80) (i32.const 1)) "e")`, "", false},
		"named":       {at(64, "ab") + at(70, "cd"), "(data.drop 1)", false},
		"passive":     {at(64, "ab") + at(70, "cd") + `(data "e")`, "(memory.init 2 (i32.const 9) (i32.const 0) (i32.const 1))", false},
	} {
		t.Run(name, func(t *testing.T) {
			wasm := wattest.Assemble(t, fmt.Sprintf(`(module (memory 1) %s (func (export "run") %s))`, test.segments, test.code))
			module, err := Rewrite(wasm, 1)
			if err != nil {
				t.Fatal(err)
			}
			if joined := bytes.Contains(module.Wasm, []byte("ab\x00\x00\x00\x00cd")); joined != test.joined {
				t.Errorf("joined is %v", joined)
			}
			if !bytes.Equal(startingMemory(t, module.Wasm), startingMemory(t, wasm)) {
				t.Error("the memory differs")
			}
		})
	}
}
