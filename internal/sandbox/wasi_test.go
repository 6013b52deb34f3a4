package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// observed returns a configuration, and a function that takes what has been logged through it.
func observed(limits Limits) (Config, func() []string) {
	core, logs := observer.New(zap.InfoLevel)
	return Config{Limits: limits, Logger: zap.New(core)}, func() (lines []string) {
		for _, entry := range logs.TakeAll() {
			lines = append(lines, fmt.Sprintf("%s: %s", entry.ContextMap()["plugin"], entry.Message))
		}
		return lines
	}
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("logged %q\nwant   %q", got, want)
	}
}

func TestEveryWASIFunctionHasItsSignature(t *testing.T) {
	engine := wazero.NewRuntime(t.Context())
	defer engine.Close(t.Context())
	wasi, err := wasi_snapshot_preview1.NewBuilder(engine).Compile(t.Context())
	check(t, err)
	ours := byName(wasiFuncs())
	for name, f := range wasi.ExportedFunctions() {
		got, want := formatSignature(ours[name].Params, ours[name].Results), formatSignature(f.ParamTypes(), f.ResultTypes())
		if got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestWildPointersAreFaults(t *testing.T) {
	in := start(t, Config{}, "", "")
	const wild = 1<<32 - 2
	for name, args := range map[string][]uint64{
		"args_sizes_get": {0, wild}, "clock_time_get": {0, 0, wild}, "fd_fdstat_get": {1, wild},
		"fd_write": {1, wild, 1, 0}, "poll_oneoff": {0, wild, 1, 0}, "random_get": {wild, 4},
	} {
		if err := byName(wasiFuncs())[name].Call(in, args); err != nil || errno(args[0]) != errnoFault {
			t.Errorf("%s gave %d, %v", name, args[0], err)
		}
	}
}

func TestOutputIsCleanedAndCapped(t *testing.T) {
	config, logged := observed(Limits{Output: 30})
	m := load(t, newRuntime(t, config), plugin(t, importWrite,
		printFunc+`(data (i32.const 16) "a\tb\07\r\n\npanic: no")`+run(`(call $print (i32.const 16) (i32.const 16))`)))
	for range 4 {
		check(t, instantiate(t, m).Call(t.Context(), nil, "run"))
	}
	wantLines(t, logged(), `p.wasm: a b\a`, "p.wasm: panic: no", `p.wasm: a b\a`, "p.wasm: panic: no",
		"p.wasm: the plugin printed more than 30 bytes, so the rest is dropped; raise --max-plugin-output to see it")
}

func TestAssemblyScriptTraceAndSeed(t *testing.T) {
	config, logged := observed(Limits{})
	in := start(t, config, `(import "env" "trace" (func $trace (param i32 i32 f64 f64 f64 f64 f64))) (import "env" "seed" (func $seed (result f64)))`,
		`(data (i32.const 16) "\02\00\00\00x\00")`+run(`(call $trace (i32.const 20) (i32.const 2)
			(f64.const 1.5) (f64.convert_i32_s (f64.ne (call $seed) (call $seed))) (f64.const 3) (f64.const 4) (f64.const 5))`))
	check(t, in.Call(t.Context(), nil, "run"))
	wantLines(t, logged(), "p.wasm: x 1.5 1")
}

func goGuest(t testing.TB) []byte {
	path := filepath.Join(t.TempDir(), "guest.wasm")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildmode=c-shared", "-trimpath", "-ldflags=-s -w", "-o", path, "./testdata/goguest")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	wasm, err := os.ReadFile(path)
	check(t, err)
	return wasm
}

func TestGoGuest(t *testing.T) {
	config, logged := observed(Limits{Memory: 64 << 20})
	m := load(t, newRuntime(t, config), goGuest(t))

	check(t, instantiate(t, m).Call(t.Context(), nil, "explore"))
	wantLines(t, logged(), "p.wasm: files: false false", "p.wasm: environment: [] []", "p.wasm: after a sleep: 2020-01-02")

	first, err := instantiate(t, m).CallValue(t.Context(), nil, "random")
	check(t, err)
	wantValue(t, instantiate(t, m), first, "random")

	wantError(t, instantiate(t, m).Call(t.Context(), nil, "crash", 3),
		"the plugin panicked or reached an unreachable instruction; it printed:\n"+
			"  panic: runtime error: index out of range [3] with length 0\n"+
			"  at github.com/trainhost/trainhost/internal/sandbox/testdata/goguest/guest.go:17")
	wantLines(t, logged())

	wantError(t, withoutOutput(instantiate(t, m).Call(t.Context(), nil, "hoard")),
		"the plugin needs more than 64 MiB of memory; if that is expected, raise --max-plugin-memory")
}

func TestGoProgramIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program.wasm")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./testdata/goguest")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, bytes.TrimSpace(output))
	}
	wasm, err := os.ReadFile(path)
	check(t, err)
	_, err = newRuntime(t, Config{}).Load(t.Context(), "p.wasm", wasm)
	wantError(t, err, "p.wasm: the module is a Go program, not a library; build it with -buildmode=c-shared, as `trainhost plugin build` does")
}

func TestTrapKeepsTheEndOfLongOutput(t *testing.T) {
	o := output{module: load(t, newRuntime(t, Config{}), plugin(t, "", ""))}
	o.write([]byte("0\n1\n2\n3\n4\n5\n6\n7\n" + strings.Repeat("x", 5000)))
	wantLines(t, o.lastWords(), "1", "2", "3", "4", "5", "6", "7", strings.Repeat("x", maxLineSize))
}
