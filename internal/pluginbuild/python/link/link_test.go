package link

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero/api"

	"github.com/trainhost/trainhost/internal/sandbox"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

// The two modules of a small component. As in a real one, the first has the state, and the second the code.
const (
	mainModule = `(module
		(table (export "table") 4 funcref) (memory (export "memory") 1)
		(global (export "__stack_pointer") (mut i32) (i32.const 8192))
		(global (export "counter") (mut i32) (i32.const 9000))
		(global (export "table_base") i32 (i32.const 2))
		(data (i32.const 100) "left on the stack") (data (i32.const 9000) "\05"))`
	library = `(module
		(import "$root" "report-value" (func $report (param i32)))
		(import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))
		(import "env" "table" (table 0 funcref)) (import "env" "memory" (memory 0))
		(import "env" "counter" (global $counter (mut i32))) (import "env" "table_base" (global $base i32))
		(type $give (func (result i32)))
		(elem (global.get $base) $next)
		(func $next (result i32)
			(i32.store (global.get $counter) (i32.add (i32.load (global.get $counter)) (i32.const 1)))
			(i32.load (global.get $counter)))
		(func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 9100))
		(func (export "count-up")
			(call $report (call_indirect (type $give) (global.get $base)))
			(call $random (i64.const 4) (i32.const 9200))
			(call $report (i32.load (i32.load (i32.const 9200)))))
		(func (export "cabi_post_count-up"))
		(func (export "relocate") (global.set $counter (i32.const 0))) (func (export "cabi_post_relocate")))`
)

func smallComponent(t *testing.T) []byte {
	file := []byte(componentHeader)
	for _, module := range []string{mainModule, library} {
		file = appendSized(append(file, componentCoreModule), wattest.Assemble(t, module))
	}
	instances := vectorOf(plain(0, 0, 0))
	instances.add(plain(0, 1, 1), text("env"), plain(0x12, 0))
	return appendSection(file, componentCoreInstance, instances)
}

// countUp calls that export twice, and returns what it reported and the memory afterwards.
func countUp(t *testing.T, wasm []byte) (reported []uint64, memory []byte) {
	t.Helper()
	report := sandbox.HostFunc{Name: "report_value", Params: []api.ValueType{api.ValueTypeI32}}
	report.Call = func(_ *sandbox.Instance, stack []uint64) error {
		reported = append(reported, stack[0])
		return nil
	}
	runtime, err := sandbox.New(t.Context(), sandbox.Config{Funcs: []sandbox.HostFunc{report}, Exports: []string{}, CacheDir: t.TempDir()})
	tooltest.Check(t, err)
	defer runtime.Close()
	module, err := runtime.Load(t.Context(), "linked", wasm)
	tooltest.Check(t, err)
	instance, err := module.Instantiate(t.Context())
	tooltest.Check(t, err)
	for range 2 {
		tooltest.Check(t, instance.Call(t.Context(), nil, "count_up"))
	}
	return reported, instance.Memory()
}

func TestLinkedModuleRunsAndResumesFromItsMemory(t *testing.T) {
	wasm, err := Link(smallComponent(t), []string{"count_up"})
	tooltest.Check(t, err)
	if bytes.Contains(wasm, []byte("left on the stack")) {
		t.Error("the module holds the stack")
	}
	reported, memory := countUp(t, wasm)
	random := reported[1] // Each call draws the same.
	if want := []uint64{6, random, 7, random}; !slices.Equal(reported, want) || random>>24 == random&0xff {
		t.Errorf("it reported %v, want %v", reported, want)
	}
	later, err := WithMemory(wasm, memory)
	tooltest.Check(t, err)
	if reported, _ := countUp(t, later); !slices.Equal(reported, []uint64{8, random, 9, random}) {
		t.Errorf("from that memory it reported %v", reported)
	}
}

func TestWhatCannotBeLinkedIsAnError(t *testing.T) {
	component := smallComponent(t)
	for name, want := range map[string]string{"relocate": "changes another global", "absent": "no module exports absent"} {
		if _, err := Link(component, []string{name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	for size := range component {
		if _, err := Link(component[:size], []string{"count_up"}); err == nil {
			t.Fatalf("its first %d bytes were linked", size)
		}
	}
}
