package guard

import (
	"context"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/trainhost/trainhost/internal/test/wattest"
)

// yields returns how often the function "run" of a rewritten module yields.
func yields(t *testing.T, text string) (count int) {
	t.Helper()
	module, err := Rewrite(wattest.Assemble(t, text), 1)
	if err != nil {
		t.Fatal(err)
	}
	engine := wazero.NewRuntime(t.Context())
	defer engine.Close(t.Context())
	host := engine.NewHostModuleBuilder(ImportModule).NewFunctionBuilder().WithFunc(func(context.Context) { count++ }).Export(ImportYield)
	if _, err := host.Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := engine.InstantiateWithConfig(t.Context(), module.Wasm, wazero.NewModuleConfig().WithStartFunctions("run")); err != nil {
		t.Fatal(err)
	}
	return count
}

func TestFuelFollowsTheWork(t *testing.T) {
	// A third of maxUnchecked runs, and then enough is skipped to hide any check that was placed by position alone.
	stretch, skipped := strings.Repeat("nop ", maxUnchecked/3), strings.Repeat("nop ", maxUnchecked)
	for _, c := range []struct {
		name, work string
		// units is the least fuel that the work must cost, with the loop around it.
		units int
	}{
		{"nothing", "", 1},
		{"a call", "(call $leaf)", 2},
		{"straight code", strings.Repeat(stretch, 31), 10},
		{"around br", strings.Repeat(stretch+"(block (br 0) "+skipped+")", 31), 7},
		{"around br_table", strings.Repeat(stretch+"(block (br_table 0 (i32.const 0)) "+skipped+")", 31), 7},
		{"around then", strings.Repeat(stretch+"(if (i32.const 0) (then "+skipped+"))", 31), 7},
		{"around else", strings.Repeat("(if (i32.const 1) (then "+stretch+") (else "+skipped+"))", 31), 7},
		{"in else", strings.Repeat("(if (i32.const 0) (then "+skipped+") (else "+stretch+"))", 31), 7},
		{"memory.fill", "(memory.fill (i32.const 0) (i32.const 0) (i32.const 4096))", 4096 >> bulkShift},
		{"memory.copy", "(memory.copy (i32.const 0) (i32.const 1) (i32.const 4096))", 4096 >> bulkShift},
		{"table.copy", "(table.copy (i32.const 0) (i32.const 1) (i32.const 1024))", 1024 >> bulkShift},
	} {
		const turns = "33000" // just over fuelPerYield
		got := yields(t, `(memory 1) (table 2000 funcref) (func $leaf) (func (export "run") (local $i i32) (loop `+c.work+`
			(br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const `+turns+`)))))`)
		if got < c.units {
			t.Errorf("%s: %d yields, want at least %d", c.name, got, c.units)
		}
	}
}
