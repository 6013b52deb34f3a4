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
func startingMemory(t *testing.T, m *Module) []byte {
	t.Helper()
	engine := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2|experimental.CoreFeaturesExtendedConst))
	defer engine.Close(t.Context())
	host := engine.NewHostModuleBuilder(ImportModule).NewFunctionBuilder().WithFunc(func() {}).Export(ImportYield)
	if _, err := host.Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	module, err := engine.Instantiate(t.Context(), m.Wasm)
	if err != nil {
		t.Fatal(err)
	}
	module.Memory().Grow(m.MemoryPages - module.Memory().Size()/pageSize)
	for _, segment := range m.Data {
		module.Memory().Write(segment.Address, segment.Data)
	}
	if _, err := module.ExportedFunction("run").Call(t.Context()); err != nil {
		t.Fatal(err)
	}
	memory, _ := module.Memory().Read(0, module.Memory().Size())
	return bytes.Clone(memory)
}

func at(address int, text string) string {
	return fmt.Sprintf(`(data (i32.const %d) "%s")`, address, text)
}

func rewrite(t *testing.T, fields string) (original []byte, rewritten *Module) {
	t.Helper()
	original = wattest.Assemble(t, "(module "+fields+")")
	rewritten, err := Rewrite(original, 1)
	if err != nil {
		t.Fatal(err)
	}
	return original, rewritten
}

func TestDataThatIsLeftOutGivesTheSameMemory(t *testing.T) {
	const copyAtStart = "(func $start (i32.store (i32.const 8) (i32.load (i32.const 64)))) (start $start)"
	for name, test := range map[string]struct {
		fields, code string
		leftOut      bool
	}{
		"near":        {at(64, "ab") + at(70, "cd") + at(72, ""), "", true},
		"far":         {at(0, "q") + at(8192, "ab") + at(8198, "cd") + at(65535, "z"), "", true},
		"descending":  {at(8192, "y") + at(70, "cd") + at(64, "ab") + at(60, "x"), "", true},
		"overwriting": {at(71, "e") + at(64, "ab") + at(70, "cd"), "", true},
		"overlapping": {at(64, "ab") + at(70, "cd") + at(71, "e"), "", true},
		"computed":    {at(64, "ab") + at(70, "cd") + `(data (i32.add (i32.const 80) (i32.const 1)) "e")`, "", false},
		"named":       {at(64, "ab") + at(70, "cd"), "(data.drop 1)", false},
		"passive":     {at(64, "ab") + at(70, "cd") + `(data "e")`, "(memory.init 2 (i32.const 9) (i32.const 0) (i32.const 1))", false},
		"started":     {at(64, "ab") + copyAtStart, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			original, module := rewrite(t, fmt.Sprintf(`(memory 1 2) %s (func (export "run") %s)`, test.fields, test.code))
			if leftOut := !bytes.Contains(module.Wasm, []byte("ab")); leftOut != test.leftOut {
				t.Errorf("left out is %v", leftOut)
			}
			if !bytes.Equal(startingMemory(t, module), startingMemory(t, &Module{Wasm: original, MemoryPages: 1})) {
				t.Error("the memory differs")
			}
		})
	}
}

func TestModulesThatDifferOnlyInMemoryShareTheirCode(t *testing.T) {
	_, small := rewrite(t, "(memory 1) (func)"+at(8, "a"))
	_, large := rewrite(t, "(memory 300) (func)"+at(70000, "bc")+at(0, "d"))
	if !bytes.Equal(small.Wasm, large.Wasm) {
		t.Error("the rewritten modules differ")
	}
}

func TestDataOutsideTheMemoryIsLeftForWazeroToRefuse(t *testing.T) {
	if _, module := rewrite(t, "(memory 1)"+at(65535, "ab")); module.Data != nil {
		t.Errorf("the host is to write %v", module.Data)
	}
}
