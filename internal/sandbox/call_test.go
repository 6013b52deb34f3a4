package sandbox

import (
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"testing"
)

const callHook = `(func (export "run") (call $hook (i32.const -1) (i32.const 2)))`

func TestHostErrorComesBackUnchangedAndKillsTheInstance(t *testing.T) {
	in := start(t, Config{}, importHook, callHook)
	want := &fs.PathError{Op: "op", Path: "path", Err: errHook}
	if err := in.Call(t.Context(), hook(func(*Instance, uint32, uint32) error { return want }), "run"); err != error(want) { //nolint:errorlint // It must not be wrapped.
		t.Errorf("got %v, want %v", err, want)
	}
	wantError(t, in.Call(t.Context(), nil, "run"), "the plugin cannot be called after it failed: op path: the hook failed")
}

func TestHostPanicIsAnError(t *testing.T) {
	in := start(t, Config{}, importHook, callHook)
	err := in.Call(t.Context(), hook(func(_ *Instance, _, b uint32) error { return []error{}[b] }), "run")
	if err == nil || !strings.HasPrefix(err.Error(), "internal error in the host, please report it: runtime error: index out of range [2]") {
		t.Errorf("got %v", err)
	}
}

func TestStartUp(t *testing.T) {
	in := start(t, Config{}, "", `(global $n (mut i32) (i32.const 1))
		(func $start (global.set $n (i32.add (global.get $n) (i32.const 2)))) (start $start)
		(func (export "_initialize") (global.set $n (i32.mul (global.get $n) (i32.const 5))))
		(func (export "run") (result i32) (global.get $n))`)
	wantValue(t, in, 15, "run")

	failing := plugin(t, importHook, `(func $start (call $hook (i32.const 0) (i32.const 0))) (start $start)`)
	_, err := load(t, newRuntime(t, Config{}), failing).Instantiate(t.Context())
	wantError(t, err, "the hook failed")
}

func TestMisuse(t *testing.T) {
	m := load(t, newRuntime(t, Config{}), plugin(t, importHook, callHook))
	wantError(t, instantiate(t, m).Call(t.Context(), nil, "walk"), `the plugin exports no function "walk"`)
	wantError(t, instantiate(t, m).Call(t.Context(), nil, "run", 1), `the plugin's function "run" takes 0 parameters, but must take 1`)
	reenter := hook(func(in *Instance, _, _ uint32) error { return in.Call(in.Context(), nil, "run") })
	wantError(t, instantiate(t, m).Call(t.Context(), reenter, "run"),
		"the plugin was called while it was running; a nested or concurrent call needs its own instance")
}

func TestNestedCall(t *testing.T) {
	m := load(t, newRuntime(t, Config{}), plugin(t, importHook, callHook))
	outer, inner := instantiate(t, m), instantiate(t, m)
	var got [2]uint32
	record := hook(func(_ *Instance, a, b uint32) error { got = [2]uint32{a, b}; return nil })
	check(t, outer.Call(t.Context(), hook(func(in *Instance, _, _ uint32) error { return inner.Call(in.Context(), record, "run") }), "run"))
	if got != [2]uint32{1<<32 - 1, 2} || outer.State() != nil {
		t.Errorf("the inner hook got %v, and the state after the call is %v", got, outer.State())
	}
}

func TestMemoryGrowsBetweenHostCalls(t *testing.T) {
	in := start(t, Config{}, importHook, `(func (export "run") (result i32)
		(call $hook (i32.const 0) (i32.const 1))
		(drop (memory.grow (i32.const 99)))
		(i32.store8 (i32.const 6553599) (i32.const 20))
		(call $hook (i32.const 6553599) (i32.const 1))
		(i32.add (i32.load8_u (i32.const 0)) (i32.load8_u (i32.const 6553599))))`)
	increment := hook(func(in *Instance, ptr, size uint32) error {
		view, err := in.Bytes(ptr, size)
		if err == nil {
			view[0]++
		}
		return err
	})
	if got, err := in.CallValue(t.Context(), increment, "run"); err != nil || got != 22 {
		t.Errorf("got %d, %v; want 22", got, err)
	}
	_, err := in.Bytes(6553599, 2)
	wantError(t, err, "2 bytes at address 0x63ffff lie outside the plugin's memory of 6400 KiB")
	_, err = in.Bytes(1<<32-1, 2)
	wantError(t, err, "2 bytes at address 0xffffffff lie outside the plugin's memory of 6400 KiB")
}

// everyFunctionIndex names functions in each way that the added import shifts.
const everyFunctionIndex = `(table 5 funcref) (global $four funcref (ref.func $four))
	(elem (i32.const 0) $one) (elem $later func $two $hook) (elem declare func $eight)
	(func $one (result i32) (i32.const 1)) (func $two (result i32) (i32.const 2))
	(func $four (result i32) (i32.const 4)) (func $eight (result i32) (i32.const 8))
	(func $at (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
	(func (export "run") (result i32)
		(table.init $later (i32.const 1) (i32.const 0) (i32.const 2))
		(table.set (i32.const 3) (global.get $four)) (table.set (i32.const 4) (ref.func $eight))
		(call_indirect (param i32 i32) (i32.const 0) (i32.const 0) (i32.const 2))
		(i32.add (i32.add (call $at (i32.const 0)) (call $at (i32.const 1))) (i32.add (call $at (i32.const 3)) (call $at (i32.const 4)))))`

func TestRewritingKeepsEveryFunctionIndex(t *testing.T) {
	calls := 0
	count := hook(func(*Instance, uint32, uint32) error { calls++; return nil })
	if got, err := start(t, Config{}, importHook, everyFunctionIndex).CallValue(t.Context(), count, "run"); err != nil || got != 15 || calls != 1 {
		t.Errorf("got %d, %v, with %d host calls; want 15 with 1", got, err, calls)
	}
}

func TestCallsAllocateNothing(t *testing.T) {
	in := start(t, Config{}, "", `(elem declare func $f) (table 1 funcref)
		(func $f (export "run") (param $n i32) (loop
			(table.set (i32.const 0) (ref.func $f))
			(br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))`)
	ctx := t.Context()
	call := func() { check(t, in.Call(ctx, nil, "run", 100_000)) }
	// The count covers the whole process. What other goroutines allocate does not recur, and what a call allocates does.
	for tries := 1; testing.AllocsPerRun(10, call) > 0; tries++ {
		if tries == 5 {
			t.Fatal("every call allocates")
		}
	}
}

// A misbehaviour is a guest whose "run" fails with the message want.
type misbehaviour struct{ name, imports, code, want string }

func run(code string) string { return `(func $run (export "run") ` + code + `)` }

var crashes = []misbehaviour{
	{"unreachable", "", run(`unreachable`), "the plugin panicked or reached an unreachable instruction"},
	{"recursion", "", run(`(call $run)`), "the plugin overflowed its call stack of 50 MB; look for endless recursion"},
	{"wild store", "", run(`(i32.store (i32.const 65533) (i32.const 0))`), "the plugin read or wrote outside its memory; look for a bad pointer, or a stack that deep recursion or large locals filled"},
	{"division", "", run(`(drop (i32.div_s (i32.const 1) (i32.const 0)))`), "the plugin divided an integer by zero"},
	{"overflow", "", run(`(drop (i32.trunc_f32_s (f32.const 1e30)))`), "the plugin overflowed an integer in a division or a conversion"},
	{"NaN", "", run(`(drop (i32.trunc_f32_s (f32.const nan)))`), "the plugin converted NaN to an integer"},
	{"null pointer", "", `(table 1 funcref)` + run(`(call_indirect (i32.const 0))`), "the plugin used a null or invalid function pointer"},
	{"wrong pointer", "", `(table 1 funcref) (elem (i32.const 0) 1)` + run(`(call_indirect (i32.const 0))`), "the plugin called a function pointer with the wrong signature"},
	{"exit", `(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))`, run(`(call $exit (i32.const 0))`), "the plugin exited with status 0"},
	{"memory", "", run(`(loop (br_if 0 (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0)))) unreachable`),
		"the plugin needs more than 4 MiB of memory; if that is expected, raise --max-plugin-memory"},
	{"Rust panic", importWrite, printFunc + `(data (i32.const 16) "\npanicked at src/lib.rs:7:5:\n\1b[31mno rate")` + run(`(call $print (i32.const 16) (i32.const 41)) unreachable`),
		"the plugin panicked or reached an unreachable instruction; it printed:\n  panicked at src/lib.rs:7:5:\n  \\x1b[31mno rate"},
	{"AssemblyScript abort", `(import "env" "abort" (func $abort (param i32 i32 i32 i32)))`,
		`(data (i32.const 16) "\04\00\00\00\b2\03!\00" "\08\00\00\00a\00.\00t\00s\00")` + run(`(call $abort (i32.const 20) (i32.const 28) (i32.const 3) (i32.const 9))`),
		"the plugin aborted; it printed:\n  panic: β!\n  at a.ts:3:9"},
}

func TestCrashes(t *testing.T) {
	r := newRuntime(t, Config{Limits: Limits{Memory: 4 << 20}})
	for _, c := range crashes {
		t.Run(c.name, func(t *testing.T) {
			err := instantiate(t, load(t, r, plugin(t, c.imports, c.code))).Call(t.Context(), nil, "run")
			wantError(t, err, c.want)
			if _, ok := errors.AsType[*Trap](err); !ok {
				t.Errorf("the error is a %T", err)
			}
			wantWorking(t, r)
		})
	}
}

func TestTablesCannotGrowWithoutBound(t *testing.T) {
	in := start(t, Config{}, "", `(table 1 funcref) (func (export "grow") (param i32) (result i32)
		(i32.ge_s (table.grow (ref.null func) (local.get 0)) (i32.const 0)))`)
	wantValue(t, in, 1, "grow", 1000)
	wantValue(t, in, 0, "grow", 1_000_000)
}

func TestClosingOneOfTwoLoads(t *testing.T) {
	r, wasm := newRuntime(t, Config{CacheDir: t.TempDir()}), plugin(t, "", answer)
	first, second := load(t, r, wasm), load(t, r, wasm)
	closed, open := instantiate(t, first), instantiate(t, second)
	first.Close()
	runtime.GC()
	wantValue(t, open, 42, "run")
	wantValue(t, instantiate(t, second), 42, "run")
	const want = "the plugin was closed: context canceled"
	wantError(t, closed.Call(t.Context(), nil, "run"), want)
	_, err := first.Instantiate(t.Context())
	wantError(t, err, want)
	check(t, r.Close())
	_, err = r.Load(t.Context(), "p.wasm", wasm)
	wantError(t, err, "p.wasm: "+want)
}

// The runtimes stay reachable through the test's clean-ups, so Close itself has to let go.
func TestOpenAndCloseCyclesHoldNoMemory(t *testing.T) {
	wasm := plugin(t, "", answer)
	heapAfter := func(cycles int) int64 {
		for range cycles {
			r := newRuntime(t, Config{})
			wantValue(t, instantiate(t, load(t, r, wasm)), 42, "run")
			check(t, r.Close())
		}
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const cycles = 200
	if before, after := heapAfter(1), heapAfter(cycles); after-before > cycles*pageSize/2 {
		t.Errorf("the heap grew from %d to %d bytes", before, after)
	}
}
