package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

const huge = "\xff\xff\xff\xff\x0f" // 4294967295

var version = fmt.Sprintf("%d.%d", abi.Major, abi.Minor)

func module(sections ...string) []byte {
	return []byte("\x00asm\x01\x00\x00\x00" + strings.Join(sections, ""))
}

func section(id byte, content string) string { return string([]byte{id}) + sized(content) }
func sized(content string) string            { return number(len(content)) + content }
func number(n int) string                    { return string(binary.AppendUvarint(nil, uint64(n))) }

// withBodies returns a module of functions without parameters that all have the same locals and code.
func withBodies(count int, body string) []byte {
	return module(section(1, "\x01\x60\x00\x00"), section(3, number(count)+strings.Repeat("\x00", count)),
		section(10, number(count)+strings.Repeat(sized(body), count)))
}

type refusal struct {
	name string
	wasm []byte
	want string
}

func notModules() []refusal {
	const looksLike = "the file is not a WebAssembly module, but looks like "
	return []refusal{
		{"empty", nil, "the file is empty"},
		{"text", []byte("hello"), "the file is not a WebAssembly module; `trainhost plugin build` makes one from source"},
		{"WAT", []byte("\ufeff\n(module)"), looksLike + "WebAssembly text (WAT); assemble it with wat2wasm"},
		{"HTML", []byte("\n<!DOCTYPE html>"), looksLike + "a web page; download the raw file instead"},
		{"ELF", []byte("\x7fELF\x02"), looksLike + "a native program or library (ELF, Mach-O or PE); build it for WebAssembly with `trainhost plugin build`"},
		{"gzip", []byte("\x1f\x8b\x08"), looksLike + "a compressed file or an archive; unpack it first"},
		{"LFS", []byte("version https://git-lfs"), looksLike + "a Git LFS pointer; fetch the file with `git lfs pull`"},
		{"component", []byte("\x00asm\x0d\x00\x01\x00"), "the file is a WebAssembly component; build a core module instead, for wasip1 or wasm32-unknown-unknown"},
		{"header", []byte("\x00asm\x01"), "the module is damaged or invalid: its header is not that of version 1; build or copy it again"},
	}
}

func invalidModules(t testing.TB) []refusal {
	at := func(offset int, what string) string {
		return fmt.Sprintf("the module is damaged or invalid at byte %d: %s; build or copy it again", offset, what)
	}
	text := func(fields string) []byte { return wattest.Assemble(t, fields) }
	return []refusal{
		{"cut short", plugin(t, "", answer)[:30], at(30, "it ends too early")},
		{"section twice", module(section(1, "\x00"), section(1, "\x00")), at(12, "section 1 is unknown or out of order")},
		{"huge data", module(section(11, "\x01\x01"+huge)), at(17, "it ends too early")},
		{"huge name", module(section(7, "\x01"+huge)), at(16, "it ends too early")},
		{"huge body count", module(section(10, huge)), at(15, "there are 4294967295 bodies for 0 functions")},
		{"huge br_table", withBodies(1, "\x00\x0e"+huge), at(29, "it ends too early")},
		{"code after the end", withBodies(1, "\x00\x0b\x01"), at(24, "there are 1 bytes too many")},
		{"writes the fuel", text(`(func (global.set 0 (i32.const 1)))`), at(27, "there is no global 0")},
		{"exports the fuel", text(`(export "f" (global 0))`), at(15, "there is no global 0")},
		{"index that wraps", text(`(func (call 4294967295))`), at(29, "there is no function 4294967295")},
		{"wrong types", plugin(t, "", `(func (result i32) (f32.const 0))`),
			"the module is damaged or invalid: invalid function[2]: cannot use f32 as result[0] type i32; build or copy it again"},
	}
}

func unsupportedModules(t testing.TB) []refusal {
	uses := func(name string, wasm []byte, feature string) refusal {
		return refusal{name, wasm, "the module uses " + feature + ", which trainhost does not support; build it for WebAssembly 2.0, without that feature"}
	}
	code := func(raw string) []byte { return withBodies(1, "\x00"+raw+"\x0b") }
	const threads = "threads (shared memory or atomics)"
	return []refusal{
		uses("try_table", code("\x1f\x40\x00\x0b"), "exception handling"),
		uses("legacy try", code("\x06\x40\x0b"), "exception handling"),
		uses("tag", module(section(13, "\x00")), "exception handling"),
		uses("return_call", plugin(t, "", `(func $f (return_call $f))`), "tail calls"),
		uses("atomic", code("\xfe\x03\x00"), threads),
		uses("shared memory", wattest.Assemble(t, `(import "env" "memory" (memory 1 1 shared))`), threads),
		uses("struct", module(section(1, "\x01\x5f\x00")), "garbage-collected types (WasmGC)"),
		uses("call_ref", code("\x14\x00"), "typed function references"),
		uses("relaxed", code("\xfd\x80\x02"), "relaxed SIMD"),
		uses("memory64", module(section(5, "\x01\x04\x01")), "64-bit addresses (memory64)"),
		uses("two memories", plugin(t, "", `(memory 1)`), "multiple memories"),
	}
}

func oversizedModules(t testing.TB) []refusal {
	has := func(wasm []byte, count int, what string, limit int) refusal {
		return refusal{what, wasm, fmt.Sprintf("the module has %d %s, and the limit is %d; that limit grows with --max-module-size", count, what, limit)}
	}
	const most = 1<<32 - 1
	calls := func(n int) string { return strings.Repeat("\x10\x00", n) + "\x0b" }
	return []refusal{
		has(module(section(1, huge)), most, "types", 10_000),
		has(module(section(1, "\x01\x60"+huge)), most, "parameters or results in one function", 128),
		has(module(section(2, huge)), most, "imports", 1000),
		has(module(section(3, huge)), most, "functions", 100_000),
		has(module(section(4, huge)), most, "tables", 16),
		has(module(section(4, "\x01\x70\x00"+huge)), most, "table slots", 1_000_000),
		has(module(section(6, huge)), most, "globals", 10_000),
		has(module(section(7, huge)), most, "exports", 10_000),
		has(module(section(9, huge)), most, "segments", 200_000),
		has(module(section(11, huge)), most, "segments", 200_000),
		has(module(section(12, huge)), most, "segments", 200_000),
		has(module(section(9, "\x01\x01\x00"+huge)), most, "table elements", 1_000_000),
		has(withBodies(1, "\x01"+huge+"\x7f\x0b"), most, "locals in one function", 50_000),
		has(withBodies(101, "\x01"+number(50_000)+"\x7f\x0b"), 5_050_000, "locals", 5_000_000),
		has(withBodies(1, "\x00"+strings.Repeat("\x01", 128<<10)+"\x0b"), 128<<10+2, "bytes of code in one function", 128<<10),
		// The counts of branches include the fuel checks.
		has(withBodies(1, "\x00"+calls(25_000)), 25_049, "branches and calls in one function", 25_000),
		has(withBodies(1, "\x01"+number(50_000)+"\x7f"+calls(99)), 5_000_000, "variables times branches in one function", 4_000_000),
		has(withBodies(8, "\x00"+calls(19_961)), 3_200_000_000, "units of work for the compiler", 3_000_000_000),
		{"memory", wattest.Assemble(t, strings.Replace(skeleton, "1)", "65536)", 1)),
			"the module starts with 4 GiB of memory, and the limit is 512 MiB; if that is expected, raise --max-plugin-memory"},
	}
}

func foreignModules(t testing.TB) []refusal {
	imports := func(text string) []byte { return plugin(t, text, "") }
	const provided = ", which trainhost does not provide; a plugin can import from trainhost_v1 and wasi_snapshot_preview1, and AssemblyScript's abort, seed, trace"
	return []refusal{
		{"other major", imports(`(import "x" "y" (func)) (import "trainhost_v2" "op" (func))`),
			"the module needs version 2 of the plugin ABI, and this trainhost has version " + version +
				"; use a trainhost with that version, or rebuild the plugin with this one's SDK"},
		{"newer minor", imports(`(import "trainhost_v1" "teleport" (func))`),
			"the module imports trainhost_v1.teleport, so it needs a plugin ABI newer than this trainhost's version " + version +
				"; upgrade trainhost, or check the name's spelling"},
		{"unknown import", imports(`(import "env" "sinf\1b[2J" (func))`), `the module imports env.sinf\x1b[2J` + provided},
		{"imports the yield", imports(`(import "trainhost_guard" "yield" (func))`), "the module imports trainhost_guard.yield" + provided},
		{"signature", imports(`(import "trainhost_v1" "hook" (func (param i64) (result f32)))`),
			"the module imports trainhost_v1.hook as (i64) -> (f32), but it is (i32, i32) -> (); correct the declaration"},
		{"imported global", imports(`(import "env" "__stack_pointer" (global (mut i32)))`),
			"the module imports the global env.__stack_pointer, but a plugin can import only functions; link it as a standalone module that defines its own"},
		{"GOOS=js", imports(`(import "gojs" "debug" (func))`), "the module was built with GOOS=js; build it with GOOS=wasip1, as `trainhost plugin build` does"},
		{"no exports", module(),
			"the module is not a trainhost plugin: it does not export the function trainhost_describe; link it with a trainhost SDK, or export that function yourself"},
		{"no memory", wattest.Assemble(t, strings.Replace(skeleton, `(export "memory")`, "", 1)),
			`the module does not export its memory; export it under the name "memory"`},
	}
}

func refusals(t testing.TB) (all []refusal) {
	for _, group := range [][]refusal{notModules(), invalidModules(t), unsupportedModules(t), oversizedModules(t), foreignModules(t)} {
		all = append(all, group...)
	}
	return all
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestRefusals(t *testing.T) {
	r := newRuntime(t, Config{})
	for _, c := range refusals(t) {
		t.Run(c.name, func(t *testing.T) {
			var err error
			if allocated := allocatedBy(func() { _, err = r.Load(t.Context(), "p.wasm", c.wasm) }); allocated > 4<<20 {
				t.Errorf("refusing it allocated %d bytes", allocated)
			}
			wantError(t, err, "p.wasm: "+c.want)
		})
	}
	wantWorking(t, r)
}

func TestCountsInCustomSectionsAreIgnored(t *testing.T) {
	wasm := append(plugin(t, "", answer), section(0, sized("name")+section(1, huge))...)
	wantValue(t, instantiate(t, load(t, newRuntime(t, Config{}), wasm)), 42, "run")
}

func TestModuleSizeLimit(t *testing.T) {
	_, err := newRuntime(t, Config{Limits: Limits{ModuleSize: 1024}}).Load(t.Context(), "p.wasm", make([]byte, 1025))
	wantError(t, err, "p.wasm: the module has 1025 bytes, and the limit is 1 KiB; if that is expected, raise --max-module-size")

	manyTables := plugin(t, "", strings.Repeat("(table 1 funcref)", 17))
	load(t, newRuntime(t, Config{Limits: Limits{ModuleSize: 2 * DefaultLimits().ModuleSize}}), manyTables)

	_, err = New(t.Context(), Config{Limits: Limits{Time: -1}})
	wantError(t, err, "a limit on plugins cannot be negative; zero means the default")
}

func TestCancelledCompilation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	finish := make(chan struct{})
	defer close(finish)
	_, err := interruptibly(ctx, func() (*compiled, error) {
		cancel()
		<-finish
		return nil, errHook
	})
	wantError(t, err, "context canceled")
}

// FuzzLoad runs whatever loads. Nothing may panic or hang, and no error may come from inside the host.
func FuzzLoad(f *testing.F) {
	for _, c := range refusals(f) {
		if len(c.wasm) < 1000 {
			f.Add(c.wasm)
		}
	}
	for _, c := range append(crashes, stalls()...) {
		if wasm := plugin(f, c.imports, c.code); len(wasm) < 1000 {
			f.Add(wasm)
		}
	}
	f.Add(plugin(f, importHook, everyFunctionIndex))
	f.Add(plugin(f, importWrite+strings.Replace(importWrite, "$write", "", 1), printFunc+run(`(call $print (i32.const 0) (i32.const 9))`)))
	r := newRuntime(f, Config{Limits: Limits{Memory: 4 << 20, Time: 2 * time.Millisecond}})
	f.Fuzz(func(t *testing.T, wasm []byte) {
		m, err := r.Load(t.Context(), "p.wasm", wasm)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\n\r\x1b") {
				t.Errorf("the error is not one clean line: %q", err)
			}
			return
		}
		defer m.Close()
		in, err := m.Instantiate(t.Context())
		if err == nil {
			err = in.Call(t.Context(), nil, "run")
		}
		if _, ok := errors.AsType[runtime.Error](err); ok {
			t.Error(err)
		}
	})
}
