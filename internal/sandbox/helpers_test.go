package sandbox

import (
	"errors"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/trainhost/trainhost/internal/test/wattest"
)

// Guests of the tests add their imports before this, and their code after.
const skeleton = `(memory (export "memory") 1) (func (export "trainhost_describe")) (func (export "trainhost_call") (param i32))`

const (
	importHook  = `(import "trainhost_v1" "hook" (func $hook (param i32 i32)))`
	importWrite = `(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))`
	// printFunc writes a range of memory to stderr. It uses the first 12 bytes of memory.
	printFunc = `(func $print (param i32 i32)
		(i32.store (i32.const 0) (local.get 0)) (i32.store (i32.const 4) (local.get 1))
		(drop (call $write (i32.const 2) (i32.const 0) (i32.const 1) (i32.const 8))))`
	spin = `(func (export "run") (loop (br 0)))`
)

// hook is the state of a call. The host function "hook" runs it.
type hook func(in *Instance, a, b uint32) error

var errHook = errors.New("the hook failed")

func TestMain(m *testing.M) {
	if cacheDir := os.Getenv(childVariable); cacheDir != "" {
		runAsChild(cacheDir)
		return
	}
	goleak.VerifyTestMain(m)
}

func plugin(t testing.TB, imports, code string) []byte {
	t.Helper()
	return wattest.Assemble(t, imports+skeleton+code)
}

// newRuntime returns a runtime without a cache, unless config names one.
func newRuntime(t testing.TB, config Config) *Runtime {
	t.Helper()
	config.Funcs = []HostFunc{{Name: "hook", Params: valueTypes("ii"), Call: func(in *Instance, stack []uint64) error {
		if run, ok := in.State().(hook); ok {
			return run(in, uint32(stack[0]), uint32(stack[1]))
		}
		return errHook
	}}}
	if config.CacheDir == "" {
		config.CacheDir = os.DevNull
	}
	r, err := New(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	return r
}

func load(t testing.TB, r *Runtime, wasm []byte) *Module {
	t.Helper()
	m, err := r.Load(t.Context(), "p.wasm", wasm)
	check(t, err)
	return m
}

func instantiate(t testing.TB, m *Module) *Instance {
	t.Helper()
	in, err := m.Instantiate(t.Context())
	check(t, err)
	return in
}

func start(t testing.TB, config Config, imports, code string) *Instance {
	t.Helper()
	return instantiate(t, load(t, newRuntime(t, config), plugin(t, imports, code)))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || err.Error() != want {
		t.Errorf("got error:  %v\nwant error: %s", err, want)
	}
}

func wantValue(t testing.TB, in *Instance, want uint64, export string, args ...uint64) {
	t.Helper()
	if got, err := in.CallValue(t.Context(), nil, export, args...); err != nil || got != want {
		t.Errorf("%s%v = %d, %v; want %d", export, args, got, err, want)
	}
}

const answer = `(func (export "run") (result i32) (i32.const 42))`

// wantWorking checks that a valid plugin runs in r.
func wantWorking(t testing.TB, r *Runtime) {
	t.Helper()
	wantValue(t, instantiate(t, load(t, r, plugin(t, "", answer))), 42, "run")
}
