package wattest

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
)

const sample = `(module
  (type $binary (func (param i32 i32) (result i32)))
  (import "host" "log" (func $log (param i64 f32 f64))) ;; a comment
  (memory (export "memory") 1 2) (; another ;)
  (table 2 funcref)
  (global $total (mut i32) (i32.const -100))
  (start $init)
  (elem (i32.const 1) $add)
  (elem $later func $init)
  (data (i32.const 8) "\01\n" "\"(;")
  (data $spare "x")
  (func $init (memory.init $spare (i32.const 0) (i32.const 0) (i32.const 1)) (data.drop $spare) (elem.drop $later))
  (func $add (type $binary) (i32.add (local.get 0) (local.get 1)))
  (func $sum (param $n i32) (result i32) (local $a i32) (local i32 f64)
    (call $log (i64.const 0xffff_ffff_ffff_ffff) (f32.const 1.5) (f64.const -inf))
    (block $done (loop $again
      (br_table $done 0 (i32.const 1))))
    unreachable)
  (func (export "run") (param $n i32) (result i32)
    loop $again
      (global.set $total (call_indirect (type $binary) (global.get $total) (local.get $n) (i32.const 1)))
      local.get $n i32.const 1 i32.sub local.tee $n
      br_if $again
    end
    (i64.store16 offset=300 align=1 (i32.const 0) (i64.load (i32.and (i32.const 4294967295) (i32.const 0))))
    (if (result i32) (local.get $n) (then (i32.const 0)) (else (i32.add (global.get $total) (i32.load8_u offset=9 (i32.const 0))))))
  (export "sum" (func $sum)))`

func TestSampleRuns(t *testing.T) {
	runtime := wazero.NewRuntime(t.Context())
	defer runtime.Close(t.Context())
	if _, err := runtime.NewHostModuleBuilder("host").NewFunctionBuilder().WithFunc(func(int64, float32, float64) {}).Export("log").Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	module, err := runtime.Instantiate(t.Context(), Assemble(t, sample))
	if err != nil {
		t.Fatal(err)
	}
	results, err := module.ExportedFunction("run").Call(t.Context(), 100)
	if want := uint64(5050 - 100 + '\n'); err != nil || results[0] != want {
		t.Errorf("run(100) = %v, %v; want %d", results, err, want)
	}
}

func TestSameBytesAsWat2wasm(t *testing.T) {
	if _, err := exec.LookPath("wat2wasm"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("wat2wasm (wabt) is not installed")
	}
	var plain strings.Builder
	for _, name := range slices.Sorted(maps.Keys(opcodes)) {
		if _, typed := valueTypes[strings.Split(name, ".")[0]]; typed && !strings.HasSuffix(name, ".const") {
			plain.WriteString(name + "\n")
		}
	}
	for _, text := range []string{sample, "(module (memory 1) (func " + plain.String() + "))"} {
		command := exec.Command("wat2wasm", "--no-check", "--output=-", "-")
		command.Stdin, command.Stderr = strings.NewReader(text), os.Stderr
		want, err := command.Output()
		if err != nil {
			t.Fatal(err)
		}
		if got := Assemble(t, text); !bytes.Equal(got, want) {
			t.Errorf("got  %x\nwant %x", got, want)
		}
	}
}
