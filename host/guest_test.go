package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

// guest is a module with one component, called "probe", in WAT where $"text" stands for a string's address and length.
type guest struct {
	// body is the hook. In a layer, $x starts as the input and ends as the output. $h and $i are spare.
	body string
	// kernel runs in place of the body when a kernel is called.
	kernel string
	// fields are added to the module, and description replaces the one of a plain layer.
	fields, description string
}

const guestImports = `
describe i32 i32 | fail i32 i32 | log i32 i32 | new_record : i32 | put_int i32 i32 i32 i64 | put_float i32 i32 i32 f64
| put_string i32 i32 i32 i32 i32 | put_handle i32 i32 i32 i32 | count i32 i32 i32 : i32 | get_handle i32 i32 i32 i32 : i32
| get_string i32 i32 i32 i32 i32 i32 : i32 | scalar f64 : i32 | op i32 i32 i32 i32 i32 : i32 | create_variable i32 i32 i32 : i32
| read_variable i32 : i32 | assign i32 i32 i32 : i32 | scatter_add i32 i32 i32 i32 : i32 | merge_call i32 i32 | outside_begin
| summary i32 i32 i32 | kernel i32 i32 i32 i32 i32 : i32 | read_buffer i32 i32 i32 | write_buffer i32 i32 i32
| scan_begin i32 i32 i32 i32 i64 i32 : i32 | scan_end i32 i32 i32 i32
| call_component i32 i32 i32 i32 i32 i32 i32 : i32`

// The guest's memory has scratch space below 1024, and strings from there.
const guestTemplate = `%s (memory (export "memory") 32) (global $kept (mut i32) (i32.const 0)) %s
(func $list (param i32) (result i32) (i32.store (i32.const 0) (local.get 0)) (i32.const 0))
(func $pair (param i32 i32) (result i32) (i32.store (i32.const 4) (local.get 1)) (call $list (local.get 0)))
(func $int (param i32 i32 i64) (result i32) (local $r i32)
  (call $put_int (local.tee $r (call $new_record)) (local.get 0) (local.get 1) (local.get 2)) (local.get $r))
(func $index (param f64) (result i32) (local $r i32)
  (call $put_float (local.tee $r (call $int $"dtype" (i64.const 4))) $"values" (local.get 0))
  (call $put_int (local.get $r) $"shape" (i64.const 1))
  (call $op $"constant" (i32.const 0) (i32.const 0) (local.get $r)))
(func $apply_kernel (param i32) (result i32) (local $r i32)
  (call $put_handle (local.tee $r (call $new_record)) $"outputs" (local.get 0))
  (call $kernel $"k" (call $list (local.get 0)) (i32.const 1) (local.get $r)))
(func $name (param i32) (result i32) (local $at i32)
  (loop (i32.store8 offset=16 (local.get $at) (i32.add (i32.const 97) (i32.and (local.get 0) (i32.const 15))))
    (local.set 0 (i32.shr_u (local.get 0) (i32.const 4)))
    (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 8))))
  (i32.const 16))
(func (export "trainhost_describe") (call $describe $%q))
(func (export "trainhost_call") (param $call i32) (local $x i32) (local $h i32) (local $i i32)
  (local.set $x (call $get_handle (local.get $call) $"inputs" (i32.const 0)))
  (if (call $count (local.get $call) $"kernel") (then %s (return)))
  %s
  (call $put_handle (local.get $call) $"outputs" (local.get $x)))`

var guestString = regexp.MustCompile(`\$"(\\.|[^"\\])*"`)

func (g guest) assemble(t testing.TB) []byte {
	var imports, data strings.Builder
	for function := range strings.SplitSeq(guestImports, "|") {
		signature, result, _ := strings.Cut(function, ":")
		name, params, _ := strings.Cut(strings.TrimSpace(signature), " ")
		fmt.Fprintf(&imports, `(import "trainhost_v1" %q (func $%[1]s (param %s) (result %s)))`, name, params, result)
	}
	if g.description == "" {
		g.description = `{"components": [{"name": "probe", "kind": "layer"}]}`
	}
	address := 1024
	text := fmt.Sprintf(guestTemplate, &imports, g.fields, g.description, g.kernel, g.body)
	text = guestString.ReplaceAllStringFunc(text, func(quoted string) string {
		value, err := strconv.Unquote(quoted[1:])
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&data, `(data (i32.const %d) "%s")`, address, strings.ReplaceAll(fmt.Sprintf(" % x", value), " ", `\`))
		address += len(value)
		return fmt.Sprintf("(i32.const %d) (i32.const %d)", address-len(value), len(value))
	})
	return wattest.Assemble(t, text+data.String())
}

// write saves the module as probe.wasm, and returns its path.
func (g guest) write(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "probe.wasm")
	if err := os.WriteFile(path, g.assemble(t), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// probeJob trains for two steps with the module at path as its first layer, whose input is float32[4, 4].
func probeJob(t testing.TB, path string, sets ...string) *host.Job {
	overrides := []host.Override{
		host.Set("model=[{type: probe, name: p}, {type: dense, units: 3}]"), host.Set("optimizer=sgd"),
		host.Set(`data={train: "random:4:3", test: "random:4:3"}`), host.SetValue("test", "data.test", nil),
		host.Set("train={batch_size: 4, steps: 2}"), host.AddPlugin(path),
	}
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	return loadJob(t, "", overrides...)
}

// repeated runs code that many times, counting in $i.
func repeated(times int, code string) string {
	return fmt.Sprintf(`(local.set $i (i32.const 0))
		(loop %s (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const %d))))`, code, times)
}
